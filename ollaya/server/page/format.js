// Numbers, times and the API's values in words.

/** @import {Content} from "./types.js" */

/** @param {number} share */
export function percent(share) {
  // Rounding must not make a model look certain.
  if (share > 0.99 && share < 1) return ">99%";
  if (share > 0 && share < 0.01) return "<1%";
  return `${Math.round(share * 100)}%`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(1)} GB`;
  return bytes >= 1e6 ? `${Math.round(bytes / 1e6)} MB` : `${Math.ceil(bytes / 1e3)} KB`;
}

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const ms = nanoseconds / 1e6;
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/** @param {string} timestamp */
export function moment(timestamp) {
  return new Date(timestamp).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/** @param {Content | null | undefined} content */
export function asText(content) {
  if (content === null || content === undefined) return "";
  return typeof content === "string" ? content : JSON.stringify(content);
}

/**
 * Returns a state for reading, with a line for each of an object's fields.
 * @param {Content} state
 */
export function asLines(state) {
  if (typeof state === "string" || Array.isArray(state)) return asText(state);
  return Object.entries(state)
    .map(([key, value]) => `${key}: ${asText(value)}`)
    .join("\n");
}

/**
 * Returns one of the server's messages as a sentence. One that starts with a name keeps its case.
 * @param {string} message
 */
export function sentence(message) {
  const startsPlainly = /^(a|an|the|this|that|there|no|it|its|line|cannot|about|skipped|working) /;
  const start = startsPlainly.test(message) ? message.charAt(0).toUpperCase() : message.charAt(0);
  return `${start}${message.slice(1)}${/[.!?]$/.test(message) ? "" : "."}`;
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
