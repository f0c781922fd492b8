// A project's form: which column is the text, and what to ask about it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { count, sum } from "./format.js";
import { presetControls } from "./presets.js";
import { QuestionForm } from "./question_form.js";
import { Status } from "./status.js";
import { action, button, buttons, card, checkbox, confirmed, field, noteList } from "./widgets.js";

/** @import {Project, Questions, Standing} from "./types.js" */

const ENCODERS = {
  "minilm:l6-int8": "English",
  "minilm:multilingual-int8": "Other languages, or several (a larger download)",
};

/**
 * @param {Project} project
 * @param {Standing | undefined} standing That of a project which has questions already.
 * @param {(project: Project) => void} onReady
 * @param {(project: Project) => void} onReadAgain
 */
export function setupView(project, standing, onReady, onReadAgain) {
  const status = new Status();
  const form = new QuestionForm(() => status.clear());
  const isNew = Object.keys(project.questions).length === 0;
  const hasLabels = Boolean(standing?.labelled || (!standing && project.has_labels));
  form.set(
    isNew ? { label: { type: "choice" } } : { ...project.questions, ...standing?.questions },
  );
  /** The columns whose labels are taken. Each has a question of its own name. */
  const taken = new Set();
  const presets = presetControls(form, () => {});
  status.during(presets.refresh);
  const boxes = project.columns.map((name) => {
    return h("input", {
      type: "checkbox",
      value: name,
      checked: project.text_columns.includes(name),
      disabled: hasLabels,
    });
  });
  const encoders = Object.entries({ [project.encoder]: project.encoder, ...ENCODERS });
  const encoder = h(
    "select",
    {},
    encoders.map(([value, text]) => new Option(text, value, false, value === project.encoder)),
  );

  async function start() {
    const columns = boxes.filter((box) => box.checked).map((box) => box.value);
    if (columns.length === 0) throw new Error("Tick the column that holds the text.");
    const questions = form.read();
    if (!(await mayLeaveOut(questions, standing))) return;
    const lost = [...taken].find((name) => !(name in questions));
    if (lost) throw new Error(`Keep the name “${lost}” for its question, or untick its labels.`);
    const body = {
      project: project.id,
      text_columns: columns,
      questions,
      encoder: encoder.value,
      label_columns: Object.fromEntries([...taken].map((name) => [name, name])),
    };
    status.progress({ status: "reading the rows" });
    onReady(await call("api/projects/update", body));
  }

  const offers = Object.entries(hasLabels ? {} : project.label_columns).map(([name, offer]) => {
    const text = `Use the ${count(offer.rows, "label")} in the column “${name}”`;
    return checkbox(text, (isChecked) => {
      if (isChecked) taken.add(name);
      else taken.delete(name);
      form.put(name, isChecked ? offer.question : null);
    }).element;
  });
  const reading = new Status();
  const header = checkbox("The first line is a row, and no header", async (isChecked) => {
    const body = { project: project.id, header: !isChecked };
    const isRead = await reading.during(async () => {
      onReadAgain(await call("api/projects/header", body));
    });
    if (!isRead) header.box.checked = !project.has_header;
  });
  header.box.checked = !project.has_header;
  const isTable = [".csv", ".tsv"].includes(project.suffix);

  return h(
    "div",
    { class: "stack" },
    card(
      "1. Which column holds the text?",
      h(
        "p",
        { class: "quiet" },
        "Tick several if they belong together, such as a subject and a body.",
      ),
      sampleTable(project, boxes),
      isNew && isTable && header.element,
      reading.element,
      noteList(project.notes),
      field("Language", encoder),
    ),
    card(
      "2. What should the model answer?",
      offers,
      form.element,
      h("details", {}, h("summary", {}, "Start from a preset"), presets.loader),
    ),
    status.element,
    buttons(
      action(isNew ? "Start labelling" : "Save the questions", status, start, { look: "primary" }),
      !isNew && button("Cancel", () => onReady(project)),
    ),
  );
}

/**
 * Resolves to whether to go on, which the user decides if a question with labels is missing.
 * @param {Questions} questions
 * @param {Standing | undefined} standing
 */
async function mayLeaveOut(questions, standing) {
  const counts = Object.entries(standing?.counts ?? {});
  const [id, rows = []] = counts.find(([key, own]) => sum(own) > 0 && !(key in questions)) ?? [];
  const effect = `Its ${count(sum(rows), "label")} will be used again only by a question of that name.`;
  return !id || confirmed(`Leave out the question “${id}”?`, effect, "Leave it out");
}

/**
 * @param {Project} project
 * @param {HTMLInputElement[]} boxes
 */
function sampleTable({ sample }, boxes) {
  const titles = boxes.map((box) => {
    return h("th", { scope: "col" }, h("label", { class: "check" }, box, box.value));
  });
  const rows = sample.map((cells) => {
    return h("tr", {}, ...cells.map((cell) => h("td", { dir: "auto" }, cell)));
  });
  const table = h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows));
  return h("div", { class: "table" }, table);
}
