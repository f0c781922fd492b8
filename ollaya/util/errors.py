"""The errors of the API. An error's class gives its code and its HTTP status."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

from ollaya.util.advice import Advice, Interface, Message, worded

Location = tuple[str | int, ...]


class Issue(NamedTuple):
    """One validation problem, in pydantic's shape. `loc` leaves out the leading "body"."""

    loc: Location
    msg: str
    type: str = "value_error"
    ctx: Mapping[str, Any] | None = None

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.loc))}: {self.msg}" if self.loc else self.msg

    def to_json(self) -> dict[str, Any]:
        body = {"loc": ["body", *self.loc], "msg": self.msg, "type": self.type}
        return body if self.ctx is None else {**body, "ctx": dict(self.ctx)}


class OllayaError(Exception):
    """The base of every error that Ollaya reports. Its text never quotes a state or a question."""

    code: ClassVar[str] = "INTERNAL"
    status: ClassVar[int] = 500

    def __init_subclass__(cls, code: str | None = None, status: int | None = None) -> None:
        cls.code = code or cls.code
        cls.status = status or cls.status
        # A program's own subclass must not take the place of one of ours.
        if code and cls.__module__.startswith("ollaya."):
            ERRORS_BY_CODE[code] = cls

    def __init__(self, message: Message, issues: Iterable[Issue] = ()) -> None:
        super().__init__(str(message))
        self.message = message
        self.issues = tuple(issues)

    def word_for(self, interface: Interface) -> None:
        """Have its text give any remedy in that interface's words, and not the command's."""
        if isinstance(self.message, Advice):
            self.args = (worded(self.message, interface),)

    @classmethod
    def of(cls, *issues: Issue) -> Self:
        return cls("; ".join(map(str, issues)), issues)

    def to_json(self) -> dict[str, Any]:
        body: dict[str, Any] = {"error": str(self), "code": self.code}
        if self.issues:
            body["detail"] = [issue.to_json() for issue in self.issues]
        return body


ERRORS_BY_CODE: dict[str, type[OllayaError]] = {OllayaError.code: OllayaError}


def error_from_json(body: Mapping[str, Any]) -> OllayaError:
    issues = [
        Issue(tuple(issue["loc"][1:]), issue["msg"], issue["type"], issue.get("ctx"))
        for issue in body.get("detail", ())
    ]
    return ERRORS_BY_CODE.get(body.get("code", ""), OllayaError)(body["error"], issues)


class InvalidJson(OllayaError, code="INVALID_JSON", status=400):
    """The body is absent, not JSON, not an object, or past a limit on its shape."""


class InvalidInput(OllayaError, code="INVALID_INPUT", status=400):
    """A file, label, flag or setting cannot be used."""


class BadFlags(InvalidInput):
    """A command's flags are wrong in themselves, or together."""


class Unauthorized(OllayaError, code="UNAUTHORIZED", status=401):
    """The API key is missing or wrong."""


class Forbidden(OllayaError, code="FORBIDDEN", status=403):
    """The origin, the host or the change is not allowed."""


class ModelNotFound(OllayaError, code="MODEL_NOT_FOUND", status=404):
    """The store, or on a pull the registry, has no such model."""


class NotFound(OllayaError, code="NOT_FOUND", status=404):
    """No such path, preset, project or kept state."""


class MethodNotAllowed(OllayaError, code="METHOD_NOT_ALLOWED", status=405):
    """The path takes other methods."""


class RequestTimeout(OllayaError, code="REQUEST_TIMEOUT", status=408):
    """The body did not arrive in time."""


class OperationInProgress(OllayaError, code="OPERATION_IN_PROGRESS", status=409):
    """A pull, create or import is writing that name."""


class RequestTooLarge(OllayaError, code="REQUEST_TOO_LARGE", status=413):
    """The body is past the limit, before or after decoding."""


class UnsupportedEncoding(OllayaError, code="UNSUPPORTED_ENCODING", status=415):
    """The body is compressed with something other than zstd."""


class InvalidRequest(OllayaError, code="INVALID_REQUEST", status=422):
    """The request breaks the rules that `issues` lists."""


class TooManyOptions(InvalidRequest, code="TOO_MANY_OPTIONS", status=422):
    """A question's options do not fit the model."""


class InputTooLong(InvalidRequest, code="INPUT_TOO_LONG", status=422):
    """The state, or the request as a whole, has too many tokens."""


class StateTruncated(InvalidRequest, code="STATE_TRUNCATED", status=422):
    """The state would be cut, which `/v1/*` refuses."""


class ModelLoadFailed(OllayaError, code="MODEL_LOAD_FAILED", status=500):
    """The model is damaged, too large for the memory, or too slow to load."""


class InferenceFailed(OllayaError, code="INFERENCE_FAILED", status=500):
    """The model failed or its process died during this request."""


class SelfTestFailed(OllayaError, code="SELF_TEST_FAILED", status=500):
    """A library model gave a wrong answer to a known case."""


class StorageError(OllayaError, code="STORAGE_ERROR", status=500):
    """The store cannot be read or written."""


class UnsupportedModel(OllayaError, code="UNSUPPORTED_MODEL", status=501):
    """This install cannot run that format, layout or architecture."""


class NotImplementedRoute(OllayaError, code="NOT_IMPLEMENTED", status=501):
    """The route is reserved."""


class RegistryError(OllayaError, code="REGISTRY_ERROR", status=502):
    """The registry or the hub is unreachable or gave a bad reply."""


class DigestMismatch(OllayaError, code="DIGEST_MISMATCH", status=502):
    """Bytes do not hash to the digest that names them."""


class RemoteError(OllayaError, code="REMOTE_ERROR", status=502):
    """A remote model's server is unreachable or gave a bad reply."""


class RemoteLoop(RemoteError, code="REMOTE_LOOP", status=502):
    """Servers send a request on to each other in a circle."""


class RemoteTimeout(RemoteError, code="REMOTE_TIMEOUT", status=504):
    """A remote model did not answer within `OLLAYA_REMOTE_TIMEOUT`."""


class RemoteRefusal(InvalidRequest, code="REMOTE_REFUSAL", status=422):
    """A remote model does not take this state or these questions."""


class QueueFull(OllayaError, code="QUEUE_FULL", status=503):
    """Too much work is waiting."""


class NotReady(OllayaError, code="NOT_READY", status=503):
    """The preloaded models are not loaded yet."""


class DecideTimeout(OllayaError, code="DECIDE_TIMEOUT", status=504):
    """The model worked on this request for longer than `OLLAYA_DECIDE_TIMEOUT`."""


class DeadlineExceeded(OllayaError, code="DEADLINE_EXCEEDED", status=504):
    """The request was not answered within its own `X-Ollaya-Timeout-Ms`."""


class NoServer(OllayaError, code="NO_SERVER", status=503):
    """Nothing that speaks the API answers at `OLLAYA_HOST`. Only a client raises it."""


class Abandoned(Exception):
    """Nobody waits for this work any more, so it stopped."""


@contextmanager
def storage_errors(action: str) -> Iterator[None]:
    """Report a disk fault during `action` with its cause."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot {action}: {error}") from error


def traceback_without_text(error: BaseException) -> str:
    """Return where a bug struck.

    An exception's own message could quote a state, so it is left out.
    """
    import traceback

    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(traceback_without_text, error.exceptions))
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__qualname__


def type_names(error: BaseException) -> str:
    """Return what went wrong, in one line that cannot quote a request."""
    if isinstance(error, BaseExceptionGroup):
        return ", ".join(dict.fromkeys(map(type_names, error.exceptions)))
    return type(error).__qualname__
