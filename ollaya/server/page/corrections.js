// A taught model's review: keeping the states that it was unsure of, and adding corrections to it.

import { call, follow } from "./api.js";
import { fill, h, keyedList } from "./dom.js";
import { count, percent } from "./format.js";
import { keptStateView, photoOf, removeRow } from "./kept_state_view.js";
import { wordsOf } from "./options.js";
import { RowList } from "./row_list.js";
import { StateGroups } from "./state_groups.js";
import { Status } from "./status.js";
import { action, asked, button, buttons, card, checkbox, confirmed, noteList } from "./widgets.js";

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
    waiting: 0,
    corrections: 0,
    project: null,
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
  #rows = new RowList({
    page: (query) => call("api/review/rows", { model: this.model, ...query }),
    label: async ({ id }, question, label, isNew) => {
      const labels = { [question]: label };
      await call("api/review/correct", { model: this.model, id, labels, new: isNew });
      await this.#fetch();
    },
    remove: async (row) => {
      const isRemoved = await removeRow(this.model, row);
      await this.#fetch();
      return isRemoved;
    },
    photo: ({ id }) => photoOf(this.model, id),
  });
  #groups;
  #latest = 0;
  #isAdding = false;
  /** @type {(states: KeptState[]) => void} */
  #showStates = keyedList(
    this.#list,
    (kept) => kept.id,
    (kept) =>
      keptStateView(
        this.model,
        () => this.#review.questions,
        kept,
        () => this.#changed(),
      ),
  );
  /** The ids of the states that show, in order. Later ones never push them aside. */
  #shown = /** @type {string[]} */ ([]);
  #room = PAGE_OF_STATES;

  /** @param {string} model */
  constructor(model) {
    this.model = model;
    this.#groups = new StateGroups(model, async (isToBeAdded) => {
      await this.#changed();
      if (isToBeAdded) this.#add.click();
    });
    const unsure = card(
      "What it was unsure of",
      this.#privacy,
      buttons(this.#turnOn, this.#turnOff, this.#clear),
      this.#keeping.element,
      this.#groups.element,
      this.#hint,
      this.#list,
      buttons(this.#more),
    );
    const controls = buttons(this.#add, this.#back);
    const footer = h("div", { class: "card stack footer" }, controls, this.#adding.element);
    this.element = h("div", { class: "stack" }, unsure, this.#result, this.#rows.element, footer);
  }

  async refresh() {
    await Promise.all([this.#fetch(), this.#rows.reloadIfUntouched()]);
  }

  async #fetch() {
    this.#latest += 1;
    const own = this.#latest;
    const review = await call("api/review/show", { model: this.model, hold: this.#shown });
    if (own !== this.#latest) return;
    const shown = this.#shown.join();
    this.#review = review;
    this.#render();
    this.#groups.follow(review);
    // The server must learn at once which states not to let expire.
    if (this.#shown.join() !== shown) await this.#fetch();
  }

  async #changed() {
    await Promise.all([this.#fetch(), this.#rows.reload()]);
  }

  #render() {
    const { keep, states, most_states, can_add, previous, waiting } = this.#review;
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
    this.#clear.hidden = states.length === 0 && this.#review.corrections === 0;
    this.#back.hidden = !previous;
    // The last result no longer describes a model that lacks some corrections.
    if (waiting > 0 && this.#result.hasChildNodes()) {
      fill(this.#result);
      this.#adding.clearResult();
    }
    this.#add.hidden = waiting === 0 || !can_add;
    // While a model is being stored, it counts as having learnt nothing.
    if (!this.#isAdding) this.#add.textContent = `Add ${count(waiting, "correction")} to the model`;
    const open = `${count(states.length, "state")} kept. Pick the right answer for those that you know.`;
    const hint = states.length > 0 ? open : "None yet. They show here as the model is asked.";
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

  /**
   * Asks before kept states are deleted. Resolves to whether the corrections go too, or to null.
   * @param {string} question
   * @param {string} verb
   */
  async #askToDelete(question, verb) {
    await this.#fetch();
    const { states, corrections } = this.#review;
    const open = states.filter(({ labels }) => Object.keys(labels).length === 0).length;
    if (open === 0 && corrections === 0) return false;
    const too = checkbox(`Also delete the ${count(corrections, "correction")}`);
    const stay = corrections > 0 ? " Your corrections stay, unless you tick this." : "";
    const loss = h("p", {}, `This deletes ${count(open, "state")} without a label.${stay}`);
    const content = [loss, corrections > 0 && too.element];
    return (await asked(question, content, { [verb]: "danger solid" })) ? too.box.checked : null;
  }

  /** @param {boolean} keep */
  async #keep(keep) {
    const corrections =
      !keep && (await this.#askToDelete("Stop keeping states?", "Stop and delete"));
    if (corrections === null) return;
    await call("api/review/keep", { model: this.model, keep, corrections });
    await this.#changed();
    (keep ? this.#turnOff : this.#turnOn).focus();
  }

  async #clearAll() {
    const corrections = await this.#askToDelete("Clear the kept states?", "Delete");
    if (corrections === null) return;
    await call("api/review/clear", { model: this.model, corrections }, { method: "DELETE" });
    await this.#changed();
    const but = this.#review.corrections > 0 ? ", but for your corrections" : "";
    this.#keeping.say(`All kept states are deleted${but}.`);
    this.#turnOff.focus();
  }

  async #teach() {
    fill(this.#result);
    this.#adding.progress({ status: "starting" });
    this.#isAdding = true;
    const adding = follow("api/review/teach", { model: this.model }, this.#adding.progress);
    /** @type {Taught} */
    const taught = await adding.finally(() => {
      this.#isAdding = false;
    });
    await this.#changed();
    this.#adding.say(`${this.model} now has your corrections.`);
    const tables = Object.entries(taught.added?.questions ?? {}).map(([id, addition]) =>
      beforeAndAfter(wordsOf(id, this.#review.questions[id]), addition),
    );
    const notes = noteList(taught.warnings);
    fill(this.#result, (tables.length > 0 || notes) && card("What that changed", tables, notes));
    this.#back.focus();
    this.#result.scrollIntoView({ block: "center" });
  }

  async #goBack() {
    const effect =
      "It changes places with today's model, so doing this again undoes it. No label is deleted: those that it lacks can be added again.";
    if (!(await confirmed(`Go back to ${this.#review.previous}?`, effect, "Go back"))) return;
    await call("api/copy", { source: this.#review.previous, destination: this.model });
    fill(this.#result);
    await this.#changed();
    this.#adding.say(`${this.model} has changed places with the previous model.`);
  }
}

/**
 * @param {string} question
 * @param {Addition} addition
 */
function beforeAndAfter(question, { earlier_rows, new_rows, corrected, still_wrong }) {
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
  const titles = [question, "Before", "After"].map((title) => h("th", { scope: "col" }, title));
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
