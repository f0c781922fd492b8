// The Review screen: what a model has been deciding, and for a taught one, correcting it.

import { activityCards } from "./activity_view.js";
import { call } from "./api.js";
import { Corrections } from "./corrections.js";
import { fill, h, setOptions } from "./dom.js";
import { moment, sum } from "./format.js";
import { keptFresh, Status } from "./status.js";
import { buttons, card, field, heading } from "./widgets.js";

/** @import {ModelActivity, Screen, StoredModel} from "./types.js" */
/** @typedef {{since: string, steps: string[], models: ModelActivity[]}} Activity */

const SPANS = { hour: "The last hour", day: "The last 24 hours", month: "The last 30 days" };

/** @returns {Screen} */
export function reviewScreen() {
  const status = new Status();
  const model = h("select", { input: () => refresh() });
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

  const refresh = keptFresh(element, status, 5, async () => {
    latest += 1;
    const own = latest;
    /** @type {[Activity, {models: StoredModel[]}]} */
    const [activity, stored] = await Promise.all([
      call(`api/activity?span=${span.value}`),
      call("api/tags"),
    ]);
    if (own !== latest) return;
    const taught = stored.models.filter((each) => each.details.family === "taught");
    const current = taught.map((each) => each.name).filter((name) => !/[:-]previous$/.test(name));
    const names = [...new Set([...activity.models.map((each) => each.model), ...current])];
    const wasChosen = names.includes(model.value);
    setOptions(
      model,
      names.toSorted().map((name) => [name, name]),
    );
    if (!wasChosen) model.value = names[0] ?? "";
    choices.hidden = names.length === 0;
    draw(activity);
    await showCorrections(current.includes(model.value));
  });

  /** @param {Activity} activity */
  function draw({ since: started, steps, models }) {
    const own = models.find((each) => each.model === model.value);
    // Drawing the same again would take away a tooltip or a selection.
    const wanted = JSON.stringify([model.value, own, steps[0], started]);
    if (wanted === drawn) return;
    drawn = wanted;
    const names = steps.map((step) => stepName(step, span.value));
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

  return { element, show: refresh };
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
 * @param {string} span
 */
function stepName(timestamp, span) {
  /** @type {Intl.DateTimeFormatOptions} */
  const style =
    span === "month" ? { dateStyle: "medium", timeZone: "UTC" } : { timeStyle: "short" };
  return new Date(timestamp).toLocaleString([], style);
}
