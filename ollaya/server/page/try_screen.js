// The Try screen: a state and questions, answered as they are typed.

import { AnswerPanel } from "./answer_panel.js";
import { call, connection } from "./api.js";
import { fill, h, isShown, setOptions } from "./dom.js";
import { downloadButton, downloads } from "./downloads.js";
import { size } from "./format.js";
import { STARTER } from "./models_screen.js";
import { mayReplace, presetControls } from "./presets.js";
import { FormProblem, QuestionForm } from "./question_form.js";
import { fieldsOf, snippetControl } from "./snippets.js";
import { StateInput } from "./state_input.js";
import { keptFresh, Status } from "./status.js";
import { button, buttons, card, field, heading } from "./widgets.js";

/** @import {LibraryModel, Questions, Screen, StoredModel} from "./types.js" */

const TYPING_MS = 300;
const KEPT = "ollaya-try";
const EXAMPLE = "I was charged twice this month. Please send the second payment back.";
/** @type {Questions} */
const FIRST_QUESTIONS = {
  team: {
    type: "choice",
    instructions: "Which team should answer?",
    criteria: {
      billing: "Payments and refunds",
      tech: "Bugs and outages",
      sales: "Plans and prices",
    },
  },
  refund: { type: "noul", instructions: "Does the customer want a refund?" },
};

/** @returns {Screen} */
export function tryScreen() {
  return new TryScreen();
}

class TryScreen {
  #status = new Status();
  #model = h("select", { input: () => this.#status.during(() => this.#modelChosen()) });
  #other = h("select", { input: () => this.#ask() });
  #state = new StateInput(() => this.#askSoon());
  #form = new QuestionForm(() => this.#askSoon());
  #presets = presetControls(this.#form, () => {
    this.#parked = null;
    this.#ask();
  });
  #snippets = snippetControl();
  #panels = [new AnswerPanel(), new AnswerPanel()];
  #hint = h("div", { class: "empty" });
  #ownQuestions = h("div");
  #welcome = h("div", { hidden: true });
  #workspace = this.#layOut();
  element = h(
    "div",
    { class: "screen stack" },
    heading("Try", "Ask questions about a text or a photo. The answers move as you type."),
    this.#status.element,
    this.#welcome,
    this.#workspace,
  );
  #refresh = keptFresh(this.element, this.#status, 5, () => this.#loadModels());
  #asking = new AbortController();
  #timer = 0;
  /** While the form holds a model's own questions, which no other may know: what it held before. */
  #parked = /** @type {import("./question_form.js").FormState | null} */ (null);
  /** The model that this tab had chosen before it was reloaded. */
  #lastModel = "";
  /** The model that the address names, until it is chosen. */
  #wanted = "";
  /** By name. Teaching or a correction changes a model's digest, and may change its questions. */
  #digests = new Map();

  constructor() {
    this.#form.set(FIRST_QUESTIONS);
    const kept = JSON.parse(sessionStorage.getItem(KEPT) ?? "null");
    if (kept) {
      this.#state.text.value = kept.text;
      this.#form.state = kept.form;
      this.#parked = kept.parked;
      this.#lastModel = kept.model;
    }
    addEventListener("pagehide", () => {
      const [text, model] = [this.#state.text.value, this.#model.value];
      const state = { text, model, form: this.#form.state, parked: this.#parked };
      sessionStorage.setItem(KEPT, JSON.stringify(state));
    });
    downloads.addEventListener("change", this.#refresh);
    connection.addEventListener("back", () => isShown(this.element) && this.#ask());
    this.#workspace.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#ask({ isDraft: false });
    });
  }

  /** @param {string} model */
  show(model) {
    this.#wanted = model;
    this.#refresh().then(() => this.#status.during(this.#presets.refresh));
  }

  #layOut() {
    const models = [field("Model", this.#model), field("Compare with", this.#other)];
    const ask = button("Ask", () => this.#ask({ isDraft: false }), "primary");
    const panels = this.#panels.map((panel) => panel.element);
    /** @type {(title: string, content: HTMLElement) => HTMLElement} */
    const folded = (title, content) => h("details", {}, h("summary", {}, title), content);
    return h(
      "div",
      { class: "workspace", hidden: true },
      card(
        "What to ask about",
        h("div", { class: "inline" }, models),
        this.#state.element,
        buttons(ask, this.#state.picker),
      ),
      card(
        "Answers",
        this.#hint,
        h("div", { class: "panels" }, panels),
        folded("Copy this request", this.#snippets.element),
      ),
      card(
        "Questions",
        this.#ownQuestions,
        this.#form.element,
        folded("Start from a preset", this.#presets.loader),
        folded("Save as a preset", this.#presets.saver),
      ),
    );
  }

  async #loadModels() {
    /** @type {StoredModel[]} */
    const models = (await call("api/tags")).models;
    const [names, before] = [models.map((model) => model.name).sort(), this.#model.value];
    const remotes = new Set(models.filter((model) => model.remote).map((model) => model.name));
    /** @type {[string, string][]} */
    const options = names.map((name) => [name, remotes.has(name) ? `${name} (remote)` : name]);
    setOptions(this.#model, options);
    setOptions(this.#other, [["", "No other"], ...options]);
    const wanted = [this.#wanted, before, this.#lastModel, STARTER].find((name) =>
      names.includes(name),
    );
    if (wanted) this.#model.value = wanted;
    const wasNamed = wanted === this.#wanted;
    this.#wanted = "";
    const known = this.#digests.get(before);
    this.#digests = new Map(models.map((model) => [model.name, model.digest]));
    const hasChanged = this.#model.value !== before || this.#digests.get(before) !== known;
    this.#workspace.hidden = names.length === 0;
    this.#welcome.hidden = names.length > 0;
    if (names.length === 0) await this.#offerStarter();
    else if (wasNamed || hasChanged) await this.#modelChosen();
  }

  async #offerStarter() {
    if (this.#welcome.hasChildNodes()) return;
    /** @type {LibraryModel[]} */
    const library = (await call("api/library")).models;
    const bytes = library.find((model) => model.name === STARTER)?.size ?? 0;
    const status = new Status();
    const title = `Download ${STARTER} (${size(bytes)})`;
    const controls = buttons(
      downloadButton(STARTER, status, title, { look: "primary" }),
      h("a", { class: "button", href: "#models" }, "See the other models"),
    );
    const text = `${STARTER} reads English and answers any question that you write, on this machine.`;
    fill(this.#welcome, card("First, get a model", h("p", {}, text), controls, status.element));
  }

  async #modelChosen() {
    const model = this.#model.value;
    /** @type {{questions: Questions | null}} */
    const { questions } = await call("api/show", { model });
    if (model !== this.#model.value) return;
    const useOwn = () => {
      const before = this.#parked ?? this.#form.state;
      if (questions) this.#form.set(questions);
      else this.#form.state = before;
      this.#parked = questions && before;
      const note = `These are the questions that ${model} was made with.`;
      fill(this.#ownQuestions, questions && h("p", { class: "quiet" }, note));
      this.#ask();
    };
    if (!this.#form.isEdited && (questions || this.#parked)) return useOwn();
    const offer = button(`Use the questions of ${model}`, async () => {
      if (await mayReplace(this.#form)) useOwn();
    });
    fill(this.#ownQuestions, questions && offer);
    this.#ask();
  }

  #askSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#ask(), TYPING_MS);
  }

  /** A draft is not counted under Review, as half a sentence is no request. */
  async #ask({ isDraft = true } = {}) {
    clearTimeout(this.#timer);
    this.#asking.abort();
    this.#asking = new AbortController();
    const { signal } = this.#asking;
    const request = this.#request();
    const models = request ? [this.#model.value, this.#other.value].filter(Boolean) : [];
    this.#snippets.show(request);
    this.#workspace.classList.toggle("comparing", models.length > 1);
    this.#panels.forEach((panel, index) => {
      panel.markStale();
      panel.element.hidden = index >= models.length;
    });
    if (!request) return;
    const images = this.#state.photo ? `, "images": ["${this.#state.photo.dataUrl}"]` : "";
    // One after the other, so that neither slows the other and their times can be compared.
    for (const [index, model] of models.entries()) {
      const body = `{${fieldsOf({ ...request, model })}, "draft": ${isDraft}${images}}`;
      if (!signal.aborted) await this.#panels[index]?.ask(model, request.questions, body, signal);
    }
  }

  /** Returns what to ask, or else shows what is missing. */
  #request() {
    fill(this.#hint);
    if (this.#state.isEmpty) {
      const example = button("Use an example", () => {
        this.#state.text.value = EXAMPLE;
        this.#state.text.focus();
        this.#ask();
      });
      fill(
        this.#hint,
        h("p", {}, "Type a text or add a photo, and the answers show here."),
        example,
      );
      return null;
    }
    try {
      const [state, photo] = [this.#state.json, this.#state.photo?.name];
      return { model: this.#model.value, state, photo, questions: this.#form.read() };
    } catch (error) {
      if (!(error instanceof FormProblem)) throw error;
      fill(this.#hint, h("p", { role: "status" }, error.message));
      return null;
    }
  }
}
