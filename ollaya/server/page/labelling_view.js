// Labelling a project: one question about one row at a time. An answer is saved before the next.

import { AccuracyCard } from "./accuracy_card.js";
import { call, connection, follow, server } from "./api.js";
import { fill, h, isShown } from "./dom.js";
import { asLines } from "./format.js";
import { LabelPicker } from "./label_picker.js";
import { optionsOf, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { teachCard } from "./teach_card.js";
import { button, buttons, noteList } from "./widgets.js";

/** @import {Labelling, Project, Row} from "./types.js" */
/** @typedef {{row: Row, question: string}} Turn */

const KEYS =
  "Keys: a digit picks, Enter takes the best guess, S skips for good, U undoes, / finds and Esc leaves the field.";

export class LabellingView {
  #status = new Status();
  #state = h("blockquote", { dir: "auto", "aria-live": "polite", tabindex: 0 });
  #question = h("h2", { dir: "auto" });
  #picker = new LabelPicker((label, isNew) => this.#act(() => this.#label(label, isNew)));
  #undoButton = button("Undo", () => this.#act(() => this.#undo()));
  #skipButton = button("Skip", () => this.#act(() => this.#skip()));
  #retryButton = button("Try again", () => this.start());
  #turn = h(
    "div",
    { class: "stack", hidden: true },
    this.#state,
    this.#question,
    this.#picker.element,
  );
  #remark = h("p", { class: "empty" });
  #notes = h("div");
  /** @type {Turn[]} */
  #waiting = [];
  /** @type {Labelling} */
  #labelling = { labelled: 0, can_undo: false, questions: {}, labels: {} };
  #isBusy = false;
  #hasEnded = false;
  #closing = new AbortController();
  #project;
  #accuracy;
  #changeButton;
  #card;

  /**
   * @param {Project} project
   * @param {() => void} onChangeQuestions
   */
  constructor(project, onChangeQuestions) {
    this.#project = project.id;
    this.#accuracy = new AccuracyCard(project);
    this.#changeButton = button("Change the questions", onChangeQuestions, "plain");
    this.#changeButton.hidden = project.has_labels || server.read_only;
    this.#card = h(
      "section",
      { class: "card stack labelling", tabindex: -1, "aria-label": "The row to label" },
      this.#turn,
      this.#remark,
      this.#status.element,
      buttons(this.#skipButton, this.#undoButton, this.#retryButton, this.#changeButton),
      h("small", { class: "keys" }, KEYS),
      this.#notes,
    );
    const beside = h("div", { class: "stack beside" }, this.#accuracy.element, teachCard(project));
    // After a tap on one of its buttons, Enter must label a row and not press that button again.
    beside.addEventListener("click", ({ detail, target }) => {
      if (detail > 0 && target instanceof HTMLButtonElement) this.focus();
    });
    this.element = h("div", { class: "split" }, this.#card, beside);
    const { signal } = this.#closing;
    addEventListener("keydown", (event) => this.#onKey(event), { signal });
    connection.addEventListener("back", () => this.#waiting.length > 0 || this.start(), { signal });
  }

  start() {
    this.#render();
    if (server.read_only) {
      this.#remark.textContent = "This server is read-only, so no row can be labelled.";
      return;
    }
    this.#act(async () => this.#status.progress({ status: "opening the project" }));
  }

  focus() {
    this.#card.focus({ preventScroll: true });
  }

  close() {
    this.#closing.abort();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    if (!isShown(this.#card)) return;
    if (event.key === "Escape" && this.#card.contains(target)) this.focus();
    // A key that is held down would label rows that nobody has read.
    const isShortcut = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
    if (!isShortcut || target.closest("input, select, textarea, dialog")) return;
    if (event.key === "Enter" && target.closest("button, a, summary")) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (key === "s" && !this.#skipButton.hidden) this.#skipButton.click();
    else if (key === "u") this.#undoButton.click();
    else if (this.#turn.hidden || !this.#picker.press(key)) return;
    event.preventDefault();
  }

  /**
   * Makes a change, then shows the next turn. Keys do nothing meanwhile.
   * @param {() => Promise<void>} change
   */
  async #act(change) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.#card.setAttribute("aria-busy", "true");
    this.#retryButton.hidden = true;
    this.#status.clear();
    const isChanged = await this.#status.during(async () => {
      await change();
      if (this.#waiting.length === 0) await this.#refill();
    });
    // After a failure the row stays, with anything that was typed for it.
    if (isChanged || this.#waiting.length === 0) this.#render();
    this.#retryButton.hidden = isChanged || this.#waiting.length > 0;
    this.#card.removeAttribute("aria-busy");
    this.#isBusy = false;
    if (!isChanged) return;
    if (!document.activeElement?.closest(".beside, dialog")) this.focus();
    this.#accuracy.update(this.#labelling.labelled, this.#closing.signal);
  }

  async #refill() {
    const [body, { signal }] = [{ project: this.#project }, this.#closing];
    /** @type {Labelling & {rows: Row[], notes: string[]}} */
    const reply = await follow("api/projects/next", body, this.#status.progress, signal);
    this.#labelling = reply;
    this.#waiting = reply.rows.flatMap(turnsOf);
    this.#hasEnded = reply.rows.length === 0;
    fill(this.#notes, noteList(reply.notes));
  }

  /**
   * @param {string} route
   * @param {object} [fields]
   * @returns {Promise<any>}
   */
  async #send(route, fields) {
    this.#labelling = await call(`api/projects/${route}`, { project: this.#project, ...fields });
    this.#changeButton.hidden = true;
    return this.#labelling;
  }

  /**
   * @param {string} label
   * @param {boolean} isNew
   */
  async #label(label, isNew) {
    const [turn] = this.#waiting;
    if (!turn) return;
    await this.#send("label", { row: turn.row.id, question: turn.question, label, new: isNew });
    this.#waiting.shift();
  }

  async #skip() {
    const id = this.#waiting[0]?.row.id;
    await this.#send("skip", { row: id });
    this.#waiting = this.#waiting.filter(({ row }) => row.id !== id);
  }

  async #undo() {
    /** @type {{undone: {row: Row} | null}} */
    const { undone } = await this.#send("undo");
    if (!undone) {
      this.#status.say(
        "Earlier labels are saved, but cannot be undone after a pause or a restart.",
      );
      return;
    }
    const others = this.#waiting.filter(({ row }) => row.id !== undone.row.id);
    this.#waiting = [...turnsOf(undone.row), ...others];
  }

  #render() {
    const [turn] = this.#waiting;
    const question = turn && this.#labelling.questions[turn.question];
    this.#turn.hidden = this.#skipButton.hidden = !question;
    this.#retryButton.hidden = true;
    this.#undoButton.disabled = !this.#labelling.can_undo;
    const isDone = this.#hasEnded && !turn;
    this.#remark.textContent = isDone ? "No row is left to label. Teach a model from them." : "";
    if (!turn || !question) return;
    this.#state.textContent = asLines(turn.row.state);
    this.#state.scrollTop = 0;
    this.#question.textContent = wordsOf(turn.question, question);
    // A file calls a score's levels by their names, where they have short ones.
    const names = question.type === "score" ? this.#labelling.labels[turn.question] : undefined;
    const options = optionsOf(question).map((each, at) => ({
      ...each,
      key: names?.[at] ?? each.key,
    }));
    this.#picker.show(options, turn.row.guesses[turn.question] ?? [], question.type === "choice");
  }
}

/** @param {Row} row */
function turnsOf(row) {
  return Object.keys(row.guesses).map((question) => ({ row, question }));
}
