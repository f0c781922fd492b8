// One model's activity: requests, latency, and each question's mix of answers over time.

import { columnChart } from "./charts.js";
import { h } from "./dom.js";
import { count, duration, percent, sum } from "./format.js";
import { card, figure } from "./widgets.js";

/** @import {Series} from "./charts.js" */
/** @import {ModelActivity, QuestionActivity} from "./types.js" */

const COLOURS = 6;
const NOUL_WORDS = new Map(Object.entries({ true: "yes", false: "no" }));
// A shift is pointed out once it is this large, and too large to be chance.
const [LEAST_SHIFT, STANDARD_ERRORS, FEWEST_ANSWERS] = [0.1, 3, 20];

/**
 * @param {ModelActivity} activity
 * @param {string[]} steps Their names.
 */
export function activityCards(activity, steps) {
  const { requests, errors, median_duration: median, p95_duration: slow } = activity;
  const answered = requests.map((all, step) => all - (errors[step] ?? 0));
  const counts = [
    { name: "answered", colour: "colour-0", values: answered },
    { name: "failed", colour: "colour-bad", values: errors },
  ];
  const medians = activity.median_durations.map((value) => value ?? 0);
  const latency = [{ name: "median", colour: "colour-1", values: medians }];
  const overview = card(
    "Requests",
    h(
      "div",
      { class: "figures" },
      figure(sum(requests).toLocaleString("en"), sum(requests) === 1 ? "request" : "requests"),
      figure(sum(errors).toLocaleString("en"), "failed"),
      median !== null && figure(duration(median), "typical"),
      slow !== null && figure(duration(slow), "at most, in 95 of 100"),
    ),
    h(
      "div",
      { class: "pair" },
      columnChart("Requests", counts, steps, (value) => value.toLocaleString("en")),
      columnChart("Typical time", latency, steps, duration),
    ),
  );
  return [overview, ...activity.questions.map((question) => questionCard(question, steps))];
}

/**
 * @param {QuestionActivity} question
 * @param {string[]} steps
 */
function questionCard(question, steps) {
  const answers = seriesOf(question);
  const abstained = { name: "abstained", colour: "colour-bad", values: question.abstained };
  const given = totalsOf(answers, steps.length);
  const asked = totalsOf([...answers, abstained], steps.length);
  if (sum(asked) === 0) return null;
  const legend = answers.map(({ name, colour, values }) => {
    const share = h("strong", {}, percent(sum(values) / sum(given)));
    return h("li", {}, h("span", { class: `swatch ${colour}` }), h("bdi", {}, name), " ", share);
  });
  const mix = answers.map((series) => asShares(series, given));
  const shifts = [...answers.map((series) => shiftOf(series, given)), shiftOf(abstained, asked)];
  const abstentions = percent(sum(abstained.values) / sum(asked));
  return card(
    `Question: ${question.id}`,
    h("p", { class: "quiet" }, `Asked ${count(sum(asked), "time")}; abstained on ${abstentions}.`),
    shifts.map((text) => text && h("p", { class: "remark" }, text)),
    h(
      "div",
      { class: "pair" },
      mix.length > 0 && columnChart("Mix of the answers given", mix, steps, percent, 1),
      columnChart("Share of abstentions", [asShares(abstained, asked)], steps, percent, 1),
    ),
    h("ul", { class: "legend" }, legend),
  );
}

/**
 * Returns the commonest answers, and then all the others as one.
 * @param {QuestionActivity} question
 * @returns {Series[]}
 */
function seriesOf({ type, answers, unlisted }) {
  const all = Object.entries(answers).map(([key, values]) => {
    return { name: (type === "noul" && NOUL_WORDS.get(key)) || key, values };
  });
  all.sort((a, b) => sum(b.values) - sum(a.values));
  // By name, so that an answer keeps its colour when it overtakes another.
  const listed = all.slice(0, COLOURS).sort((a, b) => a.name.localeCompare(b.name));
  const others = totalsOf([...all.slice(COLOURS), { values: unlisted }], unlisted.length);
  const series = listed.map((each, index) => ({ ...each, colour: `colour-${index}` }));
  if (sum(others) > 0) series.push({ name: "all others", colour: "colour-rest", values: others });
  return series;
}

/**
 * @param {{values: number[]}[]} series
 * @param {number} steps
 */
function totalsOf(series, steps) {
  return Array.from({ length: steps }, (_, step) =>
    sum(series.map((each) => each.values[step] ?? 0)),
  );
}

/**
 * @param {Series} series
 * @param {number[]} totals
 */
function asShares(series, totals) {
  return { ...series, values: series.values.map((value, step) => value / (totals[step] || 1)) };
}

/**
 * Returns a sentence if the series' share differs between the earlier and the later requests.
 * @param {Series} series
 * @param {number[]} totals
 */
function shiftOf({ name, values }, totals) {
  const imbalances = totals.map((_, step) =>
    Math.abs(sum(totals.slice(0, step)) - sum(totals) / 2),
  );
  const middle = imbalances.indexOf(Math.min(...imbalances));
  const [earlier, later] = [sum(totals.slice(0, middle)), sum(totals.slice(middle))];
  if (Math.min(earlier, later) < FEWEST_ANSWERS) return "";
  const [before, after] = [
    sum(values.slice(0, middle)) / earlier,
    sum(values.slice(middle)) / later,
  ];
  const overall = sum(values) / sum(totals);
  const error = Math.sqrt(overall * (1 - overall) * (1 / earlier + 1 / later));
  if (Math.abs(after - before) < Math.max(LEAST_SHIFT, STANDARD_ERRORS * error)) return "";
  return `“${name}” ${after > before ? "rose" : "fell"} from ${percent(before)} to ${percent(after)}.`;
}
