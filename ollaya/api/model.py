"""Deciding in this process, with the server's store, validation and numbers."""

import base64
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypedDict, Unpack, cast, overload

from ollaya.api.turns import Turns
from ollaya.core.answerable import is_empty
from ollaya.core.requests import NamedModel, bad_state, parse_decide
from ollaya.core.results import Decision, Unanswerable
from ollaya.models.model_store import ModelStore
from ollaya.pipeline.batches import batches
from ollaya.pipeline.local import LocalModel, pull_into
from ollaya.pipeline.plan import Decided, Plan
from ollaya.settings import Settings
from ollaya.store.progress import Progress
from ollaya.tables import photos
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput, InvalidJson, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate
from ollaya.util.values import plain, rows_of

if TYPE_CHECKING:
    from PIL import Image

# Text, or anything that has a form in JSON: see `ollaya.util.values`.
State = object
# Each is a mapping as on the wire, one of our question objects, or one of the TypeSafe SDK's.
Questions = Mapping[str, object]
Folder = str | os.PathLike[str]
Result = Decision | OllayaError


class Picture(Protocol):
    """A Pillow image."""

    def convert(self, mode: str) -> Any: ...

    def getexif(self) -> Any: ...


class DecideOptions(TypedDict, total=False):
    """The keyword arguments that `decide`, `decide_async` and `decide_many` share."""

    preset: str | None
    # Each is a JPEG's, PNG's or WebP's bytes, its path, base64 text, or a Pillow image.
    images: Sequence[bytes | os.PathLike[str] | str | Picture]
    extras: Sequence[str]
    overflow: Literal["cut", "keep_end", "windows", "select"] | None
    # "raw" reads the state exactly as given, with its markup and quoted mail.
    text: Literal["raw", "plain", "clean"] | None
    # An answer that is less confident than this, from 0 to 1, gets `abstain`.
    min_confidence: float | None


class Answerer(Protocol):
    """What answers for a `Model`: a model in this process, or the test double."""

    def prepare(
        self, body: JsonObject, progress: Progress
    ) -> Callable[[Sequence[object]], list[Result]]:
        """Check a request without a state, and return a function that answers it for states."""

    def close(self) -> None: ...


# By full name. A test double that is listed here is what `load` gives, and needs no `pull`.
STAND_INS: dict[str, Answerer] = {}


class Model:
    """A model in this process's memory, made by `load`. Threads may share it, and take turns."""

    def __init__(self, name: str, answerer: Answerer) -> None:
        self.name = name
        self._answerer = answerer
        self._turns = Turns()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the model, once any running decision has ended."""
        self._answerer.close()

    def decide(
        self,
        state: State = None,
        questions: Questions | None = None,
        **options: Unpack[DecideOptions],
    ) -> Decision:
        """Answer `questions`, a `preset`'s, or the model's own. Raises `OllayaError`.

        With `images` the state may be left out.
        """
        return self._decide(state, questions, options, Progress())

    async def decide_async(
        self,
        state: State = None,
        questions: Questions | None = None,
        **options: Unpack[DecideOptions],
    ) -> Decision:
        """Like `decide`, for asyncio and trio.

        Cancelling it stops the work at the next chunk of rows.
        """
        progress = Progress()
        try:
            return await self._turns.run(partial(self._decide, state, questions, options, progress))
        finally:
            progress.abandon()

    @overload
    def decide_many(
        self,
        states: Iterable[State],
        questions: Questions | None = None,
        *,
        return_errors: Literal[False] = False,
        **options: Unpack[DecideOptions],
    ) -> Iterator[Decision]: ...

    @overload
    def decide_many(
        self,
        states: Iterable[State],
        questions: Questions | None = None,
        *,
        return_errors: bool,
        **options: Unpack[DecideOptions],
    ) -> Iterator[Result]: ...

    def decide_many(
        self,
        states: Iterable[State],
        questions: Questions | None = None,
        *,
        return_errors: bool = False,
        **options: Unpack[DecideOptions],
    ) -> Iterator[Result]:
        """Yield each state's decision, in order. States are read and answered a batch at a time.

        A state that cannot be answered raises when its turn comes. With `return_errors`, its
        `OllayaError` is yielded instead.
        """
        answer = self._answerer.prepare(self._body(questions, options), Progress())
        ready = batches(map(_state_or_error, rows_of(states)), lambda state: len(str(state)))
        results = (result for batch in ready for result in _answer_some(answer, batch))
        return results if return_errors else _raising(results)

    def _decide(
        self, state: State, questions: Questions | None, options: DecideOptions, progress: Progress
    ) -> Decision:
        state = "" if state is None and options.get("images") else state
        body = self._body(questions, options) | as_json({"state": state})
        if body["state"] is None:
            raise bad_state(None)
        (result,) = self._answerer.prepare(body, progress)([body["state"]])
        if isinstance(result, OllayaError):
            raise result
        if not body.get("images") and _abstains_as_empty(body["state"], result):
            raise InvalidInput(Unanswerable.EMPTY_STATE.value)
        return result

    def _body(self, questions: Questions | None, options: DecideOptions) -> JsonObject:
        if unknown := options.keys() - DecideOptions.__annotations__.keys():
            raise TypeError(f"decide() got an unexpected keyword argument {min(unknown)!r}")
        body = {"model": self.name, "state": "", "questions": questions, **options}
        if "images" in options:
            body["images"] = [_encoded(image) for image in options["images"]]
        return as_json(body)


class _InProcess:
    def __init__(self, local: LocalModel) -> None:
        self._local = local
        self.close = local.close

    def prepare(
        self, body: JsonObject, progress: Progress
    ) -> Callable[[Sequence[object]], list[Result]]:
        planner = self._local.planner(parse_decide(body))

        def answer(states: Sequence[object]) -> list[Result]:
            plans: list[Plan | OllayaError] = list(map(planner.plan_or_refuse, states))
            _refuse_open_questions(plans)
            decided = self._local.carry_out(plans, progress.check)
            return [each.decision if isinstance(each, Decided) else each for each in decided]

        return answer


def load(
    name: str,
    *,
    pull: bool = False,
    models: Folder | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> Model:
    """Load a model from the store; with `pull`, download it first if it is not there.

    The other arguments take the place of `OLLAYA_MODELS`, `OLLAYA_THREADS` and `OLLAYA_DEVICE`.
    """
    store = open_store(name, models, OLLAYA_THREADS=threads, OLLAYA_DEVICE=device)
    if (parsed := store.settings.name(name)).full in STAND_INS:
        return Model(str(parsed), STAND_INS[parsed.full])
    local = LocalModel(store, name, Progress() if pull else None)
    return Model(str(local.model.name), _InProcess(local))


def pull(
    name: str,
    *,
    models: Folder | None = None,
    progress: Callable[[dict[str, Any]], None] | None = None,
) -> None:
    """Download a model. `progress` is given each line that `/api/pull` would stream."""
    reporter = Progress(progress) if progress else Progress()
    store = open_store(name, models)
    if store.settings.name(name).full not in STAND_INS:
        pull_into(store, name, reporter)
    reporter.status("success")


def open_store(name: str, models: Folder | None, **overrides: object) -> ModelStore:
    """Check the model's name, and return the store that the settings and overrides name."""
    overrides["OLLAYA_MODELS"] = models and os.fspath(models)
    validate({"model": name}, NamedModel)
    given = {variable: str(value) for variable, value in overrides.items() if value is not None}
    return ModelStore(Settings.from_environment({**os.environ, **given}))


def as_json(body: object) -> JsonObject:
    """Return the body as a server would have seen it, by a trip through JSON and back."""
    try:
        return dict(jsontext.parse(json.dumps(plain(body)), mend=jsontext.with_whole_state))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidJson(f"the request is not JSON: {error}") from None


def _refuse_open_questions(plans: Sequence[Plan | OllayaError]) -> None:
    """Raise for a noul that has no yes or no: it is a mistake in the program, not in a state."""
    for plan in plans:
        if not isinstance(plan, Plan):
            continue
        for key, cause in plan.unanswerable.items():
            if cause is Unanswerable.OPEN_QUESTION:
                raise InvalidInput(f"the question {key} cannot be answered: {cause.value}")


def _abstains_as_empty(state: object, decision: Decision) -> bool:
    """Whether the state is empty and the model abstained. The test double answers even then."""
    return is_empty(state) and any(a.abstain == "unanswerable" for a in decision.answers.values())


def _state_or_error(state: State) -> object:
    try:
        return as_json({"state": state})["state"]
    except InvalidJson as error:
        return error


def _answer_some(
    answer: Callable[[Sequence[object]], list[Result]], states: Sequence[object]
) -> Iterator[Result]:
    answers = iter(answer([state for state in states if not isinstance(state, OllayaError)]))
    return (state if isinstance(state, OllayaError) else next(answers) for state in states)


def _raising(results: Iterable[Result]) -> Iterator[Decision]:
    for index, result in enumerate(results):
        if isinstance(result, OllayaError):
            raise type(result)(f"row {index}: {result}", result.issues)
        yield result


def _encoded(image: bytes | os.PathLike[str] | str | Picture) -> str:
    if isinstance(image, str):
        return image
    if isinstance(image, os.PathLike):
        return photos.encoded(Path(image))
    if isinstance(image, bytes | bytearray | memoryview):
        return base64.b64encode(image).decode()
    if not hasattr(image, "getexif"):
        raise InvalidInput(
            f"an image is bytes, a Path, base64 or a Pillow image, not a {type(image).__name__}"
        )
    from ollaya.backends.images import as_shown

    options: dict[str, Any] = {"quality": 95, "subsampling": 0, "exif": image.getexif()}
    as_shown(cast("Image.Image", image)).save(file := io.BytesIO(), "JPEG", **options)
    return base64.b64encode(file.getvalue()).decode()
