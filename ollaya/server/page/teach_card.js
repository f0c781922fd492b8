// Teaching a model from a project, and taking its labels or its answers away.

import { call, fetchFile, follow } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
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

/** @import {LibraryModel, Project, StoredModel, Taught} from "./types.js" */

/**
 * Returns the card, and a function that brings it up to date with the labels and the models.
 * @param {Project} project
 */
export function teachCard(project) {
  const [teaching, downloading] = [new Status(), new Status()];
  const stem = project.name.replace(/\.\w+$/, "");
  const name = h("input", { autocapitalize: "off", spellcheck: "false" });
  name.value = project.model?.replace(/:latest$/, "") ?? nameFrom(stem);
  const [result, trying] = [h("div", { class: "stack" }), h("a", { class: "button" }, "Try it")];
  const age = h("p", { class: "remark" });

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
    await refresh();
    if (project.has_new_labels) return;
    teaching.say(`${taught.model} is ready, taught on ${count(taught.rows, "labelled row")}.`);
    fill(result, noteList(taught.warnings));
  }

  /** @param {string} model */
  async function mayReplace(model) {
    /** @type {[{models: StoredModel[]}, {models: LibraryModel[]}, void]} */
    const [stored, library] = await Promise.all([call("api/tags"), call("api/library"), refresh()]);
    const [family] = model.split(":");
    if (library.models.some((each) => each.name.split(":")[0] === family)) {
      throw new Error(`“${family}” is the name of a model in the library. Choose another.`);
    }
    const current = stored.models.find((each) => each.name === model);
    if (!current || current.digest === project.model_digest) return true;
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
    downloading.say(`Downloaded ${count(rows, "row")} with the model's answers.${errors}`);
  }

  async function refresh() {
    Object.assign(project, await call("api/projects/show", { project: project.id }));
    showModel();
  }

  function showModel() {
    const { model, has_new_labels } = project;
    trying.hidden = answering.hidden = !model;
    trying.href = `#try/${model}`;
    const isBehind = model && has_new_labels;
    age.textContent = isBehind ? `${model} does not know your latest labels. Teach it again.` : "";
    // What the last teaching said no longer describes the labels, or a model that is gone.
    if (isBehind || !model) {
      teaching.clearResult();
      fill(result);
    }
  }

  const teachButton = action("Teach a model", teaching, teach, { look: "primary" });
  const answering = action("Download all rows answered", downloading, answerAll);
  const labels = () => download("labels", ".csv");
  submitsWith(name, teachButton);
  showModel();
  const element = card(
    "Your model",
    field("Name of the model", name, "It learns from your labels, and from the other rows too."),
    buttons(teachButton, trying),
    age,
    teaching.element,
    result,
    buttons(action("Download the labels", downloading, labels, { writes: false }), answering),
    downloading.element,
  );
  return { element, refresh: () => refresh().catch(() => {}) };
}

/**
 * Returns a model's name that is like a file's.
 * @param {string} stem
 */
function nameFrom(stem) {
  const words = stem.toLowerCase().match(/[a-z0-9]+/g) ?? ["my-model"];
  return words.join("-").slice(0, 40);
}
