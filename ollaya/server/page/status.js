// The place beside a control where its progress, its result or its error shows.

import { ApiError, connection } from "./api.js";
import { fill, h, isShown } from "./dom.js";
import { percent, sentence, size } from "./format.js";
import { forThePage } from "./remedies.js";

/** @import {Line} from "./types.js" */

/** The server's names for its steps, where plainer words help. */
const STEPS = new Map([
  ["pulling manifest", "Starting the download"],
  ["verifying sha256 digest", "Checking the download"],
  ["building graph", "Preparing the model for this machine"],
  ["writing manifest", "Finishing"],
  ["encoding", "Reading the rows"],
  ["comparing", "Comparing the rows"],
  ["finding neighbours", "Finding similar rows"],
  ["fitting", "Learning"],
  ["fitting the fast path", "Learning to answer quickly"],
]);

export class Status {
  element = h("div", { class: "status", "aria-live": "polite" });
  #result = h("p", { class: "done" });
  #step = h("span");
  #amount = h("span", { "aria-hidden": "true" });
  #meter = h("progress", { "aria-label": "Progress" });
  #working = h("div", { class: "working" }, this.#step, this.#amount, this.#meter);

  clear() {
    fill(this.element);
  }

  /** Takes away what `say` showed, and leaves any progress or error. */
  clearResult() {
    this.#result.remove();
  }

  /** @param {string} text */
  say(text) {
    this.#result.textContent = text;
    fill(this.element, this.#result);
  }

  /** @param {unknown} error */
  fail(error) {
    if (isCancelled(error)) return this.clear();
    const text = sentence(error instanceof Error ? forThePage(error.message) : String(error));
    if (this.element.textContent === text) return;
    const shown = h("p", { class: "problem", role: "alert" }, text);
    fill(this.element, shown);
    if (error instanceof ApiError && error.code === "AWAY") {
      const change = () => shown.replaceChildren("The server was away, and is back. Try again.");
      connection.addEventListener("back", change, { once: true });
    }
  }

  /**
   * Shows a line of a stream. One without a total gets a bar that only moves.
   * @param {Line} line
   */
  progress = ({ status, completed = 0, total }) => {
    const isDownload = /^pulling [0-9a-f]{12}$/.test(status);
    const capitalised = status.charAt(0).toUpperCase() + status.slice(1);
    // A model's turn at the rows is called by its name.
    const named = /^\S+:\S+$/.test(status) ? `Asking ${status}` : capitalised;
    const step = isDownload ? "Downloading" : (STEPS.get(status) ?? named);
    if (this.#step.textContent !== step) this.#step.textContent = step;
    this.#amount.textContent = "";
    this.#meter.removeAttribute("value");
    if (total && total > 1) {
      this.#meter.value = completed / total;
      const amount = isDownload
        ? `${size(completed)} of ${size(total)}`
        : percent(completed / total);
      this.#amount.textContent = amount;
    }
    if (!this.element.contains(this.#working)) fill(this.element, this.#working);
  };

  /**
   * Does some work, and shows its error if it fails. Returns whether it succeeded.
   * @param {() => unknown} work
   */
  async during(work) {
    try {
      await work();
      if (this.element.contains(this.#working)) this.clear();
      return true;
    } catch (error) {
      this.fail(error);
      return false;
    }
  }
}

/** @param {unknown} error */
export function isCancelled(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/**
 * Returns a function that reloads what an element shows. While that is in view it also runs by
 * itself: every so many seconds, and when the server comes back.
 * @param {HTMLElement} element
 * @param {Status} status
 * @param {number} seconds
 * @param {() => Promise<void>} load
 */
export function keptFresh(element, status, seconds, load) {
  let running = 0;
  async function refresh() {
    running += 1;
    try {
      await load();
      status.clear();
    } catch (error) {
      // The banner says already that the server is away.
      if (!(error instanceof ApiError && error.code === "AWAY")) status.fail(error);
    }
    running -= 1;
  }
  const refreshIfShown = () => isShown(element) && !running && refresh();
  setInterval(refreshIfShown, seconds * 1000);
  connection.addEventListener("back", refreshIfShown);
  return refresh;
}
