"""Asks the server of `OLLAYA_REMOTE_URL`, with the retries of TypeSafe's SDK."""

import logging
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from attrs import evolve

from ollaya import __version__
from ollaya.core.answerable import is_empty
from ollaya.core.cleaning import clean
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.remote import wire
from ollaya.remote.outages import Outage
from ollaya.remote.posting import Response, post
from ollaya.settings import Settings
from ollaya.util import limits
from ollaya.util.errors import (
    InputTooLong,
    Issue,
    OllayaError,
    RemoteError,
    RemoteLoop,
    RemoteRefusal,
    StateTruncated,
)
from ollaya.util.retry_after import asked_wait

log = logging.getLogger("ollaya")

_RETRY_WAITS = (0.5, 1.0)
_JITTER = 0.25
_REMEDIES = {
    401: "check OLLAYA_REMOTE_KEY",
    403: "check OLLAYA_REMOTE_KEY, and that the server answers to this host name",
    404: "check that the server has this model, and OLLAYA_REMOTE_URL",
}
_LOOP = "the request came back to a server that had sent it on; check each OLLAYA_REMOTE_URL"


class RemoteServer:
    """The other server, for any number of threads."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Its name in `Via`, by which it knows a request that has been here.
        self._name = f"ollaya-{secrets.token_hex(8)}"
        self._outages = defaultdict[str, Outage](Outage)

    def evaluate_many(
        self, remote_name: str, jobs: Sequence[Job], check: Callable[[], None]
    ) -> list[RawResult | OllayaError]:
        """Return each job's result or error. `check` raises once nobody waits for them."""
        results: list[RawResult | OllayaError] = []
        failure: RemoteError | None = None
        for job in jobs:
            try:
                results.append(failure or self._evaluate(remote_name, job, check))
            except RemoteRefusal as error:
                results.append(error)
            except RemoteError as error:
                # The rest of the batch would only wait for the same failure.
                failure = self._named(remote_name, error)
                results.append(failure)
        return results

    def _evaluate(self, remote_name: str, job: Job, check: Callable[[], None]) -> RawResult:
        state, set_aside = clean(job.state, job.text)
        if is_empty(state) and not job.images:
            even = [Logits([0.0] * len(question.options)) for question in job.questions]
            return RawResult(even, state_cleaned=set_aside, state_empty=True)
        if self._name in job.via:
            raise RemoteLoop(_LOOP)
        outage = self._outages[remote_name]
        if job.can_be_passed_over and (failure := outage.failure_that_stands()):
            raise type(failure)(failure.message)
        started = time.monotonic_ns()
        waits = () if outage.failure and job.can_be_passed_over else _RETRY_WAITS
        try:
            response = self._send(remote_name, evolve(job, state=state), waits, check)
            result = _result(remote_name, job, response)
        except RemoteLoop:
            raise
        except RemoteError as error:
            if not outage.failure:
                log.warning("%s", self._named(remote_name, error))
            outage.begin(error)
            raise
        outage.end()
        return evolve(result, nanoseconds=time.monotonic_ns() - started, state_cleaned=set_aside)

    def _send(
        self, remote_name: str, job: Job, waits: Sequence[float], check: Callable[[], None]
    ) -> Response:
        """Return the last try's reply. Each of the `waits` comes before one more try."""
        if not (address := self._settings.remote_address):
            raise RemoteError("OLLAYA_REMOTE_URL is not set; set it, and start the server again")
        body = wire.request_body(remote_name, job)
        deadline = time.monotonic() + self._settings.remote_timeout
        check()
        for backoff in waits:
            wait = backoff * (1 - _JITTER * random.random())
            try:
                left = deadline - time.monotonic()
                response = post(address, "/v1/systemone", body, self._headers(job), left)
            except RemoteError:
                if time.monotonic() + wait >= deadline:
                    raise
            else:
                wait = asked_wait(response.status, response.headers) or wait
                if not _may_pass(response) or time.monotonic() + wait >= deadline:
                    return response
            time.sleep(wait)
            check()
        return post(address, "/v1/systemone", body, self._headers(job), deadline - time.monotonic())

    def _headers(self, job: Job) -> dict[str, str]:
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"ollaya/{__version__}",
            "Via": ", ".join(f"1.1 {name}" for name in (*job.via, self._name)),
        }
        if key := self._settings.remote_key:
            headers["Authorization"] = f"Bearer {key}"
        return headers

    def _named(self, remote_name: str, error: RemoteError) -> RemoteError:
        address = self._settings.remote_address
        place = f" at {address.url}" if address else ""
        return type(error)(f"the remote model {remote_name}{place} failed: {error}")


def _may_pass(response: Response) -> bool:
    is_passing = response.status in (408, 429) or response.status >= 500
    return is_passing and wire.error_code(response.body) != RemoteLoop.code


def _result(remote_name: str, job: Job, response: Response) -> RawResult:
    status = response.status
    if len(response.body) > limits.BODY_BYTES:
        raise RemoteError(f"its reply is larger than {limits.BODY_BYTES:,} bytes")
    if status == 200:
        return wire.raw_result(job, response.body)
    code = wire.error_code(response.body)
    if code == RemoteLoop.code:
        raise RemoteLoop(_LOOP)
    if status == 413 or code in (InputTooLong.code, StateTruncated.code):
        message = f"it is too long for the remote model {remote_name}"
        raise RemoteRefusal.of(Issue(("state",), message, "too_long"))
    answered = f"answered {status} {code}".strip()
    if status in (400, 422):
        message = f"the remote model {remote_name} {answered}; check that it takes these questions"
        raise RemoteRefusal.of(Issue(("questions",), message + " and images" * bool(job.images)))
    remedy = _REMEDIES.get(status)
    if 300 <= status < 400:
        remedy = "redirects are not followed, so set OLLAYA_REMOTE_URL to the final address"
    raise RemoteError(f"it {answered}; {remedy}" if remedy else f"it {answered}")
