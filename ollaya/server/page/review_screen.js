// The Review screen: what a model has been deciding, and for a taught one, correcting it.

import { activityCards } from "./activity_view.js";
import { call } from "./api.js";
import { Corrections } from "./corrections.js";
import { fill, h, setOptions } from "./dom.js";
import { moment, sum } from "./format.js";
import { keptFresh, Status } from "./status.js";
import { buttons, card, field, heading } from "./widgets.js";

/** @import {ModelActivity, Screen, StoredModel} from "./types.js" */
/** @typedef {{since: string, steps: string[], step_seconds: number | null, known_models: string[], models: ModelActivity[]}} Activity */

const SPANS = { hour: "The last hour", day: "The last 24 hours", month: "The last 30 days" };

/** @returns {Screen} */
export function reviewScreen() {
  const status = new Status();
  /** @type {HTMLSelectElement} */
  const model = h("select", { input: () => choose(model.value) });
  const spans = Object.entries(SPANS).map(([value, text]) => new Option(text, value));
  const span = h("select", { input: () => refresh() }, spans);
  const choices = h(
    "div",
    { class: "inline", hidden: true },
    field("Model", model),
    field("Period", span),
  );
  const [charts, correcting, since] = [h("div", { class: "stack" }), h("div"), h("small")];
  const element = h(
    "div",
    { class: "screen medium stack" },
    heading("Review", "See what your models have been deciding, and correct the taught ones."),
    status.element,
    choices,
    charts,
    correcting,
    since,
  );
  /** @type {Corrections | null} */
  let corrections = null;
  let [drawn, latest] = ["", 0];
  /** The model whose review shows. The address has it too, so that a reload keeps it. */
  let chosen = "";

  /** @param {string} name */
  function choose(name) {
    chosen = name || chosen;
    if (chosen && !element.hidden) history.replaceState(null, "", `#review/${chosen}`);
    return refresh();
  }

  /** @type {() => Promise<void>} */
  const refresh = keptFresh(element, status, 5, async () => {
    latest += 1;
    const own = latest;
    const query = new URLSearchParams({ span: span.value, fit: "true" });
    if (chosen) query.set("model", chosen);
    /** @type {[Activity, {models: StoredModel[]}]} */
    const [activity, stored] = await Promise.all([call(`api/activity?${query}`), call("api/tags")]);
    if (own !== latest) return;
    const taught = stored.models.filter((each) => each.details.family === "taught");
    const current = taught.map((each) => each.name).filter((name) => !/[:-]previous$/.test(name));
    const names = [...new Set([...activity.known_models, ...current])];
    setOptions(
      model,
      names.toSorted().map((name) => [name, name]),
    );
    if (!names.includes(chosen) && names[0]) return choose(names[0]);
    model.value = chosen;
    choices.hidden = names.length === 0;
    draw(activity);
    await showCorrections(current.includes(model.value));
  });

  /** @param {Activity} activity */
  function draw({ since: started, steps, step_seconds, models }) {
    const own = models.find((each) => each.model === model.value);
    // Drawing the same again would take away a tooltip or a selection.
    const wanted = JSON.stringify([model.value, own, steps[0], started]);
    if (wanted === drawn) return;
    drawn = wanted;
    const names = steps.map((step) => stepName(step, step_seconds ?? 0));
    fill(
      charts,
      own && sum(own.requests) > 0 ? activityCards(own, names) : nothingYet(model.value),
    );
    since.textContent = `The counts hold no text or photo. They began with the server, on ${moment(started)}.`;
  }

  /** @param {boolean} isTaught */
  async function showCorrections(isTaught) {
    const shown = corrections?.model === model.value ? corrections : new Corrections(model.value);
    corrections = isTaught ? shown : null;
    if (corrections !== shown || !shown.element.isConnected) fill(correcting);
    await corrections?.refresh();
    if (corrections === shown && !shown.element.isConnected) fill(correcting, shown.element);
  }

  return { element, show: choose };
}

/** @param {string} model */
function nothingYet(model) {
  const text =
    "Requests from your programs are counted here, and so is each press of Ask under Try.";
  const link = h("a", { class: "button", href: `#try/${model}` }, "Go to Try");
  return card("No requests in this period", h("p", { class: "quiet" }, text), buttons(link));
}

/**
 * @param {string} timestamp
 * @param {number} seconds The step's length, or 0 where it is a number of requests.
 */
function stepName(timestamp, seconds) {
  /** @type {Intl.DateTimeFormatOptions} */
  const time = { timeStyle: seconds < 60 ? "medium" : "short" };
  const style =
    seconds < 86_400 ? time : /** @type {const} */ ({ dateStyle: "medium", timeZone: "UTC" });
  return new Date(timestamp).toLocaleString([], style);
}
