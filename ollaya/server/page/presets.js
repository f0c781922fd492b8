// Starting from a preset, and saving questions as one.

import { call } from "./api.js";
import { h, setOptions } from "./dom.js";
import { Status } from "./status.js";
import { action, confirmed, field, submitsWith } from "./widgets.js";

/** @import {QuestionForm} from "./question_form.js" */

/**
 * Returns the two controls, and a function that reloads the presets' names.
 * @param {QuestionForm} form
 * @param {() => void} onLoaded
 */
export function presetControls(form, onLoaded) {
  const [loading, saving] = [new Status(), new Status()];
  const select = h("select", { input: () => showRemoving() });
  const name = h("input", { autocapitalize: "off", spellcheck: "false" });
  /** @type {{name: string, builtin: boolean, description?: string}[]} */
  let presets = [];

  async function refresh() {
    presets = (await call("api/presets")).presets;
    setOptions(
      select,
      presets.map((preset) => [preset.name, preset.name]),
    );
    showRemoving();
  }

  function showRemoving() {
    removeButton.hidden = presets.find((each) => each.name === select.value)?.builtin !== false;
  }

  async function remove() {
    const loss = "Programs that name it will get an error.";
    if (!(await confirmed(`Delete the preset ${select.value}?`, loss, "Delete"))) return;
    await call("api/presets/delete", { name: select.value }, { method: "DELETE" });
    await refresh();
  }

  async function load() {
    const { questions } = await call("api/presets/show", { name: select.value });
    if (!(await mayReplace(form))) return;
    form.set(questions);
    onLoaded();
  }

  async function save() {
    const [wanted, questions] = [name.value.trim().toLowerCase(), form.read()];
    if (!/^[a-z0-9_-]{1,64}$/.test(wanted)) {
      throw new Error("Give it a name of letters, digits, _ or -, such as support-mail.");
    }
    await refresh();
    const taken = presets.find((preset) => preset.name === wanted && !preset.builtin);
    const loss = "The questions that it has now will be lost.";
    if (taken && !(await confirmed(`Replace the preset ${wanted}?`, loss, "Replace"))) return;
    await call("api/presets/create", { name: wanted, description: taken?.description, questions });
    await refresh();
    select.value = wanted;
    showRemoving();
    form.isEdited = false;
    saving.say(`Saved as ${wanted}.`);
  }

  const loadButton = action("Use the preset", loading, load, { writes: false });
  const removeButton = action("Delete the preset", loading, remove, { look: "danger" });
  const saveButton = action("Save", saving, save);
  submitsWith(name, saveButton);
  const loader = h("div", { class: "inline" }, field("Preset", select), loadButton, removeButton);
  const saver = h("div", { class: "inline" }, field("Name of the preset", name), saveButton);
  return {
    loader: h("div", { class: "stack" }, loader, loading.element),
    saver: h("div", { class: "stack" }, saver, saving.element),
    refresh,
  };
}

/**
 * Resolves to whether the form's questions may go, which for edited ones the user decides.
 * @param {QuestionForm} form
 */
export async function mayReplace(form) {
  const loss = "Your changes to them are not saved as a preset.";
  return !form.isEdited || confirmed("Replace your questions?", loss, "Replace");
}
