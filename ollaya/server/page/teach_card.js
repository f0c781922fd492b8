// Teaching a model from a project, and taking its labels or its answers away.

import { call, fetchFile, follow } from "./api.js";
import { fill, h } from "./dom.js";
import { count, percent } from "./format.js";
import { Status } from "./status.js";
import {
  action,
  buttons,
  card,
  confirmed,
  field,
  noteList,
  saveAs,
  submitsWith,
} from "./widgets.js";

/** @import {Project, StoredModel, Taught} from "./types.js" */

/** @param {Project} project */
export function teachCard(project) {
  const [teaching, downloading] = [new Status(), new Status()];
  const stem = project.name.replace(/\.\w+$/, "");
  const name = h("input", { autocapitalize: "off", spellcheck: "false" });
  name.value = project.model?.replace(/:latest$/, "") ?? nameFrom(stem);
  const [result, trying] = [h("div", { class: "stack" }), h("a", { class: "button" }, "Try it")];

  async function teach() {
    const model = name.value.trim().toLowerCase();
    if (!/^\w[\w.-]*(:\w[\w.-]*)?$/.test(model)) {
      throw new Error("Give it a name of letters, digits, _ or -, such as support-mail.");
    }
    if (!(await mayReplace(model.includes(":") ? model : `${model}:latest`))) return;
    fill(result);
    teaching.progress({ status: "starting" });
    /** @type {Taught} */
    const taught = await follow(
      "api/projects/teach",
      { project: project.id, model },
      teaching.progress,
    );
    project.model = taught.model;
    teaching.say(`${taught.model} is ready, taught on ${count(taught.rows, "labelled row")}.`);
    fill(result, noteList([...accuracies(taught), ...taught.warnings]));
    showModel();
  }

  /** @param {string} model */
  async function mayReplace(model) {
    /** @type {StoredModel[]} */
    const stored = (await call("api/tags")).models;
    const current = stored.find((each) => each.name === model);
    if (!current || current.digest === (await latest()).model_digest) return true;
    if (model === project.model) {
      const loss =
        "It has changed since this project taught it. Any corrections from Review leave it, and wait there to be added again.";
      return confirmed(`Teach ${model} from these labels alone?`, loss, "Teach");
    }
    const effect = "Programs that use that name will get the new model's answers.";
    return confirmed(`Replace ${model}?`, effect, "Replace");
  }

  /**
   * @param {"labels" | "answers"} file
   * @param {string} suffix
   */
  async function download(file, suffix) {
    const content = await fetchFile("api/projects/download", { project: project.id, file });
    saveAs(content, `${stem}-${file}${suffix}`);
  }

  async function answerAll() {
    downloading.progress({ status: "answering" });
    const body = { project: project.id, model: project.model };
    const { rows, failed } = await follow("api/projects/answer", body, downloading.progress);
    await download("answers", project.suffix);
    const errors = failed ? ` ${failed} could not be answered; the error column says why.` : "";
    const age = (await latest()).has_new_labels
      ? " It does not know your latest labels; teach it again to use them."
      : "";
    downloading.say(`Downloaded ${count(rows, "row")} with the model's answers.${errors}${age}`);
  }

  /** @returns {Promise<import("./types.js").Project>} */
  function latest() {
    return call("api/projects/show", { project: project.id });
  }

  function showModel() {
    trying.hidden = answering.hidden = !project.model;
    trying.href = `#try/${project.model}`;
  }

  const teachButton = action("Teach a model", teaching, teach, { look: "primary" });
  const answering = action("Download all rows answered", downloading, answerAll);
  const labels = () => download("labels", ".csv");
  submitsWith(name, teachButton);
  showModel();
  return card(
    "Your model",
    field("Name of the model", name, "It learns from your labels, and from the other rows too."),
    buttons(teachButton, trying),
    teaching.element,
    result,
    buttons(action("Download the labels", downloading, labels, { writes: false }), answering),
    downloading.element,
  );
}

/** @param {Taught} taught */
function accuracies({ questions }) {
  return Object.entries(questions).map(([id, { accuracy, rows }]) => {
    return `${id}: right on ${percent(accuracy)} of ${count(rows, "row")} that it was tested on`;
  });
}

/**
 * Returns a model's name that is like a file's.
 * @param {string} stem
 */
function nameFrom(stem) {
  const words = stem.toLowerCase().match(/[a-z0-9]+/g) ?? ["my-model"];
  return words.join("-").slice(0, 40);
}
