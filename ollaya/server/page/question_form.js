// A form for questions. What the user does not edit stays exactly as it was given.

import { fill, h } from "./dom.js";
import { asText } from "./format.js";
import { button, buttons, checkbox, field } from "./widgets.js";

/** @import {Question, Questions, QuestionType} from "./types.js" */

const TYPES = { choice: "A choice", noul: "Yes or no", score: "A level" };
const LINES = {
  choice: ["Answers", "One a line. To describe one, write it as name: description"],
  score: ["Levels", "One a line, from the lowest to the highest"],
  noul: ["What counts (optional)", "A line that starts with yes: or no: describes that answer"],
};
const SIDES = new Map([
  ["yes", "true"],
  ["no", "false"],
]);

/**
 * One question's fields as they stand, which may not yet make a question.
 * @typedef {{given: Question, id: string, words: string, type: string, lines: string, isDescribed: boolean | null}} Draft
 */
/** @typedef {{drafts: Draft[], isEdited: boolean}} FormState */

/** What the user must mend before the questions can be asked. */
export class FormProblem extends Error {}

export class QuestionForm {
  /** Whether the user has changed the questions since they were set. */
  isEdited = false;
  #list = h("div", { class: "stack" });
  #adding = button("Add a question", () => this.#addBlank());
  element = h("div", { class: "stack" }, this.#list, buttons(this.#adding));
  /** @type {QuestionFields[]} */
  #questions = [];
  #onChange;

  /** @param {() => void} [onChange] */
  constructor(onChange = () => {}) {
    this.#onChange = onChange;
    this.#list.addEventListener("input", () => this.#edited());
  }

  /** @param {Questions} questions */
  set(questions) {
    this.#questions = [];
    fill(this.#list);
    for (const [id, question] of Object.entries(questions)) this.#add(id, question);
    this.isEdited = false;
  }

  /**
   * Gives the form a question of that name, in place of any blank one. Null takes it away.
   * @param {string} id
   * @param {Question | null} question
   */
  put(id, question) {
    const { drafts } = this.state;
    const others = drafts.filter((each) => each.id !== id && (each.words || each.lines));
    this.state = { drafts: others, isEdited: true };
    if (question) this.#add(id, question);
    else if (others.length === 0) this.#add("label", { type: "choice" });
  }

  /** @returns {FormState} */
  get state() {
    return { drafts: this.#questions.map((fields) => fields.draft), isEdited: this.isEdited };
  }

  set state({ drafts, isEdited }) {
    this.set({});
    for (const draft of drafts) this.#add(draft.id, draft.given).draft = draft;
    this.isEdited = isEdited;
  }

  /**
   * Returns the questions, or throws a `FormProblem`.
   * @returns {Questions}
   */
  read() {
    const entries = this.#questions.map((fields) => fields.read());
    if (entries.length === 0) throw new FormProblem("Add a question.");
    const twice = repeated(entries.map(([id]) => id));
    if (twice) throw new FormProblem(`Two questions are named “${twice}”. Rename one.`);
    return Object.fromEntries(entries);
  }

  /**
   * @param {string} id
   * @param {Question} question
   */
  #add(id, question) {
    const fields = new QuestionFields(id, question, () => {
      this.#questions = this.#questions.filter((other) => other !== fields);
      fields.element.remove();
      this.#adding.focus();
      this.#edited();
    });
    this.#questions.push(fields);
    this.#list.append(fields.element);
    return fields;
  }

  #addBlank() {
    let number = this.#questions.length + 1;
    while (this.#questions.some((fields) => fields.id.value === `q${number}`)) number += 1;
    this.#add(`q${number}`, { type: "noul" }).words.focus();
    this.#edited();
  }

  #edited() {
    this.isEdited = true;
    this.#onChange();
  }
}

class QuestionFields {
  id = h("input", { autocapitalize: "off", spellcheck: "false" });
  words = h("input", { dir: "auto" });
  #type = h(
    "select",
    { input: () => this.#showLines() },
    Object.entries(TYPES).map(([value, text]) => new Option(text, value)),
  );
  #lines = h("textarea", { dir: "auto", autocapitalize: "off", input: () => this.#fitLines() });
  #linesPlace = h("div", { class: "stack tight" });
  #describing = checkbox("What follows a colon describes the answer");
  /** What the user has said of that. Until then, the lines themselves say it. */
  #isDescribed = /** @type {boolean | null} */ (null);
  #given;
  /** The fields as they first showed, which tells whether they were edited. */
  #shown;

  /**
   * @param {string} id
   * @param {Question} question
   * @param {() => void} onRemove
   */
  constructor(id, question, onRemove) {
    this.#given = question;
    const { box } = this.#describing;
    box.addEventListener("input", () => {
      this.#isDescribed = box.checked;
    });
    this.id.value = id;
    this.words.value = asText(question.instructions);
    this.#type.value = question.type;
    this.#lines.value = linesOf(question).join("\n");
    this.#shown = { words: this.words.value, lines: this.#lines.value };
    const remove = button("✕", onRemove, "plain");
    remove.title = remove.ariaLabel = "Remove the question";
    this.element = h(
      "div",
      { class: "question", role: "group", "aria-label": "A question" },
      h("div", { class: "inline" }, field("Question", this.words), remove),
      h("div", { class: "inline" }, field("Kind", this.#type), field("Name", this.id)),
      this.#linesPlace,
    );
    this.#showLines();
  }

  /** @returns {Draft} */
  get draft() {
    const [id, words, lines] = [this.id.value, this.words.value, this.#lines.value];
    return {
      given: this.#given,
      id,
      words,
      type: this.#kind,
      lines,
      isDescribed: this.#isDescribed,
    };
  }

  set draft({ id, words, type, lines, isDescribed }) {
    this.id.value = id;
    this.words.value = words;
    this.#type.value = type;
    this.#lines.value = lines;
    this.#isDescribed = isDescribed;
    this.#showLines();
  }

  /** @returns {[string, Question]} */
  read() {
    const [id, type, given] = [this.id.value.trim(), this.#kind, this.#given];
    if (!id) throw new FormProblem("Give each question a name.");
    const hasNewWords = this.words.value !== this.#shown.words;
    const instructions = hasNewWords ? this.words.value.trim() || undefined : given.instructions;
    if (type === "noul" && !instructions && /^q\d+$/.test(id)) {
      throw new FormProblem("Write the new question, or remove it.");
    }
    const hasSameLines = this.#lines.value === this.#shown.lines && this.#isDescribed === null;
    const isAsGiven = type === given.type && hasSameLines;
    const typed = this.#linesPlace.hidden ? "" : this.#lines.value;
    const criteria =
      isAsGiven && given.criteria
        ? given.criteria
        : criteriaOf(id, type, typed, this.#hasDescriptions);
    return [id, { type, instructions, criteria }];
  }

  get #kind() {
    return /** @type {QuestionType} */ (this.#type.value);
  }

  /** Whether "Re: invoice" is the answer Re with a description, or an answer of that name. */
  get #hasDescriptions() {
    const pairs = filledLines(this.#lines.value).map(nameAndDescription);
    const given = this.#given.criteria ?? [];
    const known = Array.isArray(given) ? [] : Object.keys(given).filter((name) => given[name]);
    const isGivenName =
      Array.isArray(given) && pairs.some((pair) => given.includes(pair.join(": ")));
    const isMeant = pairs.every(([, text]) => text) || pairs.some(([name]) => known.includes(name));
    return this.#isDescribed ?? (isMeant && !isGivenName && !repeated(pairs.map(([name]) => name)));
  }

  #fitLines() {
    const hasColon = filledLines(this.#lines.value).some((line) => nameAndDescription(line)[1]);
    this.#describing.element.hidden = this.#kind !== "choice" || !hasColon;
    this.#describing.box.checked = this.#hasDescriptions;
    this.#lines.rows = Math.min(Math.max(this.#lines.value.split("\n").length + 1, 3), 10);
  }

  #showLines() {
    const [label = "", hint] = LINES[this.#kind];
    const isDescribedNoul = this.#given.type === "noul" && this.#given.criteria;
    this.#linesPlace.hidden = this.#kind === "noul" && !isDescribedNoul;
    fill(this.#linesPlace, field(label, this.#lines, hint), this.#describing.element);
    this.#fitLines();
  }
}

/** @param {Question} question */
function linesOf({ type, criteria = [] }) {
  if (Array.isArray(criteria)) return criteria.map(asText);
  return Object.entries(criteria).map(([key, description]) => {
    const side = key.toLowerCase() === "true" ? "yes" : "no";
    const name = type === "noul" ? side : key;
    return description ? `${name}: ${asText(description)}` : name;
  });
}

/**
 * @param {string} id
 * @param {QuestionType} type
 * @param {string} text
 * @param {boolean} isDescribed Whether a choice's lines have descriptions.
 * @returns {Question["criteria"]}
 */
function criteriaOf(id, type, text, isDescribed) {
  const lines = filledLines(text);
  const pairs = lines.map(nameAndDescription);
  if (type === "noul") {
    const sides = pairs.map(([name, description]) => [SIDES.get(name.toLowerCase()), description]);
    if (sides.some(([side]) => !side) || repeated(sides.map(([side]) => side ?? ""))) {
      throw new FormProblem(`“${id}” takes one line that starts with yes: and one with no:`);
    }
    return sides.length > 0 ? Object.fromEntries(sides) : undefined;
  }
  const noun = type === "score" ? "levels" : "answers";
  if (lines.length < 2) throw new FormProblem(`Give “${id}” at least two ${noun}, one a line.`);
  if (type === "score" && lines.length > 10) {
    throw new FormProblem(`“${id}” can have at most ten levels.`);
  }
  const hasPairs = type === "choice" && isDescribed;
  const twice = repeated(hasPairs ? pairs.map(([name]) => name) : lines);
  if (twice) throw new FormProblem(`“${id}” has “${twice}” twice among its ${noun}. Remove one.`);
  return hasPairs && pairs.some(([, description]) => description)
    ? Object.fromEntries(pairs)
    : lines;
}

/** @param {string} text */
function filledLines(text) {
  return text.split("\n").flatMap((line) => line.trim() || []);
}

/**
 * @param {string} line
 * @returns {[string, string | null]}
 */
function nameAndDescription(line) {
  const [, name, description] = /^(.+?):\s+(.+)$/.exec(line) ?? [];
  return name && description ? [name.trim(), description] : [line, null];
}

/** @param {string[]} names */
function repeated(names) {
  return names.find((name, index) => names.indexOf(name) !== index);
}
