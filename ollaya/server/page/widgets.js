// Small controls that every screen uses.

import { server } from "./api.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";

/** @import {Child} from "./dom.js" */
/** @import {Status} from "./status.js" */

const DOUBLE_TAP_MS = 300;
const TAP_PIXELS = 24;

let lastId = 0;

export function newId() {
  lastId += 1;
  return `id-${lastId}`;
}

/**
 * Returns a control with its label, and any hint below it.
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  control.id = newId();
  const help = hint && h("small", { id: newId() }, hint);
  if (help) control.setAttribute("aria-describedby", help.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

/**
 * @param {string} title
 * @param {...(Child | Child[])} children
 */
export function card(title, ...children) {
  return h("section", { class: "card stack" }, h("h2", {}, title), ...children);
}

/**
 * @param {string} title
 * @param {string} summary
 */
export function heading(title, summary) {
  return h("div", { class: "heading" }, h("h1", {}, title), h("p", { class: "quiet" }, summary));
}

/** @param {...(Child | Child[])} children */
export function buttons(...children) {
  return h("div", { class: "buttons" }, ...children);
}

/**
 * @param {Child | Child[]} text
 * @param {() => unknown} click
 * @param {string} [look]
 */
export function button(text, click, look) {
  return h("button", { type: "button", class: look, click }, text);
}

/**
 * Returns a button for work on the server. It waits for the work, and shows any error in `status`.
 * @param {string} text
 * @param {Status} status
 * @param {() => unknown} work
 * @param {{look?: string, writes?: boolean, about?: string}} [options]
 */
export function action(text, status, work, { look, writes = true, about } = {}) {
  async function click() {
    // A button that is disabled outright would lose the keyboard's focus.
    if (element.hasAttribute("aria-disabled")) return;
    element.setAttribute("aria-disabled", "true");
    status.clear();
    await status.during(work);
    element.removeAttribute("aria-disabled");
  }
  const element = button(text, click, look);
  element.disabled = writes && server.read_only;
  if (about) element.setAttribute("aria-label", `${text} ${about}`);
  return element;
}

/**
 * Has Enter in a text field press a button.
 * @param {HTMLInputElement} input
 * @param {HTMLButtonElement} pressed
 */
export function submitsWith(input, pressed) {
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    // Otherwise this key would also press the first button of a dialog that opens.
    event.preventDefault();
    pressed.click();
  });
}

/**
 * Shows a dialog, and resolves to the text of the button that ended it, or to "" for Cancel.
 * @param {string} question
 * @param {Child[]} content
 * @param {Record<string, string>} choices Each button's look, by its text.
 * @returns {Promise<string>}
 */
export function asked(question, content, choices) {
  const title = h("h2", { id: newId() }, question);
  const cancel = button("Cancel", () => dialog.close());
  const others = Object.entries(choices).map(([text, look]) => {
    return button(text, () => dialog.close(text), look);
  });
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-labelledby": title.id },
    h("div", { class: "stack" }, title, content, buttons(cancel, others)),
  );
  for (const input of dialog.querySelectorAll("input")) submitsWith(input, others.at(-1) ?? cancel);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

/**
 * Asks before something that cannot be taken back, and resolves to whether to go on.
 * @param {string} question
 * @param {string} consequence
 * @param {string} verb
 */
export async function confirmed(question, consequence, verb) {
  return Boolean(await asked(question, [h("p", {}, consequence)], { [verb]: "danger solid" }));
}

/**
 * Returns a checkbox, and the label that holds it.
 * @param {string} text
 * @param {(isChecked: boolean) => unknown} [onChange]
 */
export function checkbox(text, onChange) {
  const box = h("input", { type: "checkbox" });
  box.addEventListener("change", () => onChange?.(box.checked));
  return { box, element: h("label", { class: "check" }, box, h("span", { dir: "auto" }, text)) };
}

/**
 * Drops the second half of a double tap, which would land on whatever the first has brought up.
 * @param {HTMLElement} element
 */
export function ignoreDoubleTaps(element) {
  let last = { timeStamp: -Infinity, screenX: 0, screenY: 0 };
  /** @param {MouseEvent} event */
  const onClick = (event) => {
    // A click from the keyboard has no count.
    if (event.detail === 0) return;
    const distance = Math.hypot(event.screenX - last.screenX, event.screenY - last.screenY);
    const isSecond = event.timeStamp - last.timeStamp < DOUBLE_TAP_MS && distance < TAP_PIXELS;
    if (isSecond) event.stopPropagation();
    else last = event;
  };
  element.addEventListener("click", onClick, { capture: true });
}

/**
 * Returns the server's notes as a list, or nothing if there are none.
 * @param {string[]} notes
 */
export function noteList(notes) {
  const items = notes.map((note) => h("li", {}, sentence(note)));
  return items.length > 0 && h("ul", { class: "notes" }, items);
}

/**
 * Returns a large figure with what it measures.
 * @param {string} value
 * @param {string} meaning
 */
export function figure(value, meaning) {
  return h("p", { class: "figure" }, h("strong", {}, value), " ", h("span", {}, meaning));
}

/**
 * Returns a button that opens the file picker. A file that is dropped on `zone` counts the same.
 * @param {string} text
 * @param {string} accept
 * @param {HTMLElement} zone
 * @param {(file: File) => void} onFile
 */
export function filePicker(text, accept, zone, onFile) {
  const input = h("input", { type: "file", accept, hidden: true });
  input.addEventListener("change", () => {
    if (input.files?.[0]) onFile(input.files[0]);
    input.value = "";
  });
  zone.addEventListener("dragover", (event) => {
    if (event.dataTransfer?.types.includes("Files")) zone.classList.add("dragging");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("dragging"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("dragging");
    if (event.dataTransfer?.files[0]) onFile(event.dataTransfer.files[0]);
  });
  zone.append(input);
  return button(text, () => input.click());
}

/**
 * Has the browser save a file.
 * @param {Blob} content
 * @param {string} name
 */
export function saveAs(content, name) {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
