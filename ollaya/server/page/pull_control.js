// Downloading a model, with progress and a way to cancel.

import { follow } from "./api.js";
import { Status } from "./status.js";
import { action, button, buttons } from "./widgets.js";

/**
 * Returns the buttons that pull a model, and the place for its progress.
 * @param {string} name
 * @param {() => unknown} onPulled
 * @param {{text?: string, look?: string}} [options]
 */
export function pullControl(name, onPulled, { text, look } = {}) {
  const status = new Status();
  let pulling = new AbortController();

  async function pull() {
    /** @type {string[]} */
    const warnings = [];
    /** @param {import("./types.js").Line} line */
    const onLine = (line) => (line.warning ? warnings.push(line.status) : status.progress(line));
    pulling = new AbortController();
    swap(start, cancel);
    status.progress({ status: "pulling manifest" });
    try {
      await follow("api/pull", { model: name }, onLine, pulling.signal);
    } finally {
      swap(cancel, start);
    }
    if (warnings.length > 0) status.fail(warnings.join("; "));
    await onPulled();
  }

  const start = action(text ?? "Download", status, pull, { look, about: text ? undefined : name });
  const cancel = button("Cancel", () => pulling.abort());
  cancel.setAttribute("aria-label", `Cancel the download of ${name}`);
  cancel.hidden = true;
  return { controls: buttons(start, cancel), status };
}

/**
 * Shows one button in place of another, and hands the focus on.
 * @param {HTMLButtonElement} leaving
 * @param {HTMLButtonElement} coming
 */
function swap(leaving, coming) {
  const hadFocus = document.activeElement === leaving;
  leaving.hidden = true;
  coming.hidden = false;
  if (hadFocus) coming.focus();
}
