"""One blob, fetched in ranges that survive a dropped connection or a restart."""

import json
import math
import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from attrs import asdict, define

from ollaya.models.model_store import ModelStore
from ollaya.sources.web import FetchFailed, Web, ended_early, read_some
from ollaya.store import files
from ollaya.store.manifest import BadDocument, Layer, structure
from ollaya.store.progress import Progress
from ollaya.util.errors import Abandoned, DigestMismatch
from ollaya.util.limits import MIB

PART_BYTES = 64 * MIB
_MOST_PARTS = 16
_CONNECTIONS = 8
_REPORT_SECONDS = 0.25


@define
class Part:
    """One range of a download, and how much of it has arrived."""

    offset: int
    size: int
    completed: int = 0

    @property
    def remaining(self) -> range:
        return range(self.offset + self.completed, self.offset + self.size)


def split(size: int) -> list[Part]:
    count = max(1, min(_MOST_PARTS, math.ceil(size / PART_BYTES)))
    edges = [size * index // count for index in range(count + 1)]
    return [Part(edges[index], edges[index + 1] - edges[index]) for index in range(count)]


class _RangesIgnored(Exception):
    pass


class Download:
    """Fetches one blob into the store."""

    def __init__(
        self, store: ModelStore, web: Web, layer: Layer, url: str, progress: Progress
    ) -> None:
        self._store = store
        self._web = web
        self._layer = layer
        self._url = url
        self._progress = progress
        self._final = store.blob_path(layer)
        self._partial, self._ledger = partial_paths(store, layer)

    def run(self) -> None:
        """Download the blob unless it is there. Afterwards it is known to hash to its name."""
        layer = self._layer
        with files.locked(self._store.blob_lock(layer), when_busy=self._follow_other_download):
            if not (self._store.has_blob(layer) and self._is_intact(self._final)):
                self._download()
        self._progress.transferred(layer, layer.size)

    def _follow_other_download(self) -> None:
        self._progress.transferred(self._layer, resumable_bytes(self._store, self._layer))

    def _is_intact(self, path: Path) -> bool:
        return files.file_digest(path, self._progress.check) == self._layer.digest

    def _download(self) -> None:
        # After a power cut the ledger can be ahead of the disk, so a resumed file gets two tries.
        for parts in _saved_parts(self._store, self._layer), split(self._layer.size):
            if not parts:
                continue
            try:
                self._fetch(parts, use_ranges=True)
            except _RangesIgnored:
                self._fetch([Part(0, self._layer.size)], use_ranges=False)
            if self._is_intact(self._partial):
                self._ledger.unlink(missing_ok=True)
                files.commit(self._partial, self._final)
                return
            self._ledger.unlink(missing_ok=True)
            self._partial.unlink()
        raise DigestMismatch(
            f"the download of {self._layer.digest} has other bytes and was discarded; pull again"
        )

    def _fetch(self, parts: list[Part], use_ranges: bool) -> None:
        descriptor = os.open(self._partial, os.O_WRONLY | os.O_CREAT, 0o666)
        transfer = _Transfer(self._web, self._url, descriptor, parts, use_ranges)
        try:
            os.ftruncate(descriptor, self._layer.size)
            transfer.start()
            while True:
                self._save(parts)
                self._progress.transferred(self._layer, sum(part.completed for part in parts))
                if transfer.asked_waits:
                    self._progress.announce_wait(max(transfer.asked_waits))
                    transfer.asked_waits.clear()
                if transfer.ended.wait(_REPORT_SECONDS):
                    break
        finally:
            transfer.stop()
            os.close(descriptor)
            with suppress(OSError):
                self._save(parts)
        if transfer.failure:
            raise transfer.failure

    def _save(self, parts: list[Part]) -> None:
        draft = self._ledger.with_suffix(".draft")
        draft.write_text(json.dumps([asdict(part) for part in parts]))
        draft.replace(self._ledger)


class _Transfer:
    """Threads that fill the parts in. Stopping does not wait for one that is stuck in a read."""

    def __init__(
        self, web: Web, url: str, descriptor: int, parts: list[Part], use_ranges: bool
    ) -> None:
        self._web = web
        self._url = url
        self._descriptor = descriptor
        self._use_ranges = use_ranges
        self._parts = parts
        self._waiting = deque(part for part in parts if part.remaining)
        self._size = sum(part.size for part in parts)
        self._writing = threading.Lock()
        self.ended = threading.Event()
        self.failure: Exception | None = None
        # The seconds that the server has asked to be left alone for, until they are reported.
        self.asked_waits: list[float] = []

    def start(self) -> None:
        if not self._waiting:
            self.ended.set()
        for _ in range(min(_CONNECTIONS, len(self._waiting))):
            threading.Thread(target=self._work, daemon=True).start()

    def stop(self, failure: Exception | None = None) -> None:
        with self._writing:
            if not self.ended.is_set():
                self.failure = failure
                self.ended.set()

    def _work(self) -> None:
        try:
            while not self.ended.is_set():
                self._complete(self._waiting.popleft())
        except IndexError:
            return
        except Exception as error:
            self.stop(error)

    def _complete(self, part: Part) -> None:
        waits = self._web.patience.retry_waits
        failures = 0
        furthest = part.completed
        while part.remaining:
            try:
                self._read(part)
            except FetchFailed as error:
                # Measured from the furthest point, or a server without ranges could loop for ever.
                if part.completed > furthest:
                    failures = 0
                    furthest = part.completed
                if not error.may_pass or failures == len(waits):
                    raise
                self.asked_waits.append(error.wait)
                if self.ended.wait(max(waits[failures], error.wait)):
                    raise Abandoned from None
                failures += 1

    def _read(self, part: Part) -> None:
        if not self._use_ranges:
            part.completed = 0
        wanted = None if len(part.remaining) == self._size else part.remaining
        with self._web.open(self._url, wanted) as response:
            given = response.headers.get("Content-Range", "")
            if wanted and (
                response.status != 206 or not given.startswith(f"bytes {wanted.start}-")
            ):
                raise _RangesIgnored
            while part.remaining:
                chunk = read_some(response, min(files.CHUNK, len(part.remaining)))
                if not chunk:
                    raise ended_early(response)
                self._write(part, chunk)

    def _write(self, part: Part, chunk: bytes) -> None:
        with self._writing:
            if self.ended.is_set():
                raise Abandoned
            while chunk:
                written = os.pwrite(self._descriptor, chunk, part.remaining.start)
                part.completed += written
                chunk = chunk[written:]
            if not any(other.remaining for other in self._parts):
                self.ended.set()


def partial_paths(store: ModelStore, layer: Layer) -> tuple[Path, Path]:
    """Return the unfinished file, and the ledger of its parts."""
    final = store.blob_path(layer)
    return final.with_name(f"{final.name}-partial"), final.with_name(f"{final.name}-partial.json")


def resumable_bytes(store: ModelStore, layer: Layer) -> int:
    return sum(part.completed for part in _saved_parts(store, layer))


def _saved_parts(store: ModelStore, layer: Layer) -> list[Part]:
    partial, ledger = partial_paths(store, layer)
    try:
        parts: list[Part] = structure(json.loads(ledger.read_bytes()), list[Part], "ledger")
        is_whole = partial.stat().st_size == layer.size == sum(part.size for part in parts)
    except (FileNotFoundError, ValueError, BadDocument):
        return []
    in_bounds = all(
        0 <= p.completed <= p.size and 0 <= p.offset <= layer.size - p.size for p in parts
    )
    return parts if is_whole and in_bounds else []
