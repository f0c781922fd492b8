"""A model in memory: the one path from a job to its logits, for runners and the Python API."""

import math
import time
from collections.abc import Sequence

from ollaya import limits, machine
from ollaya.decision.jobs import Evaluation, Job
from ollaya.decision.questions import Content
from ollaya.engines.engine import Check, Images
from ollaya.engines.piecewise import Piecewise
from ollaya.errors import InferenceFailed, InputTooLong, InvalidRequest, Issue, StateTruncated
from ollaya.layouts.base import Encoding, Row
from ollaya.layouts.taught import Embedding
from ollaya.store.manifest import Kind
from ollaya.store.model import Model
from ollaya.store.progress import Progress
from ollaya.store.store import Store, damaged

# Past this many tokens, a request leaves enough freed memory behind to be worth returning.
_LARGE_REQUEST = 4096


class LoadedModel:
    def __init__(self, store: Store, model: Model, progress: Progress) -> None:
        model.check_runnable()
        for layer in model.manifest.layers:
            if layer.kind in (Kind.WEIGHTS, Kind.GGUF, Kind.PROJECTOR) and not store.has_blob(
                layer
            ):
                raise damaged(model.name, f"blob {layer.hex[:12]} is missing or cut short")
        self._layout = model.layout
        if self._layout.engine == "llama":
            from ollaya.engines.llama.engine import open_engine
        else:
            from ollaya.engines.onnx_engines import open_engine
        self._engine, self.placement = open_engine(store, model, progress)
        machine.return_freed_memory()

    def close(self) -> None:
        self._engine.close()

    def evaluate(self, job: Job, check: Check = lambda: None) -> Evaluation:
        started = time.perf_counter_ns()
        encoding = self._layout.encode(job, Piecewise(self._engine.tokenizer, check))
        by_question = self._within_limits(job, encoding, check)
        rows = list(dict.fromkeys(row for group in by_question for row in group))
        truncated = any(row.truncated for row in rows)
        if truncated and not job.may_truncate:
            message = (
                f"the state does not fit {job.model}; shorten it, or use /api/decide, which cuts it"
            )
            raise StateTruncated.of(
                Issue(("state",), message, "state_truncated", {"model": job.model})
            )

        outputs = self._engine.run(rows, Images(job.images, encoding.image_prompt), check)
        readings = [
            self._layout.read(question, [outputs.by_row[row] for row in group])
            for question, group in zip(job.questions, by_question, strict=True)
        ]
        if not all(math.isfinite(sum(r.logits) + (r.act_probability or 0)) for r in readings):
            raise InferenceFailed(
                f"{job.model} gave a number that is not finite; run `ollaya verify`"
            )
        tokens = sum(len(row.ids) + outputs.image_tokens for row in rows)
        if max(tokens, encoding.state_tokens) > _LARGE_REQUEST or job.images:
            del by_question, rows, outputs
            machine.return_freed_memory()
        return Evaluation(
            readings, tokens, encoding.state_tokens, truncated, time.perf_counter_ns() - started
        )

    def embed(self, states: Sequence[Content]) -> list[Sequence[float]]:
        """What a taught model's heads are fitted on."""
        assert isinstance(self._layout, Embedding)
        tokenizer = Piecewise(self._engine.tokenizer, lambda: None)
        rows = [self._layout.row(state, tokenizer)[0] for state in states]
        by_row = self._engine.run(rows, Images(), lambda: None).by_row
        return [by_row[row][0] for row in rows]

    def _within_limits(self, job: Job, encoding: Encoding, check: Check) -> list[Sequence[Row]]:
        if encoding.state_tokens > limits.STATE_TOKENS:
            raise _too_long("state", "the state has", encoding.state_tokens, limits.STATE_TOKENS)
        by_question, total = [], 0
        for question, rows in zip(job.questions, encoding.rows, strict=True):
            check()
            longest = max(len(row.ids) for row in rows)
            if self._layout.engine == "llama" and longest >= self._layout.context_length:
                message = (
                    f"its prompt has {longest:,} tokens and {job.model} holds fewer; shorten it"
                )
                raise InvalidRequest.of(Issue(("questions", question.id), message))
            by_question.append(rows)
            total += sum(len(row.ids) for row in rows)
            if total > limits.REQUEST_TOKENS:
                raise _too_long(
                    "questions", "with the state, they make", total, limits.REQUEST_TOKENS
                )
        return by_question


def _too_long(field: str, subject: str, tokens: int, most: int) -> InputTooLong:
    message = f"{subject} at least {tokens:,} tokens, and the limit is {most:,}"
    return InputTooLong.of(
        Issue((field,), message, "input_too_long", {"max_tokens": most, "tokens": tokens})
    )
