// The rows that wait to be labelled on this device, and the saving of their labels.
//
// The next row shows at once, and labels are saved in order behind it, so that no key is lost while
// one is on its way. A row whose label could not be saved comes back.

import { call, follow } from "./api.js";

/** @import {Status} from "./status.js" */
/** @import {Labelling, Row} from "./types.js" */
/** @typedef {{row: Row, question: string}} Turn */

const FEWEST_AHEAD = 4;
const CLIENT = "ollaya-client";

export class Turns {
  /** @type {Labelling} */
  labelling = { labelled: 0, can_undo: false, questions: {}, labels: {}, counts: {} };
  notes = /** @type {string[]} */ ([]);
  hasEnded = false;
  /** How many changes are not yet on the server. */
  unsaved = 0;
  #waiting = /** @type {Turn[]} */ ([]);
  /** The turns that were taken here, which an undo may bring back with their guesses. */
  #taken = /** @type {Map<string, Turn>} */ (new Map());
  /** Those of them that the rows on their way from the server may still have. */
  #recent = /** @type {Set<string>} */ (new Set());
  #saving = Promise.resolve();
  #isFetching = false;
  #project;
  #status;
  #signal;
  #onChange;

  /**
   * @param {string} project
   * @param {Status} status
   * @param {AbortSignal} signal
   * @param {(isSaved: boolean) => void} onChange
   */
  constructor(project, status, signal, onChange) {
    this.#project = project;
    this.#status = status;
    this.#signal = signal;
    this.#onChange = onChange;
  }

  get current() {
    return this.#waiting[0];
  }

  get isBusy() {
    return this.unsaved > 0 || (this.#isFetching && !this.current);
  }

  /**
   * Calls one of the project's routes, and keeps what it says of the labelling.
   * @param {string} route
   * @param {object} [fields]
   * @returns {Promise<any>}
   */
  async send(route, fields) {
    this.labelling = await call(`api/projects/${route}`, this.#body(fields));
    return this.labelling;
  }

  /**
   * @param {string} label
   * @param {boolean} isNew
   */
  label(label, isNew) {
    const turn = this.current;
    if (!turn) return;
    const fields = { row: turn.row.id, question: turn.question, label, new: isNew };
    this.#save([turn], () => this.send("label", fields));
  }

  skip() {
    const row = this.current?.row;
    const own = this.#waiting.filter((turn) => turn.row === row);
    if (row) this.#save(own, () => this.send("skip", { row: row.id }));
  }

  undo() {
    this.#save([], async () => {
      /** @type {{undone: {row: Row} | null}} */
      const { undone } = await this.send("undo");
      if (!undone) return this.#status.say("There is nothing of yours left to undo.");
      const turns = turnsOf(undone.row).map((turn) => this.#taken.get(idOf(turn)) ?? turn);
      if (turns.length === 0) this.#status.say("That row has its earlier label again.");
      this.#putFirst(turns);
    });
  }

  /**
   * Takes a turn out, as it has been answered elsewhere.
   * @param {string} key
   * @param {string} question
   */
  drop(key, question) {
    this.#waiting = this.#waiting.filter((turn) => idOf(turn) !== `${key} ${question}`);
  }

  /** Forgets the waiting rows, whose guesses have the answers' earlier names. */
  restart() {
    this.#waiting = [];
    this.#taken.clear();
    return this.fetchMore();
  }

  async fetchMore() {
    if (this.#isFetching || this.#waiting.length >= FEWEST_AHEAD) return;
    this.#isFetching = true;
    if (this.unsaved === 0) this.#recent.clear();
    this.#onChange(false);
    const isFetched = await this.#status.during(async () => {
      /** @type {Status["progress"]} */
      const onLine = (line) => this.current || this.#status.progress(line);
      /** @type {Labelling & {rows: Row[], notes: string[]}} */
      const reply = await follow("api/projects/next", this.#body(), onLine, this.#signal);
      const known = new Set([...this.#recent, ...this.#waiting.map(idOf)]);
      this.#waiting.push(...reply.rows.flatMap(turnsOf).filter((turn) => !known.has(idOf(turn))));
      // A reply to a label that was sent meanwhile is the later word.
      if (this.#recent.size === 0) this.labelling = reply;
      this.hasEnded = reply.rows.length === 0;
      this.notes = reply.notes;
    });
    this.#isFetching = false;
    const isStale = isFetched && !this.current && !this.hasEnded && this.unsaved === 0;
    if (isStale) await this.fetchMore();
    else this.#onChange(false);
  }

  /**
   * @param {Turn[]} turns Those that this change ends.
   * @param {() => Promise<unknown>} change
   */
  #save(turns, change) {
    this.#waiting = this.#waiting.filter((turn) => !turns.includes(turn));
    for (const turn of turns) {
      this.#taken.set(idOf(turn), turn);
      this.#recent.add(idOf(turn));
    }
    if (this.unsaved === 0) this.#status.clear();
    this.unsaved += 1;
    this.#onChange(false);
    this.#saving = this.#saving.then(async () => {
      const isSaved = await this.#status.during(change);
      if (!isSaved) this.#putFirst(turns);
      this.unsaved -= 1;
      this.#onChange(isSaved);
      if (isSaved) this.fetchMore();
    });
  }

  /** @param {Turn[]} turns */
  #putFirst(turns) {
    const ids = turns.map(idOf);
    this.#waiting = [...turns, ...this.#waiting.filter((turn) => !ids.includes(idOf(turn)))];
  }

  /** @param {object} [fields] */
  #body(fields) {
    // A name for this tab, which a reload keeps. The server gives each name rows of its own.
    const client = sessionStorage.getItem(CLIENT) ?? Math.random().toString(36).slice(2);
    sessionStorage.setItem(CLIENT, client);
    return { project: this.#project, client, ...fields };
  }
}

/** @param {Row} row */
function turnsOf(row) {
  return Object.keys(row.guesses).map((question) => ({ row, question }));
}

/**
 * Returns the row's key, without the pick in front of it, and the question.
 * @param {Turn} turn
 */
function idOf({ row, question }) {
  return `${row.id.split("-").at(-1)} ${question}`;
}
