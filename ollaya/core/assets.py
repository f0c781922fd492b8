"""TypeSafe's `assets`: images that a request's texts mention by placeholders."""

import re
from typing import Any

from attrs import field, frozen

from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, only, validate

_SDK_PLACEHOLDER = re.compile(r"<image:[0-9a-f]{32}>")
_LONGEST_ALIAS = 200


@frozen(kw_only=True)
class _Asset:
    type: str = field(metadata=only("image"))
    data_base64: str = ""

    def __attrs_post_init__(self) -> None:
        if not self.data_base64:
            raise Fault("an asset needs data_base64, or a part of a multipart body")


@frozen
class _WithAssets:
    assets: dict[str, _Asset]


def as_images(body: JsonObject) -> JsonObject:
    """Return the body with its assets as `images`, and words for their placeholders."""
    if not body.get("assets"):
        return body
    assets = validate({"assets": body["assets"]}, _WithAssets).assets
    if body.get("images"):
        raise _refuse("give either assets or images, not both")
    if len(assets) > limits.IMAGES:
        raise _refuse(f"a request takes at most {limits.IMAGES} images, not {len(assets)}")
    if not all(name.strip() and len(name) <= _LONGEST_ALIAS for name in assets):
        raise _refuse(f"an asset's name has 1 to {_LONGEST_ALIAS} characters, not all blank")
    wording = _Wording(list(assets))
    questions = body.get("questions")
    if isinstance(questions, dict):
        questions = {key: wording.of_question(question) for key, question in questions.items()}
    return body | {
        "state": wording.of_state(body.get("state")),
        "questions": questions,
        "images": [asset.data_base64 for asset in assets.values()],
    }


class _Wording:
    def __init__(self, names: list[str]) -> None:
        self._only = names[0] if len(names) == 1 else None
        self._words = {name: f"image {number}" for number, name in enumerate(names, 1)}
        if self._only:
            # An alias such as "photo" reads well as it is.
            self._words = {self._only: self._only if self._only[0].isalpha() else "the image"}
        whole = map(_as_whole_word, sorted(names, key=len, reverse=True))
        self._pattern = re.compile("|".join([*whole, _SDK_PLACEHOLDER.pattern]))

    def of_state(self, state: Any) -> Any:
        """Return the state with words for its placeholders. The lone image is left out."""
        if self._only and isinstance(state, dict):
            state = {key: value for key, value in state.items() if value != self._only} or ""
        elif self._only and isinstance(state, list):
            state = [value for value in state if value != self._only] or ""
        return "" if self._only and state == self._only else self._of(state)

    def of_question(self, question: Any) -> Any:
        """Return the question with words for its placeholders.

        Labels are keys, and stay as sent.
        """
        if not isinstance(question, dict):
            return question
        are_labels = question.get("type") == "choice" and isinstance(question.get("criteria"), list)
        keys = ["instructions"] if are_labels else ["instructions", "criteria"]
        return question | {key: self._of(question[key]) for key in keys if key in question}

    def _of(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._of(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._of, value))
        return self._pattern.sub(self._word, value) if isinstance(value, str) else value

    def _word(self, placeholder: re.Match[str]) -> str:
        if placeholder[0] not in self._words:
            raise _refuse("a text has the placeholder of an image that was not sent")
        return self._words[placeholder[0]]


def _as_whole_word(name: str) -> str:
    """Return a pattern that finds the name, but not inside a longer word."""
    start = r"(?<!\w)" if name[0].isalnum() else ""
    end = r"(?!\w)" if name[-1].isalnum() else ""
    return start + re.escape(name) + end


def _refuse(message: str) -> InvalidRequest:
    return InvalidRequest.of(Issue(("assets",), message))
