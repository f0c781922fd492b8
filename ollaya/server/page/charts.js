// Small charts. Each stretches to its box, so its words are HTML around it.

import { h, svg } from "./dom.js";
import { count, sum } from "./format.js";

/** @import {Point} from "./types.js" */

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} colour A class of the style sheet.
 * @property {number[]} values One for each step.
 */

const GAP = 0.2;

/**
 * Returns a column for each step, in which the series are stacked.
 * @param {string} title
 * @param {Series[]} series
 * @param {string[]} steps Their names.
 * @param {(value: number) => string} inWords
 * @param {number} [top] The value at the chart's top, by default the largest.
 */
export function columnChart(title, series, steps, inWords, top) {
  const totals = steps.map((_, step) => sum(series.map(({ values }) => values[step] ?? 0)));
  const most = top ?? Math.max(...totals);
  const columns = steps.flatMap((time, step) => {
    let below = 0;
    return series.flatMap(({ name, colour, values }) => {
      const value = values[step];
      if (!value) return [];
      const height = (100 * value) / most;
      below += height;
      const box = { x: step + GAP / 2, width: 1 - GAP, y: 100 - below, height, class: colour };
      return svg("rect", box, svg("title", {}, `${time}, ${name}: ${inWords(value)}`));
    });
  });
  const scale = most > 0 ? `up to ${inWords(most)}` : "";
  return framed(title, scale, steps.length, columns, [steps[0] ?? "", steps.at(-1) ?? ""]);
}

/**
 * Returns the accuracy over the number of labels, with its interval as a band.
 * @param {Point[]} history
 */
export function growthChart(history) {
  const counts = history.map((point) => point.labels);
  const [first, last] = [Math.min(...counts), Math.max(...counts)];
  /** @type {(point: Point, share: number) => string} */
  const at = (point, share) =>
    `${(100 * (point.labels - first)) / (last - first)},${100 - 100 * share}`;
  const upper = history.map((point) => at(point, point.interval[1]));
  const lower = history.map((point) => at(point, point.interval[0]));
  const line = history.map((point) => at(point, point.accuracy));
  const marks = [
    svg("polygon", { class: "band", points: [...upper, ...lower.reverse()].join(" ") }),
    svg("polyline", { class: "line", points: line.join(" ") }),
  ];
  const ends = [count(first, "label"), count(last, "label")];
  return framed("Accuracy so far", "0 to 100%", 100, marks, ends);
}

/**
 * @param {string} title
 * @param {string} scale
 * @param {number} width
 * @param {Element[]} marks
 * @param {string[]} ends The words under its left and right ends.
 */
function framed(title, scale, width, marks, ends) {
  const box = { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none" };
  return h(
    "figure",
    { class: "chart" },
    h("figcaption", { class: "spread" }, h("span", {}, title), h("small", {}, scale)),
    svg("svg", { ...box, role: "img", "aria-label": `Chart: ${title}` }, marks),
    h("div", { class: "spread" }, ...ends.map((text) => h("small", {}, text))),
  );
}
