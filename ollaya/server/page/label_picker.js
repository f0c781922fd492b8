// The answers that a row can be given, by key or by tap.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { button, field } from "./widgets.js";

/** @import {Choice} from "./options.js" */

const MOST_NUMBERED = 9;
const LISTED_GUESSES = 5;

export class LabelPicker {
  #list = h("div", { class: "picks" });
  #find = h("input", { autocapitalize: "off", autocomplete: "off", input: () => this.#render() });
  #finding = field("Find or add an answer", this.#find);
  #allTitle = h("summary");
  #allList = h("div", { class: "buttons" });
  #all = h("details", {}, this.#allTitle, this.#allList);
  element = h("div", { class: "stack" }, this.#list, this.#finding, this.#all);
  /** @type {Choice[]} */
  #options = [];
  /** @type {string[]} */
  #guesses = [];
  #onPick;

  /** @param {(label: string, isNew: boolean) => void} onPick */
  constructor(onPick) {
    this.#onPick = onPick;
    this.#find.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.#typed && !event.repeat && !event.isComposing) {
        this.#list.querySelector("button")?.click();
      }
    });
  }

  /**
   * @param {Choice[]} options
   * @param {string[]} guesses The likeliest first.
   * @param {boolean} takesNew
   */
  show(options, guesses, takesNew) {
    this.#options = options;
    this.#guesses = guesses;
    this.#find.value = "";
    this.#finding.hidden = !takesNew;
    this.#all.hidden = !takesNew || options.length <= MOST_NUMBERED;
    this.#allTitle.textContent = `All ${count(options.length, "answer")}`;
    fill(
      this.#allList,
      ...options.map(({ key, text }) => button(text, () => this.#onPick(key, false))),
    );
    this.#render();
  }

  /**
   * Acts on a key, and returns whether it had a meaning here.
   * @param {string} key
   */
  press(key) {
    const listed = this.#listed();
    const byLetter = this.#finding.hidden && /^[yn]$/.test(key) && String(key === "y");
    const label = key === "Enter" ? this.#best() : (listed[Number(key) - 1]?.key ?? byLetter);
    if (key === "/" && !this.#finding.hidden) this.#find.focus();
    else if (label && listed.some((option) => option.key === label)) this.#onPick(label, false);
    else return false;
    return true;
  }

  get #typed() {
    return this.#find.value.trim();
  }

  #best() {
    return this.#typed ? this.#listed()[0]?.key : this.#guesses[0];
  }

  /** Returns the answers that have a digit. Where all fit, each keeps its own. */
  #listed() {
    const isFew = this.#options.length <= MOST_NUMBERED || this.#finding.hidden;
    if (isFew && !this.#typed) return this.#options;
    const wanted = loosely(this.#typed);
    /** @param {Choice} option */
    const rank = ({ key }) => {
      if (loosely(key) === wanted) return -1;
      return this.#guesses.includes(key) ? this.#guesses.indexOf(key) : this.#options.length;
    };
    const matching = this.#options.filter(({ key }) => loosely(key).includes(wanted));
    return matching.sort((a, b) => rank(a) - rank(b)).slice(0, LISTED_GUESSES);
  }

  #render() {
    const picks = this.#listed().map(({ key, text, detail }, index) => {
      const isBest = key === this.#best();
      const parts = [
        index < MOST_NUMBERED && h("kbd", { "aria-hidden": "true" }, String(index + 1)),
        h("span", { dir: "auto" }, text, detail && h("small", {}, detail)),
        isBest && h("span", { class: "badge" }, this.#typed ? "Enter" : "Best guess"),
      ];
      return button(parts, () => this.#onPick(key, false), isBest ? "best" : undefined);
    });
    const typed = this.#typed;
    const isNew = typed && !this.#options.some(({ key }) => loosely(key) === loosely(typed));
    const add = isNew && button(`Add “${typed}” as a new answer`, () => this.#onPick(typed, true));
    fill(this.#list, picks, add);
  }
}

/** @param {string} text */
function loosely(text) {
  return text.toLowerCase().replace(/[\s_-]/g, "");
}
