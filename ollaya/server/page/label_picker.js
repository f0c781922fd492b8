// The answers that a row can be given, by key or by tap.

import { isNear, loosely } from "./answer_names.js";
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
  /** Whether each answer keeps one digit. Among many, the digits go to the best guesses. */
  #hasFixedDigits = true;
  #takesNew = false;
  #onPick;

  /** @param {(label: string, isNew: boolean) => void} onPick */
  constructor(onPick) {
    this.#onPick = onPick;
    this.#find.addEventListener("keydown", (event) => {
      if (event.repeat || event.isComposing || !this.#typed) return;
      if (event.key === "Enter") {
        const best = this.#best();
        this.#onPick(best ?? this.#typed, !best);
      } else if (this.#isPick(event.key)) this.press(event.key);
      else return;
      event.preventDefault();
      event.stopPropagation();
    });
  }

  clear() {
    this.#find.value = "";
  }

  /**
   * @param {Choice[]} options
   * @param {string[]} guesses The likeliest first.
   * @param {import("./types.js").QuestionType} type
   * @param {number} declared How many options the question had before any was added.
   */
  show(options, guesses, type, declared) {
    this.#options = options;
    this.#guesses = guesses;
    this.#takesNew = type === "choice";
    this.#hasFixedDigits = declared <= MOST_NUMBERED || !this.#takesNew;
    this.#finding.hidden = !this.#takesNew;
    this.#all.hidden = this.#hasFixedDigits;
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
    const byLetter = !this.#takesNew && /^[yn]$/.test(key) && String(key === "y");
    const byDigit = this.#listed().find(({ digit }) => digit === key)?.key;
    const label = key === "Enter" ? this.#best() : (byDigit ?? byLetter);
    if (key === "/" && this.#takesNew) this.#find.focus();
    else if (label && this.#options.some((each) => each.key === label)) this.#onPick(label, false);
    else return false;
    return true;
  }

  get #typed() {
    return this.#find.value.trim();
  }

  /**
   * Returns whether a key in the field picks a listed answer, rather than going on with a name.
   * @param {string} key
   */
  #isPick(key) {
    const longer = loosely(this.#typed + key);
    const goesOn = this.#options.some((each) => loosely(each.key).includes(longer));
    const startsAWord = /[\s_-]$/.test(this.#find.value);
    return !goesOn && !startsAWord && this.#listed().some(({ digit }) => digit === key);
  }

  #best() {
    return this.#typed ? this.#listed()[0]?.key : this.#guesses[0];
  }

  /** Returns the answers that show, each with any digit. */
  #listed() {
    const numbered = this.#options.map(withDigit);
    if (this.#hasFixedDigits && !this.#typed) return numbered;
    const wanted = loosely(this.#typed);
    /** @param {Choice} option */
    const rank = ({ key }) => {
      if (loosely(key) === wanted) return -1;
      return this.#guesses.includes(key) ? this.#guesses.indexOf(key) : this.#options.length;
    };
    const matching = numbered.filter(
      ({ key }) => loosely(key).includes(wanted) || isNear(wanted, key),
    );
    matching.sort((a, b) => rank(a) - rank(b));
    return this.#hasFixedDigits ? matching : matching.slice(0, LISTED_GUESSES).map(withDigit);
  }

  #render() {
    const best = this.#best();
    const picks = this.#listed().map(({ key, text, detail, digit }) => {
      const parts = [
        digit && h("kbd", { "aria-hidden": "true" }, digit),
        h("span", { dir: "auto" }, text, detail && h("small", {}, detail)),
        key === best && h("span", { class: "badge" }, this.#typed ? "Enter" : "Best guess"),
      ];
      return button(parts, () => this.#onPick(key, false), key === best ? "best" : undefined);
    });
    const typed = this.#typed;
    const isNew = typed && !this.#options.some(({ key }) => loosely(key) === loosely(typed));
    const add = isNew && button(`Add “${typed}” as a new answer`, () => this.#onPick(typed, true));
    fill(this.#list, picks, add);
  }
}

/**
 * @param {Choice} option
 * @param {number} place
 */
function withDigit(option, place) {
  return { ...option, digit: "1234567890".charAt(place) };
}
