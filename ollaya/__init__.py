"""Run decision models locally: typed questions in, calibrated probabilities out.

>>> with ollaya.load("duo:en") as model:  # doctest: +SKIP
...     model.decide("I was charged twice.", preset="triage").answers["intent"].choice
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ollaya.api.labelling import Estimate, Labelling, RowToLabel, label
    from ollaya.api.learning import Figures, Report, evaluate, teach
    from ollaya.api.model import Model, load, pull
    from ollaya.api.questions import Choice, Noul, Score
    from ollaya.core.results import Answer, ChoiceAnswer, Decision, NoulAnswer, Routing, ScoreAnswer
    from ollaya.util.errors import InvalidRequest, ModelNotFound, OllayaError

__version__ = "0.2.0"
__all__ = [
    "Answer",
    "Choice",
    "ChoiceAnswer",
    "Decision",
    "Estimate",
    "Figures",
    "InvalidRequest",
    "Labelling",
    "Model",
    "ModelNotFound",
    "Noul",
    "NoulAnswer",
    "OllayaError",
    "Report",
    "Routing",
    "RowToLabel",
    "Score",
    "ScoreAnswer",
    "evaluate",
    "label",
    "load",
    "pull",
    "teach",
]


_HOMES = (
    "util.errors",
    "core.results",
    "api.questions",
    "api.model",
    "api.learning",
    "api.labelling",
)


def __getattr__(name: str) -> object:
    # Imported on first use, so that `import ollaya` costs nothing.
    if name in __all__:
        for module in _HOMES:
            if found := getattr(import_module(f"ollaya.{module}"), name, None):
                return found
    raise AttributeError(f"module 'ollaya' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
