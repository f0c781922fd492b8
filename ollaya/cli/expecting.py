"""`run --expect`: answers that a script wants, turned into an exit status."""

from collections.abc import Iterator, Mapping, Sequence

from ollaya.core import levels
from ollaya.core.results import Answer
from ollaya.core.winner import best_option
from ollaya.tables.names import fold
from ollaya.util.errors import BadFlags
from ollaya.util.jsontext import JsonObject

_TRUTHS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}


class Unexpected(Exception):
    """An answer is not the expected one. That is a result, and no error."""


def read_expectations(flags: Sequence[str], questions: JsonObject) -> list[tuple[str, str]]:
    """Return each `--expect` as a question's id and an answer.

    Raise for one that no answer could meet, as that mistake must not pass for a verdict.
    """
    found = []
    for flag in flags:
        key = max((key for key in questions if flag.startswith(f"{key}=")), key=len, default=None)
        if key is None:
            ids = ", ".join(questions)
            raise BadFlags(f"--expect takes ID=ANSWER, where ID is one of {ids[:300]}")
        typed = flag[len(key) + 1 :].strip()
        words = _answers_by_word(questions[key])
        folded = {fold(word): answer for word, answer in words.items()}
        if words and not (answer := words.get(typed) or folded.get(fold(typed))):
            raise BadFlags(f"--expect {key}= takes one of {', '.join(words)[:300]}")
        # The server says what is wrong with a question that has no options.
        found.append((key, answer if words and answer else typed))
    return found


def unmet_expectations(
    expected: Sequence[tuple[str, str]], answers: Mapping[str, Answer]
) -> Iterator[str]:
    for key, wanted in expected:
        if not (answer := answers.get(key)):
            yield f"{key} was not asked"
        elif answer.abstain:
            yield f"{key} abstains ({answer.abstain.replace('_', ' ')})"
        elif (given := _given(answer)) != wanted:
            yield f"{key} is {levels.shown(answer, given)}, not {levels.shown(answer, wanted)}"


def _answers_by_word(question: object) -> dict[str, str]:
    kind, criteria = map((question if isinstance(question, dict) else {}).get, ("type", "criteria"))
    if kind == "noul":
        return _TRUTHS
    if not isinstance(criteria, list | dict):
        return {}
    if kind == "choice":
        return {str(label): str(label) for label in criteria}
    # A level goes by its text or by its index, but numbered levels go by their own numbers.
    indexes = {str(index): str(index) for index in range(len(criteria))}
    texts = {str(text): index for index, text in zip(indexes, criteria, strict=True)}
    if numbers := levels.numbers_of(criteria):
        return {f"{number:g}": str(index) for index, number in enumerate(numbers)} | texts
    return indexes | texts


def _given(answer: Answer) -> str:
    return _TRUTHS[best_option(answer)] if answer.type == "noul" else best_option(answer)
