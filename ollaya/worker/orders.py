"""What crosses a worker's pipes.

The daemon sends an order. The worker sends any number of `ProgressLine` and `Log`, then `Done` or
`Failed`. It ends when its input closes.
"""

from pathlib import Path

import cattrs
from attrs import frozen

from ollaya.runner.codec import Codec, Failed, Log
from ollaya.util.jsontext import JsonObject


@frozen
class DescribeUpload:
    """Read an upload, rewrite it as UTF-8, and describe it."""

    path: Path
    name: str
    encoding: str | None
    # The name of the text's column, where the header cannot be told from a title without it.
    column: str | None
    # Whether the file lacks a header and is to get one, or got one that is to go again.
    adds_header: bool = False
    drops_header: bool = False


@frozen
class ImportRows:
    """Put a project's rows into its collection, with the labels of some of its columns."""

    project: str
    # The collection's `about`. None moves a project of the first format, as it is.
    about: JsonObject | None
    # By question id.
    label_columns: dict[str, str]


@frozen
class WriteLabels:
    """Write a project's whole file with its labels."""

    project: str


@frozen
class Open:
    """Start labelling a project. The two orders below follow this one."""

    project: str


@frozen
class Next:
    """Hand out rows to label."""

    count: int
    # Rows that one client holds are not given to another.
    client: str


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
    """Add the labels that a taught model has not learnt to it."""

    model: str


@frozen
class GroupStates:
    """Group a model's kept states that are like each other."""

    model: str


@frozen
class ProgressLine:
    """A line of progress, as the API streams it."""

    line: JsonObject


@frozen
class Done:
    """An order's result, as the API gives it."""

    result: JsonObject


LabellingOrder = Next | GetEstimates
# Those that load no network.
FileOrder = DescribeUpload | ImportRows | WriteLabels
Order = FileOrder | Open | LabellingOrder | Teach | AnswerRows | AddCorrections | GroupStates
Message = Order | ProgressLine | Done | Failed | Log

codec = Codec[Message](Message, cattrs.Converter(detailed_validation=False))
