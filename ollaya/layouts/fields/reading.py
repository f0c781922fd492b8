"""Works out what a question reads: the whole state, some of its fields, or one against another."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from attrs import evolve, frozen

from ollaya.core.answerable import is_empty
from ollaya.core.paths import Reference, references, replaced, steps_of
from ollaya.core.questions import Content, Question, as_text
from ollaya.core.results import FieldsRead, Unanswerable
from ollaya.layouts.encoders.entailment.english import lexicon
from ollaya.layouts.encoders.entailment.hypotheses import yes_no_labels
from ollaya.layouts.fields.objects import text_and_data
from ollaya.layouts.fields.pairs import Pair
from ollaya.layouts.fields.relations import FIRST, SECOND, Relation
from ollaya.layouts.passes import Steps
from ollaya.layouts.state import as_lines
from ollaya.layouts.wording import is_sentence, words

Recognise = Callable[[str], Steps[Relation | None]]

# How sure a relation must be: of explicit paths, and where a word may or may not be a field.
_LEAST_CERTAINTY = 0.5
_LEAST_CERTAINTY_OF_WORDS = 0.7
# In characters. A longer question says more than how two fields relate.
_LONGEST_WORDING = 200
_MOST_INLINED_ITEMS = 20
_SENTENCE_END = re.compile(r"(?<=[?.])\s")
_AUXILIARY = "|".join(sorted(lexicon.AUXILIARIES))
# A bare key stands for its field as the sentence's subject, or at the end of a clause.
_BEFORE_A_SUBJECT = re.compile(rf"(?i)(?:^|, )(?:(?:{_AUXILIARY}|if) )?(?:the |this )?$")
_CLAUSE_END = re.compile(r"(?: alone| only)?(?:[?.,]|$)")
_AFTER_AN_ARTICLE = re.compile(r"(?i)\ban? $")
_IMPLICIT_SUBJECT = re.compile(rf"(?i)(?:{_AUXILIARY}) (?P<subject>(?:the|this) \w+|this|it)\b")


@frozen
class Reading:
    """How one question is answered."""

    # As the model is asked it, with words in place of its paths.
    question: Question
    state: Content
    paths: tuple[str, ...] = ()
    # Whether yes and no change places, as in "Does `text` fail this: ...".
    is_negated: bool = False
    relation: Relation | None = None
    pair: Pair | None = None
    unanswerable: Unanswerable | None = None

    @property
    def summary(self) -> FieldsRead:
        relation = self.relation
        is_negated = self.is_negated != bool(relation and relation.is_negated)
        paths = self.paths[::-1] if relation and relation.source_is_first else self.paths
        return FieldsRead(list(paths), relation and relation.kind, is_negated, self.unanswerable)


def read(question: Question, state: Content, recognise: Recognise | None) -> Steps[Reading]:
    """Return the question's reading. Without `recognise`, no relation is judged."""
    text, data = text_and_data(question.instructions)
    if text is None or question.instructions == question.id:
        return _of_fields(question, None, data, state)
    if not recognise or yes_label(question) is None:
        return _of_fields(question, text, data, state)
    text, is_negated = yield from _stated_claim(text, state, data, recognise)
    reading = yield from _of_pair(question, text, data, state, recognise)
    reading = reading or _of_fields(question, text, data, state)
    return evolve(reading, is_negated=is_negated)


def yes_label(question: Question) -> str | None:
    """Return the option that means yes, of a noul or of a choice between yes and no."""
    if question.type == "noul":
        return "true"
    labels = yes_no_labels(question)
    return labels.yes if labels and len(question.options) == 2 else None


def read_as_taught(asked: Question, taught: Question, state: Content) -> Steps[Reading]:
    """Return a taught question's reading. It keeps its words, by which the model knows it.

    With the words that it was taught in, it reads the whole state, as it did then.
    """
    if asked.instructions == taught.instructions:
        return Reading(asked, state)
    return evolve((yield from read(asked, state, None)), question=asked)


def _stated_claim(
    text: str, state: Content, data: dict[str, Any], recognise: Recognise
) -> Steps[tuple[str, bool]]:
    """Return "`text` is polite." for "Does `text` satisfy: is polite?", and if it is denied."""
    frame, _, claim = text.partition(": ")
    claim = claim.strip(" ?.")
    found = [each for each in references(frame, state, data) if each.is_explicit]
    if len(found) != 1 or not claim or len(frame) > _LONGEST_WORDING or _has_marks(frame):
        return text, False
    relation = yield from recognise(f"{replaced(frame, found, [FIRST])} {SECOND}?")
    if not relation or relation.certainty < _LEAST_CERTAINTY_OF_WORDS:
        return text, False
    is_met = relation.source_is_first or relation.kind == "agreement"
    if not is_met and relation.kind != "contradiction":
        return text, False
    subject = f"`{found[0].path}`"
    is_negated = relation.is_negated == is_met
    if subject in claim:
        return f"{claim}.", is_negated
    if is_sentence(claim) or claim[0].isupper():
        return f"In {subject}, {claim}.", is_negated
    return f"{subject} {claim}.", is_negated


def _of_pair(
    question: Question, text: str, data: dict[str, Any], state: Content, recognise: Recognise
) -> Steps[Reading | None]:
    """Return the reading of a noul that relates two fields, or None if it is no such noul."""
    sentences = (each for each in _SENTENCE_END.split(text) if references(each, state, data))
    sentence = next(sentences, "")
    found = _operands(sentence, state, data)
    if len({each.path for each in found}) != 2 or all(each.is_missing for each in found):
        return None
    first, second = {each.path: each for each in found}.values()
    if _are_read_together(sentence, first, second):
        return None
    is_explicit = all(each.is_explicit and not each.is_missing for each in found)
    relation = None
    if len(sentence) <= _LONGEST_WORDING and not _has_marks(sentence):
        names = [FIRST if each.path == first.path else SECOND for each in found]
        relation = yield from recognise(replaced(sentence, found, names))
    reading = Reading(question, state, (first.path, second.path))
    least = _LEAST_CERTAINTY if is_explicit else _LEAST_CERTAINTY_OF_WORDS
    has_texts = not any(isinstance(each.value, int | float) for each in found)
    if not relation or relation.certainty < least or not has_texts:
        is_of_the_state = is_explicit and not (first.is_data or second.is_data)
        return evolve(reading, unanswerable=Unanswerable.NO_RELATION) if is_of_the_state else None
    if any(each.is_missing or is_empty(each.value) for each in found):
        return evolve(reading, unanswerable=Unanswerable.NO_FIELD)
    return evolve(reading, relation=relation, pair=Pair(_text(first), _text(second)))


def _are_read_together(sentence: str, first: Reference, second: Reference) -> bool:
    """Whether they are joined as in "`a` or `b` is rude" or "Given `a` and `b`, ..."."""
    between = sentence[first.stop : second.start].removesuffix("the ")
    is_opening = between == " and " and sentence.startswith(",", second.stop)
    return between == " or " or is_opening


def _operands(sentence: str, state: Content, data: dict[str, Any]) -> list[Reference]:
    """Return the sentence's paths, and the bare keys of texts that stand where a field would."""
    found = references(sentence, state, data)
    explicit = [each for each in found if each.is_explicit]
    if len({each.path for each in explicit}) >= 2:
        return explicit
    found = [
        each
        for each in found
        if each.is_explicit or (_stands_alone(each, sentence) and not isinstance(each.value, dict))
    ]
    subject = _IMPLICIT_SUBJECT.match(sentence)
    if len(found) == 1 and found[0].is_data and subject and subject.end() < found[0].start:
        return [Reference(*subject.span("subject"), "state", state, False, False), *found]
    return found


def _stands_alone(key: Reference, sentence: str) -> bool:
    before = sentence[: key.start]
    # As in "the policy in `policy`".
    if sentence.startswith((" in `", " `"), key.stop) or _AFTER_AN_ARTICLE.search(before):
        return False
    is_placed = _BEFORE_A_SUBJECT.search(before) or _CLAUSE_END.match(sentence, key.stop)
    return bool(is_placed) or "_" in key.path


def _has_marks(text: str) -> bool:
    return FIRST in text or SECOND in text


def _text(field: Reference) -> str:
    return as_lines(field.value).strip()


def _of_fields(
    question: Question, text: str | None, data: dict[str, Any], state: Content
) -> Reading:
    """Return the reading of the fields that the question names, or else of the whole state."""
    texts = [text or "", *(each for each in question.options.values() if isinstance(each, str))]
    found = {each: references(each, state, data) for each in texts}
    explicit = [each for own in found.values() for each in own if each.is_explicit]
    fields = {each.path: each for each in explicit if not each.is_data and not each.is_missing}
    reading = Reading(question, state, tuple(dict.fromkeys(each.path for each in explicit)))
    if _leads_nowhere(explicit, state):
        return evolve(reading, unanswerable=Unanswerable.NO_FIELD)
    if fields:
        if all(is_empty(each.value) for each in fields.values()):
            return evolve(reading, unanswerable=Unanswerable.NO_FIELD)
        asked = text or ""
        bare = [each for each in found[asked] if not each.is_explicit and not each.is_data]
        # Without backticks, any key in the question may be meant as well.
        fields |= {e.path: e for e in bare if "`" not in asked or _stands_alone(e, asked)}
    is_one = len(fields) == 1

    def reworded(content: Content | None) -> Content | None:
        if not isinstance(content, str):
            return content
        own = [each for each in found[content] if each.is_explicit and not each.is_missing]
        return replaced(content, own, [_name(each, content, is_one) for each in own])

    instructions = question.instructions
    if text is not None:
        used = {each.path for each in explicit if _is_inlined(each)}
        rest = as_lines([value for key, value in data.items() if key not in used])
        instructions = " ".join([as_text(reworded(text)), *rest.splitlines()])
    options = {label: reworded(content) for label, content in question.options.items()}
    return Reading(
        evolve(question, instructions=instructions, options=options),
        _state_of(list(fields.values())) if fields else state,
        tuple(fields),
    )


def _leads_nowhere(explicit: Sequence[Reference], state: Content) -> bool:
    """Whether a path is missing. A lone word in backticks may instead be quoted, as `sudo` is."""
    missing = {each.path for each in explicit if each.is_missing}
    if any(len(steps_of(path)) > 1 and _has_root(path, state) for path in missing):
        return True
    if not missing or not all(each.is_missing for each in explicit):
        return False
    values = as_lines(list(_values(state)))
    return not all(re.search(rf"(?<!\w){re.escape(path)}(?!\w)", values) for path in missing)


def _has_root(path: str, state: Content) -> bool:
    return "[" in path or (isinstance(state, dict) and steps_of(path)[0] in state)


def _values(content: Any) -> Iterator[str]:
    if isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from _values(item)
    elif isinstance(content, str):
        yield content


def _reads_alone(field: Reference) -> bool:
    """Whether the value means something without its key, as a number or a single word does not."""
    return isinstance(field.value, dict | list) or (
        isinstance(field.value, str) and not re.fullmatch(r"[\w.:/-]{1,24}", field.value, re.ASCII)
    )


def _state_of(fields: Sequence[Reference]) -> Content:
    if len(fields) == 1 and _reads_alone(fields[0]):
        content: Content = fields[0].value
        return content
    return {field.key if len(fields) == 1 else field.path: field.value for field in fields}


def _is_inlined(field: Reference) -> bool:
    """Whether it is data that is short enough to stand in the question. Longer data follows it."""
    items = field.value if isinstance(field.value, list) else [field.value]
    if not field.is_data or field.is_missing or len(items) > _MOST_INLINED_ITEMS:
        return False
    if any(isinstance(item, dict | list) for item in items):
        return False
    return sum(len(as_text(item)) for item in items) <= _LONGEST_WORDING


def _name(field: Reference, text: str, is_one: bool) -> str:
    """Return the words that stand for the field. Short data stands for itself."""
    if _is_inlined(field):
        return ", ".join(as_lines([field.value]).splitlines())
    if field.is_data or not is_one:
        return field.path
    noun = "text" if isinstance(field.value, str) and _reads_alone(field) else words(field.key)
    if text[: field.start].lower().endswith(("the ", "this ")):
        return noun
    return f"the {noun}" if field.start else f"The {noun}"
