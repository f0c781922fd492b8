"""`--label`: a column of labels, and the question that it answers."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

from attrs import frozen

from ollaya.core.questions import QUESTION_TYPES, Question, Questions
from ollaya.datasets.labels import BLANKS, DOUBTFUL_BLANKS, TRUTHS, spelling
from ollaya.layouts.wording import words
from ollaya.util import limits
from ollaya.util.advice import Advice, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.phrases import count_of
from ollaya.util.validation import validate

# In place of a type, for a column whose cells list tags.
MULTI = "multi"
_FLAG = re.compile(rf"(?is)(.+?):({'|'.join(QUESTION_TYPES)}|{MULTI})(?:=(.+))?")
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")
_BETWEEN = re.compile(r"[;|,/+&\n]|(?<=\w)#(?=\w)")
# Words whose order needs no telling, lowest first.
_SCALES = [
    "none, very low, low, normal, medium, moderate, high, very high, urgent, critical",
    "very negative, negative, somewhat negative, neutral, somewhat positive, positive, "
    "very positive",
    "strongly disagree, disagree, neutral, agree, strongly agree",
    "terrible, very bad, bad, poor, fair, ok, average, good, very good, great, excellent",
    "trivial, minor, major, critical, blocker",
]


@frozen
class LabelColumn:
    """A column of labels, as `--label` describes it."""

    name: str
    # None leaves it to the labels: yes and no make a noul, and anything else a choice.
    type: str | None = None
    options: tuple[str, ...] = ()

    @classmethod
    def parse(cls, flag: str) -> Self:
        """Parse `NAME`, `NAME:TYPE`, or `NAME:TYPE=OPTION,OPTION...`."""
        if not (parts := _FLAG.fullmatch(flag.strip())):
            return cls(flag.strip())
        listed = [option.strip() for option in parts[3].split(",")] if parts[3] else []
        return cls(parts[1].strip(), parts[2].lower(), tuple(listed))

    def question(self, labels: Sequence[str]) -> Question:
        names = commonest_spellings(labels)
        answered = names.keys() - DOUBTFUL_BLANKS
        kind = self.type or ("noul" if answered and answered <= TRUTHS.keys() else "choice")
        if kind == "choice" and not self.type:
            self.require_one_label_a_cell(names)
        source: JsonObject = {"type": kind, "instructions": words(self.name)}
        if kind != "noul":
            options = list(self.options) or (
                self._levels(names) if kind == "score" else [names[key] for key in sorted(names)]
            )
            self._check_count(len(options), kind)
            source |= {"instructions": f"What is the {words(self.name)}?", "criteria": options}
        return validate({self.name: source}, Questions)[0]

    def _levels(self, names: dict[str, str]) -> list[str]:
        for scale in (text.split(", ") for text in _SCALES):
            spaced = {words(key).lower(): name for key, name in names.items()}
            if spaced.keys() - DOUBTFUL_BLANKS <= set(scale):
                return [spaced[word] for word in scale if word in spaced]
        names = {key: name for key, name in names.items() if key not in DOUBTFUL_BLANKS}
        found = {name: _NUMBER.findall(name) for name in names.values()}
        numbers = {float(n[0].replace(",", ".")): name for name, n in found.items() if n}
        if len(numbers) < len(names):
            cause = f"cannot tell the order of the levels in {self.name}"
            raise InvalidInput(Advice(cause, Remedy.LIST_LEVELS, self.name))
        if all(re.fullmatch(r"-?\d{1,9}", name) for name in names.values()):
            # A level that no row has still lies between the others.
            whole = range(int(min(numbers)), int(max(numbers)) + 1)
            if len(whole) <= limits.SCORE_LEVELS:
                numbers = {float(number): str(number) for number in whole} | numbers
        return [numbers[number] for number in sorted(numbers)]

    def require_one_label_a_cell(self, names: dict[str, str]) -> None:
        """Raise if a cell lists labels that also stand alone, or in other places of a list."""
        parts = {key: list(filter(None, map(str.strip, _BETWEEN.split(key)))) for key in names}
        places: dict[str, set[tuple[int, int]]] = {}
        for own in parts.values():
            for index, part in enumerate(own):
                places.setdefault(part, set()).add((index, len(own)))
        for key, own in parts.items():
            moving = sum(len(places[part]) > 1 for part in own)
            # "card" and "card/lost" are a class and its subclass, but "lost" never moves.
            if len(own) > 1 and moving >= (1 if re.search("[;|#]", key) else 2):
                cause = f"the cells of {self.name} hold several labels, as {names[key][:40]!r} does"
                raise InvalidInput(Advice(cause, Remedy.SPLIT_LABELS, self.name))

    def _check_count(self, count: int, kind: str) -> None:
        most = limits.SCORE_LEVELS if kind == "score" else limits.CHOICE_OPTIONS
        if not 2 <= count <= most:
            cause = (
                f"the column {self.name} has {count_of(count, 'different label')}, and a "
                f"{kind} has 2 to {most}"
            )
            raise InvalidInput(Advice(cause, Remedy.CHECK_LABEL_COLUMN, "labels"))


def commonest_spellings(labels: Sequence[str]) -> dict[str, str]:
    """Return the commonest way of writing each label, by its `spelling`."""
    names: dict[str, str] = {}
    for label, _ in sorted(Counter(labels).items(), key=lambda item: (-item[1], item[0])):
        if label and (key := spelling(label)) not in BLANKS:
            names.setdefault(key, key if _NUMBER.fullmatch(key) else label)
    return names
