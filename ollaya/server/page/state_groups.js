// Kept states that are like each other, which can be given one answer together.

import { answerField, answerFor } from "./answer_names.js";
import { call } from "./api.js";
import { fill, h, setOptions } from "./dom.js";
import { asLines, count } from "./format.js";
import { photoOf } from "./kept_state_view.js";
import { optionsOf, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { action, buttons, checkbox, field } from "./widgets.js";

/** @import {Group, KeptState, Review} from "./types.js" */

const MOST_GROUPS = 3;
const FEWEST_STATES = 3;
const OPEN_STATES = 5;
// Grouping loads the model's encoder, so arriving states do not each start it.
const PAUSE_MS = 10_000;

export class StateGroups {
  #status = new Status();
  #list = h("div", { class: "stack" });
  element = h("div", { class: "stack" }, this.#list, this.#status.element);
  /** The ids of the states that were last grouped, and when. */
  #grouped = { ids: /** @type {string[]} */ ([]), at: -Infinity };
  /** Whether the user has begun on a group, which must then stay as it is. */
  #isInUse = false;
  #model;
  #onLabelled;

  /**
   * @param {string} model
   * @param {(isToBeAdded: boolean) => Promise<void>} onLabelled
   */
  constructor(model, onLabelled) {
    this.#model = model;
    this.#onLabelled = onLabelled;
    this.#list.addEventListener("input", () => {
      this.#isInUse = true;
    });
  }

  /** @param {Review} review */
  async follow(review) {
    const open = review.states.filter(({ labels }) => Object.keys(labels).length === 0);
    const ids = open.map(({ id }) => id);
    if (ids.length < FEWEST_STATES) return fill(this.#list);
    const isFresh = performance.now() - this.#grouped.at < PAUSE_MS;
    if (this.#isInUse || isFresh || ids.join() === this.#grouped.ids.join()) return;
    this.#grouped = { ids, at: performance.now() };
    this.#status.clear();
    await this.#status.during(async () => {
      /** @type {Group[]} */
      const groups = (await call("api/review/groups", { model: this.#model })).groups;
      if (this.#isInUse) return;
      const views = groups.slice(0, MOST_GROUPS).map((group, place) => {
        const states = group.ids.flatMap((id) => open.find((each) => each.id === id) ?? []);
        const isNewSubject = place === 0 && group.declined >= FEWEST_STATES;
        return states.length > 0 && this.#groupView(states, review, isNewSubject && group.declined);
      });
      fill(this.#list, views);
    });
  }

  /**
   * @param {KeptState[]} states
   * @param {Review} review
   * @param {number | false} declined How many of them, if this is the group to point at.
   */
  #groupView(states, { questions, can_add }, declined) {
    const status = new Status();
    const ticked = new Set(states.map(({ id }) => id));
    const members = states.map(({ id, state, has_photo }) => {
      const { box, element } = checkbox(asLines(state), (isChecked) => {
        if (isChecked) ticked.add(id);
        else ticked.delete(id);
      });
      box.checked = true;
      if (has_photo) element.append(photoOf(this.#model, id));
      return element;
    });
    const name = answerField("Their answer, or a new one");
    const entries = Object.entries(questions);
    /** @type {HTMLSelectElement} */
    const which = h("select", { input: () => name.suggest(options()) });
    setOptions(
      which,
      entries.map(([id, question]) => [id, wordsOf(id, question)]),
    );
    which.value = (entries.find(([, { type }]) => type === "choice") ?? entries[0])?.[0] ?? "";
    const options = () => optionsOf(questions[which.value] ?? { type: "noul" });
    name.suggest(options());

    /** @param {boolean} isToBeAdded */
    const label = async (isToBeAdded) => {
      if (!name.input.value.trim()) throw new Error("Type the answer that they should get.");
      if (ticked.size === 0) throw new Error("Tick the states that should get it.");
      const answer = await answerFor(name.input.value, options());
      if (!answer) return;
      if (questions[which.value]?.type !== "choice" && !options().some((e) => e.key === answer)) {
        throw new Error(
          `The answers are: ${options()
            .map(({ text }) => text)
            .join(", ")}.`,
        );
      }
      const body = { model: this.#model, ids: [...ticked], labels: { [which.value]: answer } };
      await call("api/review/correct", body);
      element.remove();
      this.#isInUse = false;
      await this.#onLabelled(isToBeAdded);
    };
    const rest = members.slice(OPEN_STATES);
    const pointer = `It declined ${declined} states that are like each other. They may be a new subject.`;
    const element = h(
      "section",
      { class: "group stack tight" },
      h("h3", {}, `${count(states.length, "state")} alike`),
      declined !== false && h("p", { class: "remark" }, pointer),
      members.slice(0, OPEN_STATES),
      rest.length > 0 && h("details", {}, h("summary", {}, `${rest.length} more`), rest),
      h("div", { class: "inline" }, entries.length > 1 && field("Question", which), name.element),
      buttons(
        can_add && action("Label them and add to the model", status, () => label(true)),
        action("Only label them", status, () => label(false)),
      ),
      status.element,
    );
    return element;
  }
}
