"""`overflow: select` on an inventory: each question reads the records that it is about."""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from ollaya.core.jobs import Job
from ollaya.core.paths import SEARCHED_CHARACTERS
from ollaya.core.questions import Content, Question, as_text
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.fields.records import Inventory, Record, terms_of
from ollaya.layouts.passages import CountTokens
from ollaya.layouts.passes import Steps

# A record that a question does not name bears on it from this cosine on.
_LEAST_COSINE = 0.35
# More readings than this drown a text beside them, even where all of it fits.
_FEW_RECORDS = 7


class Narrowed(NamedTuple):
    """What one question reads of a state."""

    state: Content
    leaves_out: bool = False


def narrowed(
    layout: Layout, job: Job, tokenizers: Tokenizers, count: CountTokens
) -> Steps[list[Narrowed]]:
    """Return what each question reads: all of a state that is short or has no records."""
    inventory = Inventory.of(job.state)
    if not inventory:
        return [Narrowed(job.state)] * len(job.questions)
    whole = Narrowed(inventory.text(inventory.records))
    plainest = whole if inventory.has_readings else Narrowed(job.state)
    has_many_readings = inventory.has_readings and len(inventory.records) > _FEW_RECORDS
    drowns_prose = has_many_readings and inventory.prose
    if not drowns_prose and count(as_text(plainest.state)) <= layout.reads_well:
        return [plainest] * len(job.questions)
    chosen = [_named(question, inventory) for question in job.questions]
    if not inventory.prose:
        return [Narrowed(inventory.text(own), True) if own else whole for own in chosen]
    # A choice's options are about the text. Records beside it would each speak for their option.
    unnamed = [at for at, q in enumerate(job.questions) if q.type != "choice" and not chosen[at]]
    if unnamed and layout.ranks_passages:
        bare = [evolve(job.questions[at], type="noul", options={}) for at in unnamed]
        sentences = [record.sentence for record in inventory.records]
        found = yield from layout.relevance(evolve(job, questions=bare), tokenizers, sentences)
        for at, cosines in zip(unnamed, found, strict=True):
            pairs = zip(inventory.records, cosines, strict=True)
            chosen[at] = [record for record, cosine in pairs if cosine >= _LEAST_COSINE]
    alone = Narrowed(_prose_alone(inventory), True)
    return [Narrowed(inventory.text(own), True) if own else alone for own in chosen]


def _named(question: Question, inventory: Inventory) -> Sequence[Record]:
    """Return the records that the question names, or else those of a kind that it names."""
    asked = as_text(question.instructions)[:SEARCHED_CHARACTERS].partition("?")[0]
    terms = set(terms_of(asked))
    prose_keys = {term for key in inventory.prose for term in terms_of(key)}
    named = [each for each in inventory.records if each.is_named_in(terms)]
    is_about_prose = prose_keys & terms or (inventory.prose and question.type == "choice")
    if named or is_about_prose:
        return named
    return [each for each in inventory.records if each.is_of_a_kind_in(terms)]


def _prose_alone(inventory: Inventory) -> Content:
    """Return the fields that are no lists. A lone text is given without its key."""
    fields = {key: value for key, value in inventory.others.items() if not isinstance(value, list)}
    return next(iter(inventory.prose.values())) if len(fields) == 1 else fields
