// Makes elements. Text only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * Returns an HTML element. A function among the attributes listens to the event of that name.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return completed(document.createElement(tag), attributes, children);
}

/**
 * Returns an SVG element.
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return completed(element, attributes, children);
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function completed(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (typeof value === "boolean") element.toggleAttribute(name, value);
    else if (value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children, leaving out the empty ones.
 * @param {Element} element
 * @param {...(Child | Child[])} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().flatMap((child) => (child ? [child] : [])));
}

/**
 * Gives a select these values, and keeps its choice if that is still among them.
 * @param {HTMLSelectElement} select
 * @param {[value: string, text: string][]} options
 */
export function setOptions(select, options) {
  const chosen = select.value;
  const present = [...select.options].map((option) => [option.value, option.text]);
  // Replacing them would close a list that is open.
  if (JSON.stringify(present) === JSON.stringify(options)) return;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === chosen)) select.value = chosen;
}

/**
 * Returns a function that shows a list. An item's element lasts, so focus and progress do too.
 * @template Item
 * @param {HTMLElement} list
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => {element: HTMLElement, update?: (item: Item) => void}} make
 * @returns {(items: Item[]) => void}
 */
export function keyedList(list, keyOf, make) {
  /** @type {Map<string, ReturnType<typeof make>>} */
  const made = new Map();
  return (items) => {
    const wanted = new Set(items.map(keyOf));
    for (const [key, { element }] of made) {
      if (wanted.has(key)) continue;
      element.remove();
      made.delete(key);
    }
    items.forEach((item, index) => {
      const entry = made.get(keyOf(item)) ?? make(item);
      made.set(keyOf(item), entry);
      entry.update?.(item);
      const present = list.children[index] ?? null;
      if (present !== entry.element) list.insertBefore(entry.element, present);
    });
  };
}

/** @param {HTMLElement} element */
export function isShown(element) {
  return element.isConnected && !element.closest("[hidden]") && !document.hidden;
}
