"""The short prompt on which small instruct models were trained: a question, choices, a letter."""

from collections.abc import Sequence

from ollaya.core.questions import Question, labelled
from ollaya.layouts.state import as_lines
from ollaya.layouts.wording import words


def plain_question(question: Question, letters: Sequence[str]) -> str:
    asked = as_lines(question.instructions).strip()
    described = {key: as_lines(value) for key, value in question.options.items()}
    if question.type == "noul":
        sides = {"Yes": described["true"], "No": described["false"]}
        notes = "".join(f"{word} means: {text}\n" for word, text in sides.items() if text)
        return f"{notes}{asked if '?' in asked else f'Is this true? {asked}'} Answer yes or no."
    if question.type == "choice":
        described = {key: labelled(words(key), text) for key, text in described.items()}
    lines = zip(letters, described.values(), strict=False)
    choices = "".join(f"{letter}. {text}\n" for letter, text in lines)
    return f"Question: {asked}\nChoices:\n{choices}Answer with the letter."
