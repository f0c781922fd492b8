"""Keeps the states on which a taught model was unsure, for the models where that is turned on."""

import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import trio

from ollaya.core.names import ModelName
from ollaya.core.results import Answer, Decision
from ollaya.core.winner import shares
from ollaya.core.wire import answer_json
from ollaya.datasets.examples import key_of
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner.messages import decode_jobs
from ollaya.server.first_kept_states import first_format_files, move_first_format
from ollaya.server.scheduling.queued import Round
from ollaya.store import files
from ollaya.store.rows.kept_states import Arrival, KeptStates
from ollaya.store.rows.owners import RowStore
from ollaya.util import jsontext, limits
from ollaya.util.errors import OllayaError, storage_errors
from ollaya.util.imagefiles import open_images

log = logging.getLogger("ollaya")

T = TypeVar("T")

SURE_PROBABILITY = 0.8
# States are written together after this long, which spares a memory card.
WRITING_SECONDS = 2
# A state that a page shows does not expire until that page has been silent for this long.
_HOLDING_SECONDS = 600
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
        # Likewise: when each was last on a page.
        self._held: dict[ModelName, dict[str, float]] = {}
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
        if not (unsure and self.is_on(asked.name)):
            return
        arrivals = await trio.to_thread.run_sync(lambda: list(_arrivals(asked, first, unsure)))
        waiting = self._waiting.setdefault(asked.name, {})
        for each in arrivals:
            if len(waiting) < limits.KEPT_STATES and self._waiting_bytes < _MOST_WAITING_BYTES:
                waiting[each.key] = each
                self._waiting_bytes += len(each.photo) + len(str(each.state))
        self._has_arrivals.set()

    def is_on(self, name: ModelName) -> bool:
        # A folder says so, as a decision must never wait for the database.
        return self._store.review_folder(name).is_dir()

    async def turn(self, name: ModelName, *, on: bool) -> None:
        change = files.make_private_folder if on else files.remove_tree
        async with self._turn:
            with storage_errors(f"keep the states of {name}"):
                change(self._store.review_folder(name))

    def hold(self, name: ModelName, keys: Collection[str]) -> None:
        """Keep these from expiring for a while, as somebody is looking at them."""
        now = trio.current_time()
        held = self._held.get(name, {}) | dict.fromkeys(keys, now)
        latest = sorted(held, key=held.__getitem__)[-limits.KEPT_STATES :]
        self._held[name] = {key: held[key] for key in latest}

    async def use(
        self, name: ModelName, work: Callable[[KeptStates], T], *, writes: bool = False
    ) -> T:
        """Do `work` on a model's states, in a thread, once all that have arrived are written."""
        async with self._turn:
            await self._write_waiting()
            return await trio.to_thread.run_sync(self._use, name, work, writes)

    def _use(self, name: ModelName, work: Callable[[KeptStates], T], writes: bool) -> T:
        store = self._store
        rows = store.rows
        owner = store.rows_owner(name)
        with storage_errors(f"use the kept states of {name}"):
            if old_files := first_format_files(store, name):
                with ExitStack() as stack:
                    if store.settings.read_only:
                        # It may not move them, so it reads them into a store that it throws away.
                        rows = RowStore(Path(stack.enter_context(TemporaryDirectory())) / "rows")
                    own = stack.enter_context(rows.writing(owner, creates=True))
                    move_first_format(store, name, old_files, KeptStates(own, owner))
                    if store.settings.read_only:
                        return work(KeptStates(own, owner))
                for path in store.review_folder(name).iterdir():
                    path.unlink()
            is_stored = store.manifest_path(name).exists()
            with rows.writing(owner, creates=is_stored) if writes else rows.reading(owner) as own:
                result = work(KeptStates(own, owner))
            if writes:
                rows.sweep_photos()
            return result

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
            if not self.is_on(name):
                continue
            oldest = trio.current_time() - _HOLDING_SECONDS
            held = {key for key, since in self._held.get(name, {}).items() if since > oldest}
            try:
                keeping = partial(_keep, arrivals.values(), held)
                await trio.to_thread.run_sync(self._use, name, keeping, True)
            except OllayaError as error:
                log.warning("cannot keep the states of %s: %s", name, error)


def _keep(arrivals: Collection[Arrival], held: Collection[str], states: KeptStates) -> None:
    # A model that was removed meanwhile has no collection.
    if states.collection.id:
        for arrival in arrivals:
            states.add(arrival)
        states.expire(held)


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
                yield Arrival(key_of(job.state, photo), job.state, photo, time.time(), answers)
