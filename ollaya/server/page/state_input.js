// The state that the Try screen asks about: a text or JSON, and any photo.

import { fill, h } from "./dom.js";
import { size } from "./format.js";
import { Status } from "./status.js";
import { button, field, filePicker } from "./widgets.js";

// In base64 this stays within the server's limit on a request.
const MOST_PHOTO_BYTES = 23e6;
const PHOTO_TYPES = ["image/jpeg", "image/png", "image/webp"];

export class StateInput {
  text = h("textarea", { rows: 5, dir: "auto", placeholder: "Type or paste a message, or JSON" });
  /** @type {{name: string, dataUrl: string} | null} */
  photo = null;
  element = h("div", { class: "stack" }, field("Text", this.text));
  #preview = h("div", { class: "photo" });
  #status = new Status();
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.text.addEventListener("input", onChange);
    this.picker = filePicker("Add a photo", PHOTO_TYPES.join(), this.element, (file) => {
      this.#status.clear();
      this.#status.during(() => this.#take(file));
    });
    this.element.append(this.#preview, this.#status.element);
  }

  get isEmpty() {
    return !this.text.value.trim() && !this.photo;
  }

  /** The state as JSON. Typed JSON passes as it is, since parsing it would round large numbers. */
  get json() {
    const typed = this.text.value.trim();
    return isStructured(typed) ? typed : JSON.stringify(typed);
  }

  /** @param {File} file */
  async #take(file) {
    if (!PHOTO_TYPES.includes(file.type)) {
      throw new Error(
        "That is not a JPEG, PNG or WebP photo. To label a file of rows, go to Label.",
      );
    }
    if (file.size > MOST_PHOTO_BYTES) {
      throw new Error(`That photo is larger than ${size(MOST_PHOTO_BYTES)}. Shrink it first.`);
    }
    this.photo = { name: file.name, dataUrl: await dataUrlOf(file) };
    const image = h("img", { src: URL.createObjectURL(file), alt: "" });
    image.addEventListener("load", () => URL.revokeObjectURL(image.src));
    const remove = button("Remove the photo", () => this.#removePhoto(), "plain");
    fill(this.#preview, image, h("span", {}, file.name), remove);
    this.#onChange();
  }

  #removePhoto() {
    this.photo = null;
    fill(this.#preview);
    this.picker.focus();
    this.#onChange();
  }
}

/** @param {string} text */
function isStructured(text) {
  try {
    return /^[[{]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function dataUrlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result)));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(file);
  });
}
