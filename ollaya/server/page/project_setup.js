// A new project's form: which column is the text, and what to ask about it.

import { call } from "./api.js";
import { h } from "./dom.js";
import { presetControls } from "./presets.js";
import { QuestionForm } from "./question_form.js";
import { Status } from "./status.js";
import { action, buttons, card, field, noteList } from "./widgets.js";

/** @import {Project} from "./types.js" */

const ENCODERS = {
  "minilm:l6-int8": "English",
  "minilm:multilingual-int8": "Other languages, or several (a larger download)",
};

/**
 * @param {Project} project
 * @param {(project: Project) => void} onReady
 */
export function setupView(project, onReady) {
  const status = new Status();
  const form = new QuestionForm(() => status.clear());
  const isNew = Object.keys(project.questions).length === 0;
  form.set(isNew ? { label: { type: "choice" } } : project.questions);
  const presets = presetControls(form, () => {});
  status.during(presets.refresh);
  const boxes = project.columns.map((name) => {
    return h("input", {
      type: "checkbox",
      value: name,
      checked: project.text_columns.includes(name),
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
    const body = { project: project.id, text_columns: columns, questions, encoder: encoder.value };
    onReady(await call("api/projects/update", body));
  }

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
      noteList(project.notes),
      field("Language", encoder),
    ),
    card(
      "2. What should the model answer?",
      form.element,
      h("details", {}, h("summary", {}, "Start from a preset"), presets.loader),
    ),
    status.element,
    buttons(action("Start labelling", status, start, { look: "primary" })),
  );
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
