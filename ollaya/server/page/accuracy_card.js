// How many rows are labelled, and how good a model from them would be.

import { call } from "./api.js";
import { growthChart } from "./charts.js";
import { fill, h } from "./dom.js";
import { count, percent } from "./format.js";
import { Status } from "./status.js";
import { card, figure } from "./widgets.js";

/** @import {Estimate, Project} from "./types.js" */

const POLL_MS = 400;
// The server measures on every fifth row, which is a random one, once there are ten of them.
const [RANDOM_EVERY, FEWEST_RANDOM] = [5, 10];

export class AccuracyCard {
  #labelled = h("div");
  #estimates = h("div", { class: "stack" });
  #status = new Status();
  element = card("Progress", this.#labelled, this.#estimates, this.#status.element);
  #isPolling = false;
  #isStale = false;
  #project;

  /** @param {Project} project */
  constructor(project) {
    this.#project = project.id;
    this.#showCount(project.labelled);
  }

  /**
   * Shows the count at once, and the estimates as the server finishes them.
   * @param {number} labelled
   * @param {AbortSignal} signal
   */
  async update(labelled, signal) {
    this.#showCount(labelled);
    this.#isStale = true;
    if (this.#isPolling) return;
    this.#isPolling = true;
    this.#status.clear();
    await this.#status.during(async () => {
      while (this.#isStale) {
        this.#isStale = false;
        const reply = await call("api/projects/estimates", { project: this.#project }, { signal });
        this.#show(Object.entries(reply.questions));
        this.#isStale ||= !reply.current;
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    });
    this.#isPolling = false;
  }

  /** @param {number} labelled */
  #showCount(labelled) {
    const meaning = labelled === 1 ? "row labelled" : "rows labelled";
    fill(this.#labelled, figure(labelled.toLocaleString("en"), meaning));
  }

  /** @param {[string, Estimate][]} estimates */
  #show(estimates) {
    const views = estimates.map(([id, estimate]) => {
      const title = estimates.length > 1 && h("h3", {}, id);
      return h("div", { class: "stack tight" }, title, estimateView(estimate));
    });
    fill(this.#estimates, views);
  }
}

/** @param {Estimate} estimate */
function estimateView({ labels, accuracy, interval, random_rows, has_settled, history }) {
  if (accuracy === null || interval === null) {
    const needed = (FEWEST_RANDOM - random_rows) * RANDOM_EVERY - (labels % RANDOM_EVERY);
    const text = `The accuracy shows after about ${count(needed, "more label")} of offered rows. Those that you look for do not count.`;
    const share = {
      value: labels / (labels + needed),
      "aria-label": "Labels until the accuracy shows",
    };
    return [h("progress", share), h("small", {}, text)];
  }
  const [low, high] = interval.map((end) => `${Math.round(end * 100)}%`);
  const measure = `Likely between ${low} and ${high}, from ${count(random_rows, "random row")}.`;
  return [
    figure(percent(accuracy), "right"),
    history.length > 1 && growthChart(history),
    h("small", {}, measure),
    has_settled && h("p", { class: "done" }, "More labels have stopped helping."),
  ];
}
