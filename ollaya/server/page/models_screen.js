// The Models screen: what is stored and loaded, and what can be downloaded.

import { call, refreshServer, server } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { downloadButton, downloads } from "./downloads.js";
import { size, sum } from "./format.js";
import { forgetKey, storedKey } from "./key.js";
import { keptFresh, Status } from "./status.js";
import { action, button, buttons, card, confirmed, field, figure, heading } from "./widgets.js";

/** @import {LibraryModel, Screen, StoredModel} from "./types.js" */
/** @typedef {StoredModel & {memory: number | undefined}} Stored */

export const STARTER = "duo:en";

/** @returns {Screen} */
export function modelsScreen() {
  const status = new Status();
  const figures = h("div", { class: "figures" });
  const empty = h("p", { class: "quiet" }, `None yet. Start with ${STARTER}, from the library.`);
  const [storedList, libraryList] = [h("ul", { class: "rows" }), h("ul", { class: "rows" })];
  const noMatch = h("p", { class: "quiet", hidden: true }, "No model in the library matches.");
  const search = h("input", { type: "search", input: filterLibrary });
  const about = h("p", { class: "quiet" }, "This browser has the server's key.");
  const key = card("Key", about, buttons(button("Forget the key", forgetKey)));
  const element = h(
    "div",
    { class: "screen narrow stack" },
    heading("Models", "A model is loaded when it is asked, and leaves memory when it is idle."),
    status.element,
    card("On this server", figures, empty, storedList),
    key,
    card("Library", field("Find a model", search), libraryList, noMatch),
  );
  /** @type {LibraryModel[]} */
  let library = [];
  let storedNames = new Set();

  const refresh = keptFresh(element, status, 3, async () => {
    const [stored, loaded] = await Promise.all([call("api/tags"), call("api/ps"), refreshServer()]);
    if (library.length === 0) library = (await call("api/library")).models;
    show(stored.models, loaded.models);
  });
  const showStored = keyedList(
    storedList,
    (/** @type {Stored} */ model) => model.name,
    (model) => storedRow(model, refresh),
  );
  const showLibrary = keyedList(
    libraryList,
    (/** @type {LibraryModel} */ model) => model.name,
    (model) => libraryRow(model, (name) => storedNames.has(name)),
  );
  downloads.addEventListener("change", refresh);

  /**
   * @param {StoredModel[]} stored
   * @param {StoredModel[]} loaded
   */
  function show(stored, loaded) {
    const memory = new Map(loaded.map((model) => [model.name, model.size]));
    key.hidden = !storedKey();
    storedNames = new Set(stored.map((model) => model.name.replace(/:latest$/, "")));
    const inUse = loaded.length > 0 ? size(sum([...memory.values()])) : "0 MB";
    fill(
      figures,
      figure(inUse, "in memory"),
      figure(size(server.available_memory), "of memory free"),
    );
    empty.hidden = stored.length > 0;
    showStored(stored.map((model) => ({ ...model, memory: memory.get(model.name) })));
    filterLibrary();
  }

  function filterLibrary() {
    const wanted = search.value.trim().toLowerCase();
    const found = library.filter((e) =>
      `${e.name} ${e.description}`.toLowerCase().includes(wanted),
    );
    showLibrary(found.toSorted((a, b) => +(b.name === STARTER) - +(a.name === STARTER)));
    noMatch.hidden = !wanted || found.length > 0;
  }

  return { element, show: refresh };
}

/**
 * @param {Stored} model
 * @param {() => Promise<void>} refresh
 */
function storedRow({ name, details }, refresh) {
  const status = new Status();
  const isTaught = details.family === "taught";
  const [facts, badge] = [h("small"), h("span", { class: "badge" })];

  async function unload() {
    await call("api/decide", { model: name, keep_alive: 0 });
    await refresh();
  }

  async function remove() {
    const consequence = isTaught
      ? "Its previous version, its rows and its corrections go too. Projects stay."
      : "Programs that ask for it will get an error until it is downloaded or made again.";
    if (!(await confirmed(`Remove ${name}?`, consequence, "Remove"))) return;
    await call("api/delete", { model: name }, { method: "DELETE" });
    await refresh();
  }

  const unloading = action("Unload", status, unload, { writes: false, about: name });
  const element = h(
    "li",
    {},
    h("div", {}, h("strong", {}, name), " ", badge, facts),
    buttons(
      unloading,
      h("a", { class: "button", href: `#try/${name}`, "aria-label": `Try ${name}` }, "Try"),
      action("Remove", status, remove, { look: "danger", about: name }),
    ),
    status.element,
  );

  /** @param {Stored} model */
  function update(model) {
    const { remote } = model;
    const sends = remote && `Sends states to ${remote.model} at ${remote.url ?? "another server"}`;
    const known = [isTaught && "Taught", sends, `${size(model.size)} on disk`];
    facts.textContent = known.filter(Boolean).join(" · ");
    badge.textContent = model.memory ? `Loaded · ${size(model.memory)}` : "";
    unloading.hidden = badge.hidden = !model.memory;
  }
  return { element, update };
}

/**
 * @param {LibraryModel} model
 * @param {(name: string) => boolean} isStored
 */
function libraryRow({ name, int8, ...model }, isStored) {
  const status = new Status();
  const look = name === STARTER ? "primary" : undefined;
  const whole = downloadButton(name, status, "Download", { look, about: name });
  const small = int8 ? downloadButton(int8, status, "As int8") : null;
  small?.setAttribute("aria-label", `As int8: download ${int8}`);
  small?.setAttribute("title", "The same download, in less memory and time, and nearly as right");
  const present = h("span", { class: "quiet" }, "Downloaded");
  const about = h("small", {}, `${size(model.size)} · ${model.description}`);
  const title = h("div", {}, h("strong", {}, name), about);

  function update() {
    whole.hidden = isStored(name);
    present.hidden = !isStored(name);
    if (small && int8) small.hidden = isStored(int8);
  }
  return { element: h("li", {}, title, buttons(small, whole, present), status.element), update };
}
