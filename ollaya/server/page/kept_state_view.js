// One kept state, with what the model said and the controls that correct it.

import { call, fetchFile, server } from "./api.js";
import { h } from "./dom.js";
import { asLines, moment, percent } from "./format.js";
import { optionsOf, sharesOf, winnerOf, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { action, button, buttons, field, newId, submitsWith } from "./widgets.js";

/** @import {Answer, KeptState, Question, Questions} from "./types.js" */

const QUICK_OPTIONS = 3;

/**
 * @param {string} model
 * @param {Questions} questions
 * @param {KeptState} kept
 * @param {() => Promise<void>} onChange
 */
export function keptStateView(model, questions, kept, onChange) {
  const status = new Status();
  const labels = new Map(Object.entries(kept.labels));
  // One at a time, as each request carries all of the state's labels.
  let saving = Promise.resolve(true);

  /**
   * Saves a question's label, or with null takes it away.
   * @param {string} id
   * @param {string | null} label
   */
  function save(id, label) {
    saving = saving.then(() => {
      status.clear();
      return status.during(async () => {
        const wanted = [...new Map([...labels, [id, label]])].filter(([, each]) => each !== null);
        await call("api/review/correct", {
          model,
          id: kept.id,
          labels: Object.fromEntries(wanted),
        });
        if (label === null) labels.delete(id);
        else labels.set(id, label);
        await onChange();
      });
    });
    return saving;
  }

  async function dismiss() {
    await call("api/review/clear", { model, ids: [kept.id] }, { method: "DELETE" });
    await onChange();
  }

  const photo = kept.has_photo && h("img", { alt: "The photo that the model was unsure of" });
  if (photo) {
    status.during(async () => {
      photo.addEventListener("load", () => URL.revokeObjectURL(photo.src));
      photo.src = URL.createObjectURL(await fetchFile("api/review/photo", { model, id: kept.id }));
    });
  }
  const answers = new Map(Object.entries(kept.answers));
  const corrections = Object.entries(questions).map(([id, question]) => {
    const control = { current: () => labels.get(id), save: save.bind(null, id) };
    return correction(wordsOf(id, question), question, answers.get(id), control);
  });
  const dismissing = action("Dismiss", status, dismiss, { look: "plain" });
  const element = h(
    "li",
    { class: "kept stack" },
    photo,
    kept.state && h("blockquote", { dir: "auto", tabindex: 0 }, asLines(kept.state)),
    corrections,
    h("div", { class: "spread" }, h("small", {}, moment(kept.kept_at)), dismissing),
    status.element,
  );
  return { element };
}

/**
 * Returns one question's controls: the likeliest answers as buttons, and a field for any other.
 * @param {string} words
 * @param {Question} question
 * @param {Answer | undefined} answer
 * @param {{current: () => string | undefined, save: (label: string | null) => Promise<boolean>}} label
 */
function correction(words, question, answer, { current, save }) {
  const options = optionsOf(question);
  const isChoice = question.type === "choice";
  const quick = isChoice ? (answer ? sharesOf(answer) : options).slice(0, QUICK_OPTIONS) : options;
  const list = buttons();
  /** @type {Map<string, HTMLButtonElement>} */
  const toggles = new Map();

  /** @param {{key: string, text: string}} option */
  function addToggle({ key, text }) {
    const toggle = button(text, () => choose(key === current() ? null : key));
    toggle.disabled = server.read_only;
    toggles.set(key, toggle);
    list.append(toggle);
  }

  /** @param {string | null} label */
  async function choose(label) {
    if (await save(label)) other.value = "";
    render();
  }

  function render() {
    const chosen = current();
    if (chosen !== undefined && !toggles.has(chosen)) addToggle({ key: chosen, text: chosen });
    for (const [key, toggle] of toggles)
      toggle.setAttribute("aria-pressed", String(key === chosen));
  }

  const names = h("datalist", { id: newId() }, ...options.map(({ key }) => new Option(key)));
  const other = h("input", { list: names.id, autocapitalize: "off", autocomplete: "off" });
  const use = button("Use", () => other.value.trim() && choose(other.value.trim()));
  submitsWith(other, use);
  quick.forEach(addToggle);
  render();
  const typing = h(
    "div",
    { class: "inline" },
    field("Another answer, or a new one", other),
    use,
    names,
  );
  return h(
    "div",
    { class: "stack tight", role: "group", "aria-label": words },
    h(
      "p",
      {},
      h("strong", { dir: "auto" }, words),
      " ",
      h("span", { class: "quiet" }, said(answer)),
    ),
    list,
    isChoice && !server.read_only && h("details", {}, h("summary", {}, "Other answers"), typing),
  );
}

/** @param {Answer | undefined} answer */
function said(answer) {
  if (!answer) return "It was not asked this.";
  const { text, share } = winnerOf(answer);
  const unlike =
    answer.abstain === "out_of_scope" ? ", and found it unlike what it was taught" : "";
  return `${answer.model ?? "It"} guessed ${text} (${percent(share)})${unlike}.`;
}
