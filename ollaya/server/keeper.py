"""Keeps the states on which a taught model was unsure, for the models where that is turned on."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import trio

from ollaya.core.names import ModelName
from ollaya.core.results import Answer, Decision
from ollaya.core.winner import shares
from ollaya.core.wire import answer_json
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner.messages import decode_jobs
from ollaya.server.scheduling.queued import Round
from ollaya.store.kept_states import KeptState, KeptStates, state_id
from ollaya.util import jsontext, limits
from ollaya.util.errors import storage_errors
from ollaya.util.imagefiles import open_images

log = logging.getLogger("ollaya")

T = TypeVar("T")
# A state with any photo.
Arrival = tuple[KeptState, bytes]

SURE_PROBABILITY = 0.8
# States are written together after this long, which spares a memory card.
WRITING_SECONDS = 2
_MOST_WAITING_BYTES = 2 * limits.KEPT_PHOTO_BYTES


def is_unsure(answer: Answer, asked: str) -> bool:
    """Whether the asked model abstained, left the answer to a fallback, or found it doubtful."""
    if answer.abstain == "unanswerable":
        return False
    was_sent_on = answer.model not in (None, asked)
    return bool(answer.abstain) or was_sent_on or max(shares(answer).values()) < SURE_PROBABILITY


class Keeper:
    """Takes states from requests, and writes them in a task of its own."""

    def __init__(self, store: ModelStore, nursery: trio.Nursery) -> None:
        self._store = store
        # By model, then by id.
        self._waiting: dict[ModelName, dict[str, Arrival]] = {}
        self._waiting_bytes = 0
        self._has_arrivals = trio.Event()
        self._turn = trio.Lock()
        nursery.start_soon(self._write_now_and_then)

    async def consider(self, asked: StoredModel, first: Round, results: Sequence[object]) -> None:
        """Keep those of a request's states that the model was unsure of, if that is turned on."""
        if not asked.taught_questions or self._store.settings.read_only:
            return
        name = str(asked.name)
        taught = {question.id for question in asked.taught_questions}
        unsure = {
            index: result
            for index, result in enumerate(results)
            if isinstance(result, Decision)
            and any(is_unsure(a, name) for key, a in result.answers.items() if key in taught)
        }
        if not (unsure and self._states_of(asked.name).is_on):
            return
        arrivals = await trio.to_thread.run_sync(lambda: list(_arrivals(asked, first, unsure)))
        waiting = self._waiting.setdefault(asked.name, {})
        for kept, photo in arrivals:
            if len(waiting) < limits.KEPT_STATES and self._waiting_bytes < _MOST_WAITING_BYTES:
                waiting[kept.id] = kept, photo
                self._waiting_bytes += len(photo) + len(str(kept.state))
        self._has_arrivals.set()

    async def use(self, name: ModelName, work: Callable[[KeptStates], T]) -> T:
        """Do `work` on a model's states, in a thread, once all that have arrived are written."""
        async with self._turn:
            await self._write_waiting()
            with storage_errors(f"use the kept states of {name}"):
                return await trio.to_thread.run_sync(work, self._states_of(name))

    def _states_of(self, name: ModelName) -> KeptStates:
        return KeptStates(self._store.review_folder(name))

    async def _write_now_and_then(self) -> None:
        while True:
            await self._has_arrivals.wait()
            await trio.sleep(WRITING_SECONDS)
            async with self._turn:
                await self._write_waiting()

    async def _write_waiting(self) -> None:
        waiting = self._waiting
        self._waiting = {}
        self._waiting_bytes = 0
        if self._has_arrivals.is_set():
            self._has_arrivals = trio.Event()
        for name, arrivals in waiting.items():
            if (states := self._states_of(name)).is_on:
                try:
                    await trio.to_thread.run_sync(states.add, arrivals.values())
                except OSError as error:
                    log.warning("cannot keep the states of %s: %s", name, error)


def _arrivals(
    asked: StoredModel, first: Round, unsure: Mapping[int, Decision]
) -> Iterator[Arrival]:
    """Yield the unsure states that are small enough, and of the kind that the model learns from."""
    for queued in first.waiting:
        for index, job in zip(
            queued.outlines, decode_jobs(queued.order, queued.model), strict=True
        ):
            if index not in unsure or len(job.images) != min(asked.max_images, 1):
                continue
            photo = open_images(job.images)[0].data if job.images else b""
            size = len(jsontext.compact(job.state))
            if size <= limits.KEPT_TEXT_BYTES and len(photo) <= limits.KEPT_PHOTO_BYTES:
                answers = {key: answer_json(each) for key, each in unsure[index].answers.items()}
                kept = KeptState(
                    id=state_id(job.state, photo),
                    state=job.state,
                    has_photo=bool(photo),
                    kept_at=time.time(),
                    answers=answers,
                )
                yield kept, photo
