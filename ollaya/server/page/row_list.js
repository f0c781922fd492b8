// A project's or a model's rows: a list to search, in which any label can be changed or removed.

import { answerField, answerFor } from "./answer_names.js";
import { server } from "./api.js";
import { fill, h, keyedList, setOptions } from "./dom.js";
import { asLines, count, moment } from "./format.js";
import { choicesIn, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { action, asked, buttons, card, checkbox, field } from "./widgets.js";

/** @import {ListedRow, RowPage, Standing} from "./types.js" */

/**
 * @typedef {object} RowSource
 * @property {(query: object) => Promise<RowPage>} page
 * @property {(row: ListedRow, question: string, label: string | null, isNew: boolean) => Promise<unknown>} label
 * @property {(row: ListedRow) => Promise<unknown>} [remove]
 * @property {(row: ListedRow) => HTMLElement} [photo]
 */

const PAGE_OF_ROWS = 10;
const TYPING_MS = 250;
const NEW_ANSWER = "\n";
const ORIGINS = new Map([
  ["label", "Labelled here"],
  ["review", "Corrected in Review"],
  ["file", "From a file"],
  ["add", "Added from a file"],
  ["teacher", "Model-labelled"],
]);

export class RowList {
  #status = new Status();
  #search = h("input", { type: "search", maxlength: 200, input: () => this.#reloadSoon() });
  #kind = h("select", { input: () => this.reload() });
  #suspects = checkbox("Suspect labels first", () => this.reload());
  #list = h("ul", { class: "stack" });
  #hint = h("p", { class: "quiet" });
  #more = action("More rows", this.#status, () => this.#load(this.#next), { writes: false });
  element = card(
    "Rows",
    h(
      "div",
      { class: "inline" },
      field("Search the rows", this.#search),
      field("Show", this.#kind),
    ),
    this.#suspects.element,
    this.#hint,
    this.#list,
    this.#status.element,
    buttons(this.#more),
  );
  /** @type {(rows: ListedRow[]) => void} */
  #showRows = keyedList(
    this.#list,
    (row) => row.id,
    (row) => this.#rowView(row),
  );
  /** @type {Standing} */
  #standing = { labelled: 0, questions: {}, labels: {}, counts: {} };
  #rows = /** @type {ListedRow[]} */ ([]);
  #next = /** @type {number | null} */ (null);
  #latest = 0;
  #timer = 0;
  #source;

  /** @param {RowSource} source */
  constructor(source) {
    this.#source = source;
    this.#more.hidden = true;
  }

  /** Shows the first page again. */
  async reload() {
    this.#status.clear();
    await this.#status.during(() => this.#load(null));
  }

  /** As `reload`, unless that could move a row that the user is looking at or working on. */
  async reloadIfUntouched() {
    const isTouched =
      this.#rows.length > PAGE_OF_ROWS || this.element.matches(":hover, :focus-within");
    if (!isTouched) await this.reload();
  }

  #reloadSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.reload(), TYPING_MS);
  }

  /** @param {number | null} after */
  async #load(after) {
    this.#latest += 1;
    const own = this.#latest;
    const page = await this.#source.page({
      ...JSON.parse(this.#kind.value || "{}"),
      search: this.#search.value,
      suspects_first: this.#suspects.box.checked,
      count: PAGE_OF_ROWS,
      after,
    });
    if (own !== this.#latest) return;
    const earlier = after === null ? [] : this.#rows;
    this.#rows = [...earlier, ...page.rows.filter(({ id }) => !earlier.some((r) => r.id === id))];
    this.#next = page.next;
    const kind = this.#kind.value;
    this.#render(page);
    // The answer that it was narrowed to has been renamed.
    if (kind && kind !== this.#kind.value) await this.#load(null);
  }

  /** @param {Standing} standing */
  #render(standing) {
    this.#standing = standing;
    const ids = Object.keys(standing.questions);
    /** @type {[object, string][]} */
    const kinds = [
      [{}, "All rows"],
      [{ labelled: true }, `Labelled (${standing.labelled})`],
      [{ labelled: false }, "Not labelled"],
    ];
    for (const question of ids) {
      for (const { key, text, rows } of choicesIn(standing, question)) {
        kinds.push([
          { question, label: key },
          `${ids.length > 1 ? `${wordsOf(question, standing.questions[question])} · ` : ""}${text} (${rows})`,
        ]);
      }
    }
    setOptions(
      this.#kind,
      kinds.map(([query, text]) => [JSON.stringify(query), text]),
    );
    const doubted = this.#rows.filter(({ doubts }) => Object.keys(doubts).length > 0).length;
    const suspects = doubted > 0 ? `${count(doubted, "row")} to look at.` : "No label looks wrong.";
    const hint = this.#suspects.box.checked ? suspects : "";
    this.#hint.textContent = this.#rows.length > 0 ? hint : "No rows to show.";
    this.#more.hidden = this.#next === null;
    this.#showRows(this.#rows);
  }

  /**
   * Saves a label, and shows it. The row stays where it is until the list is loaded again.
   * @param {ListedRow} row
   * @param {string} question
   * @param {string} chosen
   */
  async #label(row, question, chosen) {
    const label = chosen === NEW_ANSWER ? await this.#newAnswer(question) : chosen || null;
    if (label === "") return;
    try {
      await this.#source.label(row, question, label, chosen === NEW_ANSWER);
    } catch (error) {
      // Another tab may have renamed the answer.
      this.#render(await this.#source.page({ count: 1 }));
      throw error;
    }
    // A row that has just been labelled is the first of all.
    const { rows, ...standing } = await this.#source.page({ count: 1 });
    const { [question]: _, ...labels } = row.labels;
    const changed = rows.find(({ id }) => id === row.id) ?? {
      ...row,
      labels,
      given: {},
      doubts: {},
    };
    this.#rows = this.#rows.map((each) => (each.id === row.id ? changed : each));
    this.#render(standing);
  }

  /** @param {string} question */
  async #newAnswer(question) {
    const { input, element } = answerField("Name of the answer");
    const isAgreed = await asked("A new answer", [element], { Add: "primary" });
    return isAgreed && answerFor(input.value, choicesIn(this.#standing, question));
  }

  /** @param {ListedRow} first */
  #rowView(first) {
    let row = first;
    const [status, facts, pickers] = [new Status(), h("small"), h("div", { class: "inline" })];
    const remarks = h("div", { class: "stack tight" });
    /** @type {(ids: string[]) => void} */
    const showPickers = keyedList(pickers, String, (id) => {
      const select = h("select", { disabled: server.read_only });
      const element = field(id, select);
      select.addEventListener("change", async () => {
        status.clear();
        await status.during(() => this.#label(row, id, select.value));
        update(row);
      });
      return { element, update: () => this.#fillPicker(element, select, row, id) };
    });

    /** @param {ListedRow} latest */
    const update = (latest) => {
      row = latest;
      showPickers(Object.keys(this.#standing.questions));
      facts.textContent = factsOf(row);
      const doubts = Object.entries(row.doubts).map(([id, { answer, still_wrong }]) => {
        const name = choicesIn(this.#standing, id).find(({ key }) => key === answer)?.text;
        const verb = still_wrong ? "has learnt this, and still answers" : "would rather answer";
        return h("p", { class: "remark" }, `The model ${verb} “${name}”.`);
      });
      fill(remarks, doubts);
    };
    const remove = async () => {
      if (!(await this.#source.remove?.(row))) return;
      await this.reload();
    };
    const mayGo = this.#source.remove && !row.is_uploaded;
    const element = h(
      "li",
      { class: "listed stack tight" },
      row.has_photo && this.#source.photo?.(row),
      row.state && h("p", { class: "state", dir: "auto", tabindex: 0 }, asLines(row.state)),
      pickers,
      remarks,
      h(
        "div",
        { class: "spread" },
        facts,
        mayGo && action("Delete", status, remove, { look: "plain" }),
      ),
      status.element,
    );
    return { element, update };
  }

  /**
   * @param {HTMLElement} element
   * @param {HTMLSelectElement} select
   * @param {ListedRow} row
   * @param {string} id
   */
  #fillPicker(element, select, row, id) {
    const question = this.#standing.questions[id];
    /** @type {[string, string][]} */
    const options = choicesIn(this.#standing, id).map(({ key, text }) => [key, text]);
    if (question?.type === "choice") options.push([NEW_ANSWER, "A new answer…"]);
    setOptions(select, [["", "No label"], ...options]);
    select.value = row.labels[id] ?? "";
    element.firstElementChild?.replaceChildren(wordsOf(id, question));
  }
}

/** @param {ListedRow} row */
function factsOf({ given, skipped }) {
  const [latest] = Object.values(given).sort((a, b) => b.time.localeCompare(a.time));
  if (!latest) return skipped ? "Skipped" : "";
  return `${ORIGINS.get(latest.origin)}, ${moment(latest.time)}`;
}
