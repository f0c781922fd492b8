// Renaming one of a project's answers, or merging it into another.

import { answerField, loosely } from "./answer_names.js";
import { h, setOptions } from "./dom.js";
import { count } from "./format.js";
import { choicesIn, wordsOf } from "./options.js";
import { Status } from "./status.js";
import { action, confirmed, field, submitsWith } from "./widgets.js";

/** @import {Standing} from "./types.js" */

/**
 * Returns the control, and a function that tells it of the answers.
 * @param {(change: {question: string, from: string, to: string}) => Promise<void>} rename
 */
export function renaming(rename) {
  const status = new Status();
  /** @type {HTMLSelectElement} */
  const select = h("select", { input: () => suggestOthers() });
  const name = answerField("New name, or an answer to merge it into");
  /** @type {(ReturnType<typeof choicesIn>[number] & {question: string})[]} */
  let answers = [];
  /** @param {(typeof answers)[number]} answer */
  const idOf = ({ question, key }) => JSON.stringify([question, key]);
  const chosen = () => answers.find((each) => idOf(each) === select.value);
  const others = () => answers.filter((e) => e.question === chosen()?.question && e !== chosen());
  const suggestOthers = () => name.suggest(others());

  async function submit() {
    const [answer, typed] = [chosen(), name.input.value.trim()];
    if (!answer || !typed) throw new Error("Type the answer's new name.");
    const into = others().find(({ text }) => loosely(text) === loosely(typed));
    const loss = `Its ${count(answer.rows, "row")} will have that label. This cannot be undone.`;
    if (into && !(await confirmed(`Merge “${answer.text}” into “${into.text}”?`, loss, "Merge"))) {
      return;
    }
    await rename({ question: answer.question, from: answer.key, to: into?.key ?? typed });
    name.input.value = "";
    status.say(`“${answer.text}” is now “${into?.text ?? typed}”.`);
  }

  const button = action("Rename", status, submit);
  submitsWith(name.input, button);
  const element = h(
    "details",
    { hidden: true },
    h("summary", {}, "Rename or merge an answer"),
    h("div", { class: "stack" }, field("Answer", select), name.element, button, status.element),
  );

  /** @param {Standing} standing */
  function update(standing) {
    const ids = Object.keys(standing.questions).filter(
      (id) => standing.questions[id]?.type !== "noul",
    );
    answers = ids.flatMap((question) =>
      choicesIn(standing, question).map((e) => ({ ...e, question })),
    );
    setOptions(
      select,
      answers.map((each) => [
        idOf(each),
        ids.length > 1
          ? `${wordsOf(each.question, standing.questions[each.question])} · ${each.text}`
          : each.text,
      ]),
    );
    suggestOthers();
    element.hidden = answers.length === 0;
  }
  return { element, update };
}
