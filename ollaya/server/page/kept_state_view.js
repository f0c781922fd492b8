// One kept state, with what the model said and the controls that correct it.

import { answerField, answerFor } from "./answer_names.js";
import { call, fetchFile, server } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { asLines, moment, percent } from "./format.js";
import { optionsOf, sharesOf, winnerOf, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { action, button, buttons, confirmed, submitsWith } from "./widgets.js";

/** @import {Choice} from "./options.js" */
/** @import {Answer, KeptState, Question, Questions} from "./types.js" */
/** @typedef {{id: string, question: Question, kept: KeptState}} Asked */

const QUICK_OPTIONS = 3;

/**
 * Returns a kept photo, which loads by itself.
 * @param {string} model
 * @param {string} id
 */
export function photoOf(model, id) {
  const photo = h("img", { alt: "The photo that the model was unsure of" });
  photo.addEventListener("load", () => URL.revokeObjectURL(photo.src));
  fetchFile("api/review/photo", { model, id }).then(
    (file) => photo.setAttribute("src", URL.createObjectURL(file)),
    () => photo.setAttribute("alt", "The photo could not be loaded"),
  );
  return photo;
}

/**
 * Deletes a row, and resolves to whether it did. For one with a label it asks first.
 * @param {string} model
 * @param {{id: string, labels: Record<string, string>}} row
 */
export async function removeRow(model, { id, labels }) {
  const loss =
    "Its text and its label go. What the model has learnt from it stays; to undo that, remove the label and add the change first.";
  const hasLabel = Object.keys(labels).length > 0;
  if (hasLabel && !(await confirmed("Delete this row?", loss, "Delete"))) return false;
  await call("api/review/clear", { model, ids: [id] }, { method: "DELETE" });
  return true;
}

/**
 * @param {string} model
 * @param {() => Questions} questions
 * @param {KeptState} first
 * @param {() => Promise<void>} onChange
 */
export function keptStateView(model, questions, first, onChange) {
  let kept = first;
  const status = new Status();
  const corrections = h("div", { class: "stack" });

  /**
   * Saves a question's label, or with null takes it away. The other questions' stay.
   * @param {string} id
   * @param {string | null} label
   */
  function save(id, label) {
    status.clear();
    return status.during(async () => {
      const question = questions()[id];
      const isListed = question && optionsOf(question).some(({ key }) => key === label);
      const labels = { [id]: label };
      await call("api/review/correct", { model, id: kept.id, labels, new: !isListed });
      await onChange();
    });
  }

  async function dismiss() {
    if (await removeRow(model, kept)) await onChange();
  }

  /** @type {(asked: Asked[]) => void} */
  const showCorrections = keyedList(
    corrections,
    ({ id }) => id,
    ({ id }) => correction((label) => save(id, label)),
  );
  const dismissing = action("Dismiss", status, dismiss, { look: "plain" });
  const element = h(
    "li",
    { class: "kept stack" },
    kept.has_photo && photoOf(model, kept.id),
    kept.state && h("blockquote", { dir: "auto", tabindex: 0 }, asLines(kept.state)),
    corrections,
    h("div", { class: "spread" }, h("small", {}, moment(kept.kept_at)), dismissing),
    status.element,
  );

  /** @param {KeptState} latest */
  function update(latest) {
    kept = latest;
    showCorrections(Object.entries(questions()).map(([id, question]) => ({ id, question, kept })));
  }
  return { element, update };
}

/**
 * Returns one question's controls: the likeliest answers as buttons, and a field for any other.
 * @param {(label: string | null) => Promise<boolean>} save
 */
function correction(save) {
  let options = /** @type {Choice[]} */ ([]);
  let chosen = /** @type {string | undefined} */ (undefined);
  const [title, wrong, list] = [h("p"), h("p", { class: "remark" }), buttons()];
  /** @type {(options: Choice[]) => void} */
  const showToggles = keyedList(
    list,
    ({ key }) => key,
    ({ key, text }) => {
      const element = button(text, () => save(key === chosen ? null : key));
      element.disabled = server.read_only;
      return {
        element,
        update: () => element.setAttribute("aria-pressed", String(key === chosen)),
      };
    },
  );
  const other = answerField("Another answer, or a new one");
  const use = button("Use", async () => {
    const label = await answerFor(other.input.value, options);
    if (label && (await save(label))) other.input.value = "";
  });
  submitsWith(other.input, use);
  const typing = h("div", { class: "inline" }, other.element, use);
  const others = h("details", {}, h("summary", {}, "Other answers"), typing);
  const element = h("div", { class: "stack tight", role: "group" }, title, wrong, list, others);

  /** @param {Asked} asked */
  function update({ id, question, kept }) {
    const [words, answer] = [wordsOf(id, question), kept.answers[id]];
    options = optionsOf(question);
    chosen = kept.labels[id];
    const ranked = answer ? sharesOf(answer).map(({ key }) => key) : options.map(({ key }) => key);
    const likeliest = ranked.flatMap((key) => options.find((each) => each.key === key) ?? []);
    const quick = question.type === "choice" ? likeliest.slice(0, QUICK_OPTIONS) : options;
    showToggles([...new Set([...quick, ...options.filter(({ key }) => key === chosen)])]);
    other.suggest(options);
    others.hidden = question.type !== "choice" || server.read_only;
    element.setAttribute("aria-label", words);
    const guess = h("span", { class: "quiet" }, said(answer));
    fill(title, h("strong", { dir: "auto" }, words), " ", guess);
    const still = options.find(({ key }) => key === kept.still_wrong[id]);
    const advice = "More corrections like it will help.";
    wrong.textContent = still
      ? `It has learnt this, and still answers “${still.text}”. ${advice}`
      : "";
  }
  return { element, update };
}

/** @param {Answer | undefined} answer */
function said(answer) {
  if (!answer) return "It was not asked this.";
  const { text, share } = winnerOf(answer);
  if (answer.abstain === "out_of_scope") return "It found this unlike what it was taught.";
  return `${answer.model ?? "It"} guessed ${text} (${percent(share)}).`;
}
