"""How a model is taught. The model keeps these settings, and `--add` goes on with them."""

from collections.abc import Sequence
from typing import Self

from attrs import asdict, evolve, frozen

from ollaya.core.modes import TextMode
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Question
from ollaya.util.jsontext import JsonObject

TEXT_ENCODER = "minilm:l6-int8"
LARGER_ENCODER = "mpnet:base-int8"
PHOTO_ENCODER = "dinov2:small-int8"
MULTILINGUAL_ENCODER = "minilm:multilingual-int8"
MULTILINGUAL_STARTER = "duo:multilingual"
# From this share of rows in other languages on, an English encoder will not do.
FOREIGN_SHARE = 0.2


@frozen(kw_only=True)
class TeachSettings:
    """The flags of `teach` that describe the model. None leaves one to its default."""

    # The columns of the text, and the columns of labels as `--label` describes them.
    columns: Sequence[str] = ()
    labels: Sequence[str] = ()
    # Without an encoder or a base, `teach` chooses them. A model keeps those that it was given.
    encoder: str | None = None
    base: str | None = None
    precision: float | None = None
    seed: int | None = None
    text: TextMode | None = None
    # The model whose answers are the labels.
    teacher: str | None = None

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return evolve(cls(**stored), text=stored["text"] and TextMode(stored["text"]))

    def to_json(self) -> JsonObject:
        return asdict(self)

    def with_defaults(
        self, questions: Sequence[Question], columns: Sequence[str], has_photos: bool
    ) -> Self:
        """Return the settings with the columns and text mode that these rows call for."""
        return evolve(
            self,
            columns=self.columns or (() if has_photos else columns),
            text=text_mode_for(self.text, questions),
        )


def default_encoder(has_photos: bool) -> str:
    return PHOTO_ENCODER if has_photos else TEXT_ENCODER


def text_mode_for(given: TextMode | None, questions: Sequence[Question]) -> TextMode | None:
    """Return the mode that was given, else `raw` for a guard's questions, else None for `plain`."""
    return given or (TextMode.RAW if any(map(looks_for_hidden_text, questions)) else None)
