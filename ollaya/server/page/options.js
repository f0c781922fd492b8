// A question's options, and an answer's probabilities, in one form for all three types.

import { asText } from "./format.js";

/** @import {Answer, Question} from "./types.js" */

/**
 * @typedef {object} Choice
 * @property {string} key What the API calls it.
 * @property {string} text What a person calls it.
 * @property {string} [detail]
 */

const NOUL = [
  { key: "true", text: "yes" },
  { key: "false", text: "no" },
];

/**
 * @param {Question} question
 * @returns {Choice[]}
 */
export function optionsOf({ type, criteria = [] }) {
  if (type === "noul") return NOUL;
  if (!Array.isArray(criteria)) {
    return Object.entries(criteria).map(([key, text]) => ({
      key,
      text: key,
      detail: asText(text),
    }));
  }
  return criteria.map((each, level) => {
    return { key: type === "score" ? String(level) : asText(each), text: asText(each) };
  });
}

/**
 * Returns a question's options under the keys that a project's or a model's routes have for them.
 * @param {import("./types.js").Standing} standing
 * @param {string} id
 * @returns {(Choice & {rows: number})[]}
 */
export function choicesIn({ questions, labels, counts }, id) {
  const question = questions[id];
  if (!question) return [];
  const described = optionsOf(question);
  // An object's keys that are numbers lose their order, so the server's list leads.
  return (labels[id] ?? []).map((key, at) => {
    const own = question.type === "score" ? described[at] : described.find((e) => e.key === key);
    return { text: key, ...own, key, rows: counts[id]?.[at] ?? 0 };
  });
}

/**
 * Returns yes and no, a score's levels in order, or a choice's labels from the likeliest.
 * @param {Answer} answer
 * @returns {(Choice & {share: number})[]}
 */
export function sharesOf({ type, noul = 0, probabilities = {}, legend = {} }) {
  if (type === "noul") {
    return NOUL.map((each) => ({ ...each, share: each.key === "true" ? noul : 1 - noul }));
  }
  const shares = Object.entries(probabilities).map(([key, share]) => {
    return { key, text: type === "score" ? asText(legend[key]) : key, share };
  });
  return type === "score" ? shares : shares.sort((a, b) => b.share - a.share);
}

/**
 * Returns the option that an answer stands for, by the server's rule: a noul of one half is no.
 * @param {Answer} answer
 */
export function winnerOf(answer) {
  const shares = answer.type === "noul" ? sharesOf(answer).reverse() : sharesOf(answer);
  const named = shares.find(({ key }) => key === answer.choice);
  return named ?? shares.reduce((best, each) => (each.share > best.share ? each : best));
}

/**
 * Returns a question's words, or else its id.
 * @param {string} id
 * @param {Question | undefined} question
 */
export function wordsOf(id, question) {
  return asText(question?.instructions) || id;
}
