"""What crosses a worker's pipes.

The daemon sends an order. The worker sends any number of `ProgressLine` and `Log`, then `Done` or
`Failed`. It ends when its input closes.
"""

from pathlib import Path

import cattrs
from attrs import frozen

from ollaya.runner.codec import Codec, Failed, Log
from ollaya.store.kept_states import KeptState
from ollaya.util.jsontext import JsonObject


@frozen
class DescribeUpload:
    """Read an upload, rewrite it as UTF-8, and describe it."""

    path: Path
    name: str
    encoding: str | None
    # The name of the text's column, where the header cannot be told from a title without it.
    column: str | None


@frozen
class Open:
    """Start labelling a project. The five orders below follow this one."""

    project: str


@frozen
class Next:
    """Hand out rows to label."""

    count: int


@frozen
class SetLabel:
    """Keep a row's label for one question."""

    row: str
    question: str
    label: str
    # Whether a choice may lack the label, and then gets it.
    is_new: bool


@frozen
class Skip:
    """Never offer a row again."""

    row: str


@frozen
class Undo:
    """Take back the last label or skip."""


@frozen
class GetEstimates:
    """Say how good a model would be."""


@frozen
class Teach:
    """Teach a model from a project's labels and rows."""

    project: str
    model: str


@frozen
class AnswerRows:
    """Write a project's whole file with a model's answers."""

    project: str
    model: str


@frozen
class AddCorrections:
    """Add corrected states to a taught model."""

    model: str
    states: list[KeptState]


@frozen
class ProgressLine:
    """A line of progress, as the API streams it."""

    line: JsonObject


@frozen
class Done:
    """An order's result, as the API gives it."""

    result: JsonObject


LabellingOrder = Next | SetLabel | Skip | Undo | GetEstimates
Order = DescribeUpload | Open | LabellingOrder | Teach | AnswerRows | AddCorrections
Message = Order | ProgressLine | Done | Failed | Log

codec = Codec[Message](Message, cattrs.Converter(detailed_validation=False))
