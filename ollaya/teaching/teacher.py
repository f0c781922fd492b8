"""`--teacher`: another model's answers stand in for the labels."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from attrs import evolve

from ollaya.core.questions import Question
from ollaya.datasets.examples import Example
from ollaya.evaluation.outcomes import each_outcome
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel, find_or_pull
from ollaya.store.progress import Progress
from ollaya.teaching.training_rows import TrainingRows
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput

_NO_ANSWER = -1


class Teacher:
    """A model whose answers cost time or money, so a file keeps them until they are taught."""

    def __init__(self, store: ModelStore, name: str, taught: str, progress: Progress) -> None:
        self._store = store
        self._progress = progress
        self._model = find_or_pull(store, name, progress)
        self._journal = _journal_path(store, self._model, taught)

    def labelled(self, rows: TrainingRows, *, keeps_questions: bool) -> TrainingRows:
        """Return the rows with the teacher's answers as their only labels.

        A question that it cannot answer is left out, unless the model `keeps_questions`.
        """
        answers = self._answers(rows.labelled)
        labelled = []
        for row in rows.labelled:
            own = {question.id: answers[_key(row, question)] for question in row.questions}
            if labels := {key: option for key, option in own.items() if option != _NO_ANSWER}:
                labelled.append(evolve(row, labels=labels, is_chosen=False))
        answered = {key for row in labelled for key in row.labels}
        left_out = ", ".join(q.id for q in rows.questions if q.id not in answered)
        problem = f"{self._model.name} cannot answer {left_out}"
        if not answered:
            raise InvalidInput(f"{problem}; `ollaya run` says why")
        warnings = [f"{problem}, so that is not taught"] if left_out else []
        return evolve(
            rows,
            questions=[q for q in rows.questions if keeps_questions or q.id in answered],
            labelled=labelled,
            warnings=[*rows.warnings, *warnings],
        )

    def forget(self) -> None:
        """Delete the kept answers, as a remote model can change under its name."""
        self._journal.unlink(missing_ok=True)

    def _answers(self, rows: Sequence[Example]) -> dict[str, int]:
        """Return the option that it gives for each `_key`, asking only for what is not kept."""
        self._journal.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._journal.open("a+", buffering=1) as journal:
            journal.seek(0)
            # A line that a kill cut short lacks its full stop.
            kept = re.findall(r"([0-9a-f]{32}) (-?\d+)\.", journal.read())
            answers = {key: int(option) for key, option in kept}
            left = [row for row in rows if any(_key(row, q) not in answers for q in row.questions)]
            if done := len(rows) - len(left):
                self._progress.status(f"{self._model.name} has answered {done:,} rows already")
            with closing(LocalModel(self._store, self._model)) as model:
                for outcome in each_outcome(model, left, self._progress):
                    key = _key(outcome.example, outcome.question)
                    is_open = outcome.abstain == "unanswerable"
                    answers[key] = _NO_ANSWER if is_open else outcome.answer
                    journal.write(f"{key} {answers[key]}.\n")
        return answers


def _key(row: Example, question: Question) -> str:
    return _digest(row.state, row.key, question.id, question.instructions, question.options)


def _journal_path(store: ModelStore, teacher: StoredModel, taught: str) -> Path:
    digests = [model.digest for model in resolve.with_all_it_needs(store, teacher)]
    return store.embeddings_folder / _digest(taught, digests, store.settings.remote_address)


def _digest(*parts: object) -> str:
    return hashlib.sha256(jsontext.compact(parts)).hexdigest()[:32]
