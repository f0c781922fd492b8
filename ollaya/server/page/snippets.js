// A request as curl, Python or a command, to copy.

import { h } from "./dom.js";
import { storedKey } from "./key.js";
import { Status } from "./status.js";
import { button, field } from "./widgets.js";

/**
 * @typedef {object} Request
 * @property {string} model
 * @property {string} state As JSON.
 * @property {import("./types.js").Questions} questions
 * @property {string | undefined} photo Its file's name.
 */

const WRITERS = new Map([
  ["curl", asCurl],
  ["Python", asPython],
  ["Command", asCommand],
]);

/** Returns the control, and a function that gives it the latest request. */
export function snippetControl() {
  const status = new Status();
  const forms = [...WRITERS.keys()].map((name) => new Option(name));
  const form = h("select", { input: render }, forms);
  const code = h("textarea", { class: "code", rows: 9, readonly: true, "aria-label": "Request" });
  const top = h("div", { class: "inline" }, field("As", form), button("Copy", copy));
  /** @type {Request | null} */
  let request = null;

  function render() {
    status.clear();
    code.value = request ? (WRITERS.get(form.value) ?? asCurl)(request) : "";
  }

  async function copy() {
    code.select();
    // Over plain HTTP from another machine, browsers offer only the older way.
    await status.during(async () => {
      if (navigator.clipboard) await navigator.clipboard.writeText(code.value);
      else if (!document.execCommand("copy")) throw new Error("Copy the selected text yourself.");
      status.say("Copied.");
    });
  }

  /** @param {Request | null} latest */
  function show(latest) {
    request = latest;
    render();
  }
  return { element: h("div", { class: "stack" }, top, code, status.element), show };
}

/**
 * Returns a request's fields as JSON, without the braces around them.
 * @param {Request} request
 */
export function fieldsOf({ model, state, questions }) {
  return `"model": ${JSON.stringify(model)}, "state": ${state}, "questions": ${JSON.stringify(questions)}`;
}

/** @param {Request} request */
function asCurl(request) {
  const url = quoted(new URL("api/decide", location.href).href);
  const key = storedKey() ? ' -H "Authorization: Bearer $OLLAYA_API_KEY"' : "";
  if (!request.photo) return `curl -sS ${url}${key} -d ${quoted(`{${fieldsOf(request)}}`)}`;
  // A photo is too long to be an argument.
  return [
    `{ printf %s ${quoted(`{${fieldsOf(request)}, "images": ["`)}`,
    `  base64 < ${quoted(request.photo)} | tr -d '\\n'`,
    `  printf '"]}'`,
    `} | curl -sS ${url}${key} --data-binary @-`,
  ].join("\n");
}

/** @param {Request} request */
function asPython({ model, state, questions, photo }) {
  const images = photo ? `, images=[Path(${JSON.stringify(photo)})]` : "";
  return [
    ...(photo ? ["from pathlib import Path", ""] : []),
    "import ollaya",
    "",
    `state = ${pythonOf(state)}`,
    `questions = ${pythonOf(JSON.stringify(questions, null, 4))}`,
    "",
    `with ollaya.load(${JSON.stringify(model)}) as model:`,
    `    print(model.decide(state, questions${images}).answers)`,
  ].join("\n");
}

/** @param {Request} request */
function asCommand({ model, state, questions, photo }) {
  const text = state.startsWith('"') ? JSON.parse(state) : state;
  const image = photo ? ` --image ${quoted(`./${photo}`)}` : "";
  const flags = `--questions ${quoted(JSON.stringify(questions))}${image}`;
  // As an argument, a text could be taken for a flag or for a file's name.
  return `printf %s ${quoted(text)} |\n  ollaya run ${quoted(model)} ${flags}`;
}

/**
 * Returns a text as one word of a shell.
 * @param {string} text
 */
function quoted(text) {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * Returns JSON as Python, which spells three words and some escapes differently.
 * @param {string} json
 */
function pythonOf(json) {
  const words = new Map(Object.entries({ true: "True", false: "False", null: "None" }));
  return json.replace(/"(?:[^"\\]|\\.)*"|true|false|null/g, (found) => {
    return words.get(found) ?? JSON.stringify(JSON.parse(found));
  });
}
