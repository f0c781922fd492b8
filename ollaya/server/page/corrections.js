// A taught model's review: keeping the states that it was unsure of, and adding corrections to it.

import { call, follow } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { count, percent } from "./format.js";
import { keptStateView } from "./kept_state_view.js";
import { Status } from "./status.js";
import { action, button, buttons, card, confirmed, noteList } from "./widgets.js";

/** @import {Addition, Change, KeptState, Review, Taught} from "./types.js" */

const PAGE_OF_STATES = 10;
const OLD_MODEL =
  "An earlier release taught it, so it must be taught again before it can be added to.";

export class Corrections {
  /** @type {Review} */
  #review = {
    keep: false,
    most_states: 0,
    questions: {},
    can_add: true,
    previous: null,
    states: [],
  };
  #keeping = new Status();
  #adding = new Status();
  #privacy = h("p");
  #hint = h("p", { class: "quiet" });
  #result = h("div", { class: "stack" });
  #list = h("ul", { class: "stack" });
  #turnOn = action("Keep unsure states", this.#keeping, () => this.#keep(true), {
    look: "primary",
  });
  #turnOff = action("Stop keeping", this.#keeping, () => this.#keep(false));
  #clear = action("Clear all", this.#keeping, () => this.#clearAll(), { look: "danger" });
  #add = action("Add to the model", this.#adding, () => this.#teach(), { look: "primary" });
  #back = action("Go back to the previous model", this.#adding, () => this.#goBack());
  #more = button("Show more", () => this.#showMore());
  element = card(
    "What it was unsure of",
    this.#privacy,
    buttons(this.#turnOn, this.#turnOff, this.#clear),
    this.#keeping.element,
    this.#hint,
    this.#list,
    buttons(this.#more),
    h("div", { class: "stack footer" }, buttons(this.#add, this.#back), this.#adding.element),
    this.#result,
  );
  /** @type {(states: KeptState[]) => void} */
  #showStates = keyedList(
    this.#list,
    (kept) => kept.id,
    (kept) => keptStateView(this.model, this.#review.questions, kept, () => this.refresh()),
  );
  /** The ids of the states that show, in order. Later ones never push them aside. */
  #shown = /** @type {string[]} */ ([]);
  #room = PAGE_OF_STATES;

  /** @param {string} model */
  constructor(model) {
    this.model = model;
  }

  async refresh() {
    this.#review = await call("api/review/show", { model: this.model });
    this.#render();
  }

  get #corrected() {
    return this.#review.states.filter(({ labels }) => Object.keys(labels).length > 0);
  }

  #render() {
    const { keep, states, most_states, can_add, previous } = this.#review;
    const [badge, text] = keep
      ? [
          "Keeping states",
          `The latest ${most_states} that it was unsure of are stored on the server, in a folder that only its owner can read.`,
        ]
      : [
          "Not keeping states",
          "Only counts are kept. To correct the model, let it keep the texts or photos that it is unsure of.",
        ];
    fill(this.#privacy, h("span", { class: keep ? "badge warm" : "badge" }, badge), " ", text);
    this.#turnOn.hidden = keep;
    this.#turnOff.hidden = !keep;
    this.#clear.hidden = states.length === 0;
    this.#back.hidden = !previous;
    const corrected = this.#corrected.length;
    // The last result no longer describes a model that lacks some corrections.
    if (corrected > 0 && this.#result.hasChildNodes()) {
      fill(this.#result);
      this.#adding.clear();
    }
    this.#add.hidden = corrected === 0 || !can_add;
    this.#add.textContent = `Add ${count(corrected, "correction")} to the model`;
    const waiting = `${count(states.length, "state")} kept. Pick the right answer for those that you know.`;
    const hint = states.length > 0 ? waiting : "None yet. They show here as the model is asked.";
    this.#hint.textContent = can_add ? (keep && hint) || "" : OLD_MODEL;
    const byId = new Map(states.map((kept) => [kept.id, kept]));
    const ids = new Set([...this.#shown.filter((id) => byId.has(id)), ...byId.keys()]);
    this.#shown = [...ids].slice(0, this.#room);
    this.#showStates(this.#shown.flatMap((id) => byId.get(id) ?? []));
    this.#more.hidden = states.length <= this.#room;
  }

  #showMore() {
    this.#room += PAGE_OF_STATES;
    this.#render();
  }

  /** @param {boolean} keep */
  async #keep(keep) {
    const loss = "The kept states are deleted, with the corrections that are not yet in the model.";
    const wouldLose = !keep && this.#corrected.length > 0;
    if (wouldLose && !(await confirmed("Stop keeping states?", loss, "Stop and delete"))) return;
    await call("api/review/keep", { model: this.model, keep });
    await this.refresh();
    (keep ? this.#turnOff : this.#turnOn).focus();
  }

  async #clearAll() {
    await call("api/review/clear", { model: this.model }, { method: "DELETE" });
    await this.refresh();
    this.#keeping.say("All kept states are deleted.");
    this.#turnOff.focus();
  }

  async #teach() {
    fill(this.#result);
    this.#adding.progress({ status: "starting" });
    // While it compares the two models, the step is called by the model's name.
    /** @param {import("./types.js").Line} line */
    const onLine = (line) => {
      this.#adding.progress(line.status === this.model ? { ...line, status: "testing" } : line);
    };
    /** @type {Taught} */
    const taught = await follow("api/review/teach", { model: this.model }, onLine);
    await this.refresh();
    this.#adding.say(`${this.model} now has your corrections.`);
    const tables = Object.entries(taught.added?.questions ?? {}).map(beforeAndAfter);
    fill(this.#result, tables, noteList(taught.warnings));
    this.#back.focus();
    this.#result.scrollIntoView({ block: "center" });
  }

  async #goBack() {
    const effect = "It replaces today's model. The last corrections that you added come back here.";
    if (!(await confirmed(`Go back to ${this.#review.previous}?`, effect, "Go back"))) return;
    await call("api/copy", { source: this.#review.previous, destination: this.model });
    fill(this.#result);
    await this.refresh();
    this.#adding.say(`${this.model} is the previous model again.`);
  }
}

/** @param {[string, Addition]} addition */
function beforeAndAfter([id, { earlier_rows, new_rows, corrected, still_wrong }]) {
  /** @type {(title: string, before: string, after: string) => HTMLElement} */
  const row = (title, before, after) => {
    return h("tr", {}, h("th", { scope: "row" }, title), h("td", {}, before), h("td", {}, after));
  };
  /** @type {(change: Change, noun: string) => HTMLElement | null} */
  const heldOut = (change, noun) => {
    if (!change) return null;
    const title = `Right on ${count(change.rows, noun)}, each tested as if it were new`;
    return row(title, percent(change.before), percent(change.after));
  };
  const titles = [id, "Before", "After"].map((title) => h("th", { scope: "col" }, title));
  const rows = [
    row("Corrected states that it gets wrong", String(corrected), String(still_wrong.length)),
    heldOut(earlier_rows, "earlier row"),
    heldOut(new_rows, "new state"),
  ];
  return h(
    "table",
    { class: "changes" },
    h("thead", {}, h("tr", {}, titles)),
    h("tbody", {}, rows),
  );
}
