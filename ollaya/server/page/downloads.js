// The server's downloads, which go on through a reload, and the strip that shows them on every screen.

import { ApiError, call, server } from "./api.js";
import { h, keyedList } from "./dom.js";
import { size } from "./format.js";
import { Status } from "./status.js";
import { action, buttons } from "./widgets.js";

/** @import {Download} from "./types.js" */

const BUSY_MS = 400;
const IDLE_MS = 5000;
// The second click of a double one must not land on Cancel.
const SETTLING_MS = 600;

/** Tells of "change" when a download starts or ends. */
export const downloads = new EventTarget();
export const downloadStrip = h("section", { class: "downloads", "aria-label": "Downloads" });
/** @type {(all: Download[]) => void} */
const showAll = keyedList(downloadStrip, (each) => each.model, downloadView);
let running = /** @type {string[]} */ ([]);
let timer = 0;

export async function followDownloads() {
  /** @type {Download[] | undefined} */
  const all = (await call("api/downloads").catch(() => null))?.downloads;
  if (all) {
    showAll(all.filter((each) => !each.done || each.failure || each.warnings.length > 0));
    const before = running.join();
    running = all.filter((each) => !each.done).map(({ model }) => model.replace(/:latest$/, ""));
    if (running.join() !== before) downloads.dispatchEvent(new Event("change"));
  }
  clearTimeout(timer);
  timer = setTimeout(followDownloads, running.length > 0 ? BUSY_MS : IDLE_MS);
}

/**
 * Returns a button that starts a download, and that rests while it runs.
 * @param {string} model
 * @param {Status} status
 * @param {string} text
 * @param {{look?: string, about?: string}} [options]
 */
export function downloadButton(model, status, text, options) {
  async function start() {
    await call("api/pull", { model, background: true });
    await followDownloads();
  }
  const element = action(text, status, start, options);
  const update = () => {
    element.disabled = server.read_only || running.includes(model);
  };
  downloads.addEventListener("change", update);
  update();
  return element;
}

/** @param {Download} first */
function downloadView({ model }) {
  const [status, cancelling] = [new Status(), new Status()];
  const [amount, meter] = [h("span"), h("progress", { "aria-label": `Download of ${model}` })];
  const step = h("span");
  const working = h("div", { class: "working" }, step, amount, meter);

  async function stop() {
    await call("api/downloads", { model }, { method: "DELETE" });
    await followDownloads();
  }
  const cancel = action("Cancel", cancelling, stop, { about: `the download of ${model}` });
  const dismiss = action("Dismiss", cancelling, stop);
  cancel.disabled = true;
  setTimeout(() => cancel.removeAttribute("disabled"), SETTLING_MS);

  /** @param {Download} download */
  function update({ status: doing, completed, total, warnings, done, failure }) {
    const isFetching = /^pulling /.test(doing);
    step.textContent = `${isFetching ? "Downloading" : "Preparing"} ${model}`;
    amount.textContent = isFetching && total > 0 ? `${size(completed)} of ${size(total)}` : "";
    if (isFetching && total > 0) meter.value = completed / total;
    else meter.removeAttribute("value");
    working.hidden = cancel.hidden = done;
    dismiss.hidden = !done;
    if (failure) status.fail(new ApiError(failure.error, failure.code));
    else if (warnings.length > 0) status.fail(warnings.join("; "));
    else status.clear();
  }
  const about = h("div", { class: "stack tight" }, working, status.element, cancelling.element);
  return { element: h("div", {}, about, buttons(cancel, dismiss)), update };
}
