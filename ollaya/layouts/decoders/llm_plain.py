"""`llm-plain-v1`: a small instruct model, asked with no system message in the words it knows."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Question
from ollaya.layouts.base import Encoding, Tokenizer, check_option_count
from ollaya.layouts.decoders.plain_prompt import plain_question
from ollaya.layouts.decoders.prompted import MEDIA_MARKER, Labels, Prompted, settled_ids
from ollaya.layouts.passes import PromptRow, Row, RowOutput
from ollaya.layouts.state import StateTokens, as_lines


@frozen
class Reply:
    """What the model's turn starts with, and the labels that may follow."""

    prefix: str
    labels: Labels


@frozen(kw_only=True)
class LlmPlain(Prompted):
    """The layout `llm-plain-v1`."""

    # The chat template's text before and after a user's message.
    pre: str
    post: str
    letters: Reply
    # No, then yes.
    truths: Reply

    @property
    def label_tables(self) -> list[Labels]:
        return [self.letters.labels, self.truths.labels]

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        text = as_lines(job.state).strip()
        state = StateTokens.of(job, tokenizer.encode_plain(text))
        text, truncated = self.fitted_text(text, state, tokenizer)
        opening = []
        lead = f"{text}\n" if text else ""
        # A space belongs to the token of the word that follows it.
        pre = self.pre.rstrip(" ")
        if not job.images:
            opening = tokenizer.encode(pre)
            lead = self.pre[len(pre) :] + lead
            if opening[:1] != tokenizer.start:
                opening = tokenizer.start + opening
        rows = self._rows(job, opening, lead, truncated, tokenizer)
        # mtmd adds the first token itself.
        image_prompt = pre.removeprefix(tokenizer.decode(tokenizer.start))
        image_prompt += MEDIA_MARKER * len(job.images)
        return Encoding(len(state), rows, image_prompt, opening + settled_ids(lead, tokenizer))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        return Logits(outputs[0][0])

    def _rows(
        self, job: Job, opening: list[int], lead: str, truncated: bool, tokenizer: Tokenizer
    ) -> Iterator[list[Row]]:
        for question in job.questions:
            reply = self.truths if question.type == "noul" else self.letters
            check_option_count(job, question, len(reply.labels.ids))
            asked = lead + plain_question(question, reply.labels.strings)
            ids = (
                opening + tokenizer.encode_plain(asked) + tokenizer.encode(self.post + reply.prefix)
            )
            labels = reply.labels.ids[: len(question.options)]
            yield [PromptRow(ids, truncated, labels=labels)]
