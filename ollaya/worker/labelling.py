"""A project while it is being labelled: it picks rows, and measures the labels in the row store.

The daemon writes the labels, so that none waits for this process or is lost with it.
"""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from attrs import asdict

from ollaya.core.questions import Question
from ollaya.datasets import pool, stored_labels
from ollaya.datasets.examples import cleaned
from ollaya.datasets.own_columns import CHOSEN, SKIPPED
from ollaya.evaluation.metrics import is_doubtful
from ollaya.labeller.learner import Estimate, GivenLabel, QuestionLabels
from ollaya.labeller.opening import encode
from ollaya.labeller.picker import Picker, Standing
from ollaya.layouts.taught.landmarks import Floats
from ollaya.store.projects import Project
from ollaya.store.rows import listing
from ollaya.store.rows.collection import Doubt
from ollaya.store.rows.owners import project_owner
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.settings import TEXT_ENCODER, text_mode_for
from ollaya.util.jsontext import JsonObject
from ollaya.worker import orders
from ollaya.worker.context import Context, for_the_page

# Past this many points, every second one of a question's history goes.
_MOST_POINTS = 200
# More labels would make each guess slow, and hardly better.
_MOST_LABELLED = 1300
# A client that asks for no rows for this long has left, and its rows go to others.
_HOLDING_SECONDS = 600


class _Holding(NamedTuple):
    """The texts that a client was last given, each with its pick."""

    picks: dict[int, str]
    since: float


def named_encoder(project: Project) -> str | None:
    """Return the project's encoder, or None for English, where `teach` chooses."""
    return None if project.encoder == TEXT_ENCODER else project.encoder


class OpenProject:
    """One project's labelling. Estimates take several fits, so another thread makes them."""

    def __init__(self, context: Context, project_id: str) -> None:
        project, self._folder = context.enter(project_id)
        self._store = context.store.rows
        self._owner = project_owner(project_id)
        with self._store.reading(self._owner) as collection:
            self._serial = collection.totals.serial
            self._questions = stored_labels.questions_in(collection)
            asked = list(self._questions.values())
            rows = listing.for_labelling(collection, _MOST_LABELLED, pool.MOST_TEXTS)
            examples = [
                stored_labels.example_of(collection, r, n, asked) for n, r in enumerate(rows)
            ]
        examples = cleaned(examples, text_mode_for(project.text, asked))
        encoder = named_encoder(project)
        encoded = encode(
            context.store, examples, asked, encoder, self._folder.rows, context.progress
        )
        self._picker = Picker(encoded.features, encoded.starter)
        self._notes = for_the_page(encoded.notes)
        # Both by a stored row's key. Rows that differ only in markup are one text.
        self._indexes = {
            each.where: self._picker.indexes[each.key]
            for each in examples
            if each.key in self._picker.indexes
        }
        self._rows = {row.key: row for row in rows if row.values or row.is_skipped}
        self._holdings: dict[str, _Holding] = {}
        self._history = self._folder.read_progress()["history"]
        self._estimates: JsonObject = {}
        self._background = ThreadPoolExecutor(1)
        self._start_measuring(self._standing())

    def carry_out(self, order: orders.LabellingOrder) -> JsonObject:
        standing = self._standing()
        if isinstance(order, orders.Next):
            return {"rows": self._next(standing, order), "notes": self._notes}
        if self._measuring.done():
            self._measuring.result()
            if self._measured_serial == self._serial:
                return {"questions": self._estimates, "current": True}
            self._start_measuring(standing)
        return {"questions": self._estimates, "current": False}

    def _next(self, standing: Standing, order: orders.Next) -> list[JsonObject]:
        now = time.monotonic()
        self._holdings = {
            client: each
            for client, each in self._holdings.items()
            if now - each.since < _HOLDING_SECONDS
        }
        own = self._holdings.pop(order.client, _Holding({}, now)).picks
        elsewhere = {index for each in self._holdings.values() for index in each.picks}
        elsewhere |= {
            self._indexes[key]
            for key, row in self._rows.items()
            if key in self._indexes and not row.is_uploaded
        }
        rows = self._picker.next(
            standing._replace(picks={**own, **standing.picks}), order.count, elsewhere
        )
        self._holdings[order.client] = _Holding({row._index: row._pick for row in rows}, now)
        return [
            {
                "id": f"{row._pick}-{self._key(row._index)}",
                "state": row.state,
                "guesses": row.guesses,
            }
            for row in rows
        ]

    def _key(self, index: int) -> str:
        return self._picker.texts[index].rows[0].where

    def _standing(self) -> Standing:
        """Return the labels as they are now, reading only those that have changed."""
        with self._store.reading(self._owner) as collection:
            self._rows |= {row.key: row for row in listing.changed_since(collection, self._serial)}
            self._serial = collection.totals.serial
            self._questions = stored_labels.questions_in(collection)
        latest_last = sorted(self._rows.values(), key=lambda row: -row.rank)
        rows = {
            self._indexes[row.key]: row
            for row in latest_last
            if row.key in self._indexes and (row.values or row.is_skipped)
        }
        given = []
        for key, question in self._questions.items():
            options = {value: place for place, value in enumerate(question.options)}
            own = [
                GivenLabel(index, options[value], row.pick != CHOSEN)
                for index, row in rows.items()
                if (value := row.values.get(key, "")) in options
            ]
            given.append(QuestionLabels(key, len(options), own))
        picks = {index: SKIPPED if row.is_skipped else row.pick for index, row in rows.items()}
        return Standing(self._questions, given, picks)

    def _start_measuring(self, standing: Standing) -> None:
        self._measured_serial = self._serial
        self._measuring = self._background.submit(self._measure, standing)

    def _measure(self, standing: Standing) -> None:
        learner = self._picker.learner
        estimates = {}
        doubts: list[tuple[str, Doubt]] = []
        for each in standing.labels:
            held_out = learner.held_out(each) if len(each.labels) >= FEWEST_ROWS else None
            estimates[each.id] = learner.estimate(each, held_out)
            if held_out is not None:
                doubts += self._doubts(standing.questions[each.id], each.labels, held_out)
        self._history = {
            key: _with_point(self._history.get(key, []), each) for key, each in estimates.items()
        }
        self._estimates = {
            key: asdict(each) | {"history": self._history[key]} for key, each in estimates.items()
        }
        self._folder.write_progress({"history": self._history})
        with self._store.writing(self._owner) as collection:
            # A label that has changed meanwhile is not the one that was doubted.
            if collection.totals.serial == self._measured_serial:
                collection.set_doubts(doubts, keeps_still_wrong=True)

    def _doubts(
        self, question: Question, given: Sequence[GivenLabel], held_out: Floats
    ) -> list[tuple[str, Doubt]]:
        options = list(question.options)
        return [
            (self._key(label.text), Doubt(question.id, options[own.index(max(own))], max(own)))
            for label, own in zip(given, held_out.tolist(), strict=True)
            if is_doubtful(own, label.option)
        ]


def _with_point(history: list[JsonObject], latest: Estimate) -> list[JsonObject]:
    """Return the history with the latest estimate, and without any that an undo took back."""
    points = [point for point in history if point["labels"] < latest.labels]
    if len(points) >= _MOST_POINTS:
        points = points[::2]
    if latest.interval:
        points.append(
            {"labels": latest.labels, "accuracy": latest.accuracy, "interval": latest.interval}
        )
    return points
