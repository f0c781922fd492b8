// What a typed answer means: one that exists, one that is nearly spelt so, or a new one.

import { h } from "./dom.js";
import { asked, field, newId } from "./widgets.js";

/** @import {Choice} from "./options.js" */

const SHORTEST_NEAR = 4;
const SHORTEST_TWO_APART = 8;

/** @param {string} text */
export function loosely(text) {
  return text.toLowerCase().replace(/[\s_-]/g, "");
}

/**
 * Returns whether two names differ by no more than a slip of the finger.
 * @param {string} typed
 * @param {string} name
 */
export function isNear(typed, name) {
  const [one, other] = [loosely(typed), loosely(name)];
  if (one.length < SHORTEST_NEAR) return false;
  let edits = [...Array(other.length + 1).keys()];
  for (const [row, letter] of one.split("").entries()) {
    const next = [row + 1];
    for (const [at, theirs] of other.split("").entries()) {
      const [replaced = 0, added = 0, dropped = 0] = [edits[at], edits[at + 1], next[at]];
      next.push(Math.min(replaced + Number(letter !== theirs), added + 1, dropped + 1));
    }
    edits = next;
  }
  return (edits.at(-1) ?? 0) <= (one.length < SHORTEST_TWO_APART ? 1 : 2);
}

/**
 * Resolves to the key of the answer that was meant, to a new answer, or to "" if the user cancels.
 * @param {string} typed
 * @param {Choice[]} options
 */
export async function answerFor(typed, options) {
  const name = typed.trim();
  const same = options.find(({ text }) => loosely(text) === loosely(name));
  const near = options.find(({ text }) => isNear(name, text));
  if (same || !near) return same?.key ?? name;
  const [add, use] = [`Add “${name}”`, `Use “${near.text}”`];
  const text = h("p", {}, `There is no answer “${name}” yet.`);
  const chosen = await asked(`Did you mean “${near.text}”?`, [text], {
    [add]: "",
    [use]: "primary",
  });
  return chosen && (chosen === use ? near.key : name);
}

/**
 * Returns a text field that suggests the answers, and a function that says which there are.
 * @param {string} label
 */
export function answerField(label) {
  const names = h("datalist", { id: newId() });
  const input = h("input", { list: names.id, autocapitalize: "off", autocomplete: "off" });
  const element = field(label, input);
  element.append(names);
  /** @param {Choice[]} options */
  const suggest = (options) => {
    const texts = options.map(({ text }) => text);
    // Replacing them would close a list that is open.
    if (texts.join() === [...names.options].map(({ value }) => value).join()) return;
    names.replaceChildren(...texts.map((text) => new Option(text)));
  };
  return { input, element, suggest };
}
