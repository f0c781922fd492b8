// Labelling a project: one question about one row at a time, above the list of all its rows.

import { AccuracyCard } from "./accuracy_card.js";
import { connection, server } from "./api.js";
import { fill, h, isShown } from "./dom.js";
import { asLines } from "./format.js";
import { LabelPicker } from "./label_picker.js";
import { choicesIn, optionsOf, wordsOf } from "./options.js";
import { renaming } from "./renaming.js";
import { RowList } from "./row_list.js";
import { Status } from "./status.js";
import { teachCard } from "./teach_card.js";
import { Turns } from "./turns.js";
import { button, buttons, card, ignoreDoubleTaps, noteList } from "./widgets.js";

/** @import {Turn} from "./turns.js" */
/** @import {Project, Standing} from "./types.js" */

const KEYS =
  "Keys: a digit picks, Enter takes the best guess, S skips for good, U undoes, / finds and Esc leaves the field.";

export class LabellingView {
  #status = new Status();
  #state = h("blockquote", { dir: "auto", "aria-live": "polite", tabindex: 0 });
  #question = h("h2", { dir: "auto" });
  #picker = new LabelPicker((label, isNew) => this.#act(() => this.#turns.label(label, isNew)));
  #undoButton = button("Undo", () => this.#act(() => this.#turns.undo()));
  #skipButton = button("Skip", () => this.#act(() => this.#turns.skip()));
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
  #card = h(
    "section",
    { class: "card stack labelling", tabindex: -1, "aria-label": "The row to label" },
    this.#turn,
    this.#remark,
    this.#status.element,
    buttons(this.#skipButton, this.#undoButton, this.#retryButton),
    h("small", { class: "keys" }, KEYS),
    this.#notes,
  );
  #rows = new RowList({
    page: (query) => this.#turns.send("rows", query),
    label: async (row, question, label, isNew) => {
      await this.#turns.send("label", { row: row.id, question, label, new: isNew });
      if (label !== null) this.#turns.drop(row.id, question);
      this.#followLabels();
      this.#turns.fetchMore();
    },
  });
  #renaming = renaming(async (change) => {
    await this.#turns.send("rename", change);
    this.#turns.restart();
    this.#followLabels();
    await this.#rows.reload();
  });
  #closing = new AbortController();
  /** The turn on the screen, and the answers that it was shown with. */
  #shown = { turn: /** @type {Turn | undefined} */ (undefined), answers: "" };
  #project;
  #turns;
  #accuracy;
  #teaching;

  /**
   * @param {Project} project
   * @param {(standing: Standing) => void} onChangeQuestions
   */
  constructor(project, onChangeQuestions) {
    const { signal } = this.#closing;
    this.#project = project;
    this.#turns = new Turns(project.id, this.#status, signal, (isSaved) => {
      this.#render();
      if (!isSaved || this.#turns.unsaved > 0) return;
      this.#followLabels();
      this.#rows.reload();
    });
    this.#accuracy = new AccuracyCard(project);
    this.#teaching = teachCard(project);
    const change = button("Change the questions", () => onChangeQuestions(this.#turns.labelling));
    const questions = card("Questions", buttons(change), this.#renaming.element);
    questions.hidden = server.read_only;
    const cards = [this.#accuracy.element, this.#teaching.element, questions];
    const beside = h("div", { class: "stack beside" }, cards);
    // After a tap on one of its buttons, Enter must label a row and not press that button again.
    beside.addEventListener("click", ({ detail, target }) => {
      const isTap = detail > 0 && target instanceof HTMLButtonElement;
      if (isTap && !document.querySelector("dialog")) this.focus();
    });
    this.element = h("div", { class: "split" }, this.#card, beside, this.#rows.element);
    ignoreDoubleTaps(this.#turn);
    ignoreDoubleTaps(this.#skipButton);
    addEventListener("keydown", (event) => this.#onKey(event), { signal });
    addEventListener("beforeunload", (e) => this.#turns.unsaved && e.preventDefault(), { signal });
    document.addEventListener(
      "visibilitychange",
      () => document.hidden || this.#rows.reloadIfUntouched(),
      { signal },
    );
    connection.addEventListener("back", () => this.#turns.current || this.start(), { signal });
  }

  async start() {
    this.#rows.reload();
    this.#render();
    if (server.read_only) return;
    this.#status.progress({ status: "opening the project" });
    await this.#turns.fetchMore();
    if (!this.#turns.current && !this.#turns.hasEnded) return;
    if (document.activeElement === document.body) this.focus();
    this.#followLabels();
  }

  /** Shows what another screen has changed meanwhile. */
  resume() {
    this.focus();
    this.#teaching.refresh();
    this.#rows.reload();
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
   * Makes a change from the keys or a tap, and keeps the next row in view.
   * @param {() => void} change
   */
  #act(change) {
    change();
    this.focus();
    this.#state.scrollIntoView({ block: "nearest" });
  }

  #followLabels() {
    this.#render();
    this.#accuracy.update(this.#turns.labelling.labelled, this.#closing.signal);
    this.#teaching.refresh();
  }

  #render() {
    const { current: turn, labelling, hasEnded, isBusy, unsaved, notes } = this.#turns;
    const question = turn && labelling.questions[turn.question];
    this.#card.setAttribute("aria-busy", String(isBusy));
    this.#turn.hidden = this.#skipButton.hidden = !question;
    this.#retryButton.hidden = Boolean(turn) || isBusy || hasEnded || server.read_only;
    this.#undoButton.disabled = !labelling.can_undo && unsaved === 0;
    const end = hasEnded && !turn ? "No row is left to label. Teach a model from them." : "";
    const readOnly = "This server is read-only, so no row can be labelled.";
    this.#remark.textContent = server.read_only ? readOnly : end;
    this.#renaming.update(labelling);
    fill(this.#notes, noteList(notes));
    const answers = JSON.stringify(labelling.labels);
    const isNew = turn !== this.#shown.turn;
    if (!turn || !question || (!isNew && answers === this.#shown.answers)) return;
    this.#shown = { turn, answers };
    if (isNew) {
      this.#state.textContent = asLines(turn.row.state);
      this.#state.scrollTop = 0;
      this.#question.textContent = wordsOf(turn.question, question);
      this.#picker.clear();
    }
    const guesses = turn.row.guesses[turn.question] ?? [];
    const declared = optionsOf(this.#project.questions[turn.question] ?? question).length;
    this.#picker.show(choicesIn(labelling, turn.question), guesses, question.type, declared);
  }
}
