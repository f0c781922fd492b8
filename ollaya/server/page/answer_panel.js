// One model's answers on the Try screen: bars, the time, the route, and notes in words.

import { call } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { count, duration, percent, sentence } from "./format.js";
import { sharesOf, winnerOf, wordsOf } from "./options.js";
import { isCancelled, Status } from "./status.js";
import { noteList } from "./widgets.js";

/** @import {Answer, Decision, Questions} from "./types.js" */
/** @typedef {{id: string, words: string, answer: Answer, remark: string}} Shown */
/** @typedef {{key: string, text: string, share: number, isWinner: boolean}} Bar */

const MOST_BARS = 6;
const PATIENCE_MS = 400;
const STALE_MS = 1500;

const OPEN_QUESTION = "Yes or no cannot answer this. Make it a choice, and list its answers.";
const ABSTENTIONS = {
  low_confidence: "It abstains, as it is not sure enough. The bars are its best guess.",
  out_of_scope: "It abstains, as this is unlike what it was taught.",
  unanswerable: "It cannot answer: the text or a field is missing, or it cannot compare these.",
};
const SET_ASIDE = {
  letters: "Styled letters were read as plain ones, and invisible characters left out",
  html: "HTML markup was set aside",
  quoted: "Quoted mail was set aside",
  mime: "The mail was decoded, and any attachments were set aside",
};

export class AnswerPanel {
  #title = h("h3");
  #time = h("span", { class: "quiet" });
  #answers = h("div", { class: "stack" });
  #notes = h("div");
  #status = new Status();
  #staleTimer = 0;
  #showAnswers = keyedList(this.#answers, (/** @type {Shown} */ each) => each.id, answerView);
  element = h(
    "div",
    { class: "panel stack" },
    h("div", { class: "spread" }, this.#title, this.#time),
    this.#status.element,
    this.#answers,
    this.#notes,
  );

  /**
   * Asks a model, and shows its answers or its error.
   * @param {string} model
   * @param {Questions} questions
   * @param {string} body
   * @param {AbortSignal} signal
   */
  async ask(model, questions, body, signal) {
    if (this.#title.textContent !== model) this.#clear();
    this.#title.textContent = model;
    const waiting = setTimeout(() => this.#status.progress({ status: "deciding" }), PATIENCE_MS);
    try {
      /** @type {Decision} */
      const decision = await call("api/decide", body, { signal });
      const isOpen = Object.values(decision.answers).some((a) => a.abstain === "unanswerable");
      const shown = isOpen ? await call("api/show", { model, questions }, { signal }) : {};
      this.#status.clear();
      this.#show(decision, questions, new Map(Object.entries(shown.unanswerable ?? {})));
    } catch (error) {
      if (isCancelled(error)) return;
      // Answers to an earlier text must not pass for those to this one.
      this.#clear();
      this.#status.fail(error);
    } finally {
      clearTimeout(waiting);
    }
  }

  /** Has the answers go soon, unless new ones come, as they are about an earlier text. */
  markStale() {
    this.#staleTimer ||= setTimeout(() => this.#clear(), STALE_MS);
  }

  #keepAnswers() {
    clearTimeout(this.#staleTimer);
    this.#staleTimer = 0;
  }

  #clear() {
    this.#keepAnswers();
    this.#showAnswers([]);
    fill(this.#notes);
    fill(this.#time);
  }

  /**
   * @param {Decision} decision
   * @param {Questions} questions
   * @param {Map<string, {cause: string, message: string}>} causes
   */
  #show(decision, questions, causes) {
    this.#keepAnswers();
    const { load_duration: load, total_duration: total } = decision;
    const loading = load > 0 ? `, after ${duration(load)} to load` : "";
    this.#time.textContent = `${duration(total - load)}${loading}`;
    const answers = Object.entries(decision.answers).map(([id, answer]) => {
      const cause = causes.get(id);
      const abstention = answer.abstain ? ABSTENTIONS[answer.abstain] : "";
      const by = answer.model ? `Answered by ${answer.model}. ` : "";
      const reason = cause?.cause === "open_question" ? OPEN_QUESTION : cause?.message;
      const remark = by + (reason ? sentence(reason) : abstention);
      return { id, words: wordsOf(id, questions[id]), answer, remark };
    });
    this.#showAnswers(answers);
    fill(this.#notes, noteList(notesOn(decision)));
  }
}

/** @param {Decision} decision */
function notesOn({ routing, state_truncated, state_cleaned = [], remote_failure }) {
  const notes = state_cleaned.map((kind) => SET_ASIDE[kind]);
  if (state_truncated) notes.push("The text is longer than the model reads, so part was left out");
  if (remote_failure) notes.push(`These are the answers without its fallback: ${remote_failure}`);
  if (routing) notes.unshift(`Routed to ${routing.model}: ${routing.reason}`);
  return notes;
}

function answerView() {
  const [title, verdict] = [h("h4", { dir: "auto" }), h("strong", { dir: "auto" })];
  const [bars, more, remark] = [
    h("ul", { class: "bars" }),
    h("small"),
    h("p", { class: "remark" }),
  ];
  const showBars = keyedList(bars, (/** @type {Bar} */ each) => each.key, barView);
  const top = h("div", { class: "spread" }, title, verdict);
  const element = h("div", { class: "answer" }, top, bars, more, remark);

  /** @param {Shown} shown */
  function update({ words, answer, remark: said }) {
    const hasGuess = answer.abstain !== "unanswerable";
    const [shares, winner] = [hasGuess ? sharesOf(answer) : [], winnerOf(answer)];
    const listed = answer.type === "choice" ? shares.slice(0, MOST_BARS) : shares;
    const unlisted = shares.length - listed.length;
    title.textContent = words;
    const declining = hasGuess ? "abstains" : "no answer";
    verdict.textContent = answer.abstain ? declining : winner.text;
    element.classList.toggle("abstains", Boolean(answer.abstain));
    showBars(listed.map((each) => ({ ...each, isWinner: each.key === winner.key })));
    more.textContent = unlisted > 0 ? `and ${count(unlisted, "less likely answer")}` : "";
    remark.textContent = said;
  }
  return { element, update };
}

function barView() {
  const [name, share, bar] = [h("span", { dir: "auto" }), h("span"), h("span")];
  const element = h("li", {}, name, h("span", { class: "track" }, bar), share);

  /** @param {Bar} option */
  function update(option) {
    name.textContent = option.text;
    share.textContent = percent(option.share);
    bar.style.width = `${option.share * 100}%`;
    element.classList.toggle("winner", option.isWinner);
  }
  return { element, update };
}
