"""One target for each parser that we wrote. One rule: a value, or our declared error."""

import base64
import fnmatch
import io
import json
import math
import re
import struct
import zlib
from contextlib import suppress
from types import SimpleNamespace

from ollaya.backends.images import pixels
from ollaya.backends.registry import check_runnable
from ollaya.core import levels, paths
from ollaya.core.answerable import is_open_question
from ollaya.core.cleaning import clean
from ollaya.core.comparisons import comparing_questions
from ollaya.core.jobs import Job
from ollaya.core.names import BadName, ModelName
from ollaya.core.questions import Question, Questions
from ollaya.core.requests import parse_decide, parse_system_one
from ollaya.datasets import labels, tags
from ollaya.datasets.label_columns import LabelColumn
from ollaya.datasets.rows import RowId, SourceRow
from ollaya.layouts.encoders.entailment.evidence import Case
from ollaya.layouts.encoders.entailment.margins import Judgement
from ollaya.layouts.encoders.entailment.weighing import judgeable
from ollaya.layouts.fields import reading, relations
from ollaya.layouts.fields.records import Inventory
from ollaya.layouts.taught import negation
from ollaya.mcp import protocol, tools
from ollaya.models.languages import route_by_script
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.networks.tensors import BadCheckpoint, read_header
from ollaya.remote import wire as remote_wire
from ollaya.server.http import bodies
from ollaya.server.http.guards import host_is_local, matches, origin_is_allowed
from ollaya.server.routes.manage import CreateRequest
from ollaya.settings import Settings
from ollaya.sources import modelfile as modelfiles
from ollaya.sources.archive import Archive
from ollaya.sources.importing import checkpoints
from ollaya.store.manifest import BadDocument, Kind, Manifest
from ollaya.tables import formulas, names
from ollaya.tables.quoting import records
from ollaya.tables.records import Record
from ollaya.teaching import texts
from ollaya.util import jsontext
from ollaya.util.durations import BadDuration, parse_duration
from ollaya.util.errors import (
    ERRORS_BY_CODE,
    DigestMismatch,
    InvalidInput,
    InvalidJson,
    InvalidRequest,
    RemoteError,
    UnsupportedModel,
)
from ollaya.util.imagefiles import open_images
from ollaya.util.validation import validate

SETTINGS = Settings()
STORE = ModelStore(SETTINGS)


def text_of(data):
    return data.decode(errors="replace")


def request(data):
    with suppress(jsontext.JsonError):
        body = jsontext.parse(data)
        route_by_script(body)
        for check in (
            (parse_decide, parse_system_one, lambda raw: validate(raw, CreateRequest))
            if isinstance(body, dict)
            else ()
        ):
            try:
                check(body)
            except InvalidRequest as error:
                assert json.loads(jsontext.compact(error.to_json()))["detail"]


def name(data):
    with suppress(BadName):
        parsed = ModelName.parse(text_of(data))
        path = STORE.manifest_path(parsed).relative_to(STORE.root)
        assert len(path.parts) == 5
        assert not any(part.startswith(".") for part in path.parts)
        assert ModelName.parse(str(parsed)) == parsed


def duration(data):
    with suppress(BadDuration):
        assert parse_duration(text_of(data)) >= 0


def modelfile(data):
    with suppress(InvalidInput):
        assert modelfiles.parse(text_of(data))["FROM"].value


def manifest(data):
    with suppress(BadDocument):
        parsed = Manifest.parse(data)
        assert Manifest.parse(parsed.to_bytes()) == parsed
        assert all(STORE.blob_path(layer).parent == STORE.blobs for layer in parsed.blobs)


def layers(data):
    """The JSON layers behind a manifest, given as one object by kind."""
    with suppress(jsontext.JsonError, BadDocument, UnsupportedModel):
        given = jsontext.parse(data)
        if isinstance(given, dict):
            made = {
                kind: given[kind.name]
                for kind in Kind
                if kind.name in given and kind != Kind.CONFIG
            }
            model, _ = Recipe(given.get("CONFIG", {}), [], made).build(SETTINGS.name("m"))
            assert math.isclose(
                sum(model.calibration.probabilities("choice", [1.0, 2.0, -9.0], 9)), 1
            )
            assert (
                model.needed_layers()
                and isinstance(model.quantisation, str)
                and isinstance(model.capabilities, list)
            )
            check_runnable(STORE, model)


def safetensors(data):
    with suppress(BadCheckpoint):
        assert all(
            0 <= t.offset <= len(data) for t in read_header(io.BytesIO(data), len(data)).values()
        )


def archive(data):
    with suppress(BadDocument, DigestMismatch):
        opened = Archive(io.BytesIO(_with_tar_checksums(data)))
        for model in opened.models(SETTINGS):
            for layer in model.needed_layers():
                opened.copy(layer, io.BytesIO())


def image(data):
    with suppress(InvalidRequest):
        (opened,) = open_images([base64.b64encode(data).decode()])
        assert pixels(opened, (7, 5)).shape == (5, 7, 3)


def png(data):
    image(_with_png_checksums(data))


def multipart(data):
    with suppress(InvalidRequest, InvalidJson):
        body = bodies.parse(data, "multipart/form-data; boundary=edge", takes_parts=True)
        open_images(parse_system_one(body).images)


def mcp(data):
    try:
        received = protocol.parse(data)
        for message in received.items if isinstance(received, protocol.Batch) else [received]:
            if isinstance(message, protocol.Message):
                assert json.loads(jsontext.compact(message.reply({})))["id"] == message.id
                schema = tools.TOOLS["decide"]["inputSchema"]
                known = {k: v for k, v in message.params.items() if k in schema["properties"]}
                assert tools.as_meant(schema, known).keys() <= known.keys()
                protocol.check_headers(message, {"mcp-protocol-version": protocol.MODERN})
    except protocol.Refusal as refusal:
        assert json.loads(jsontext.compact(refusal.to_json()))["error"]["code"] < 0


def origin(data):
    pattern, _, text = text_of(data).partition("\n")
    literal = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    assert matches(pattern, text) == fnmatch.fnmatchcase(text, literal)
    assert isinstance(origin_is_allowed(text, [pattern]) | host_is_local(text), bool)


def table(data):
    lines = [row.line for row in records(io.StringIO(text_of(data), newline=None), ",")]
    assert lines == sorted(set(lines))


def _with_png_checksums(data):
    """A mutation would otherwise never get past the first checksum."""
    mended, offset = bytearray(data), 8
    while offset + 12 <= len(data) and (
        end := offset + 8 + int.from_bytes(data[offset : offset + 4])
    ) + 4 <= len(data):
        struct.pack_into(">I", mended, end, zlib.crc32(data[offset + 4 : end]))
        offset = end + 4
    return bytes(mended)


def cleaning(data):
    state, set_aside = clean(text := text_of(data))
    assert set_aside or state == text


def wording(data):
    instructions, *labels = text_of(data).split("\n")
    for kind, criteria in ("noul", None), ("choice", labels), ("score", labels):
        with suppress(InvalidRequest):
            asked = {"type": kind, "instructions": instructions, "criteria": criteria}
            (question,) = validate({"q": asked}, Questions)
            is_open_question(question)
            comparing_questions([question], {instructions: labels})
            case = Case(question, judgeable(question), {})
            judgements = dict.fromkeys(case.hypotheses(), Judgement(1, 0, 1, 0))
            assert len(case.evidence(judgements, "")) == len(question.options)


def field_paths(data):
    """A question about a state of JSON: every path resolves or is missing, and it is read."""
    text, _, document = text_of(data).partition("\n")
    state = {"text": document, "items": [{"name": document, "state": text}]}
    with suppress(ValueError, RecursionError):
        state = json.loads(document) if document.startswith(("{", "[")) else state
    for reference in paths.references(text, state, {}):
        assert reference.path in text[reference.start : reference.stop]

    def recognise(wording):
        assert wording.index(relations.FIRST) < wording.index(relations.SECOND)
        yield from ()
        return relations.RELATIONS["implies"] if len(text) % 2 else None

    asked = Question("q", "noul", text, {"false": None, "true": text})
    assert list(reading.read(asked, state, recognise)) == []
    if inventory := Inventory.of(state):
        assert all(each.sentence in inventory.text(inventory.records) for each in inventory.records)


def row_values(data):
    """A dotted path into a row of JSON, the label that it leads to, and the words of its text."""
    path, _, text = text_of(data).partition("\n")
    assert formulas.unguarded(formulas.guarded(text)) in (text, text.removeprefix("'"))
    assert set(negation.polarity(text).values()) <= {1, -1}
    assert texts.template(text) == texts.template(text.casefold()) or len(text) > 1000
    with suppress(InvalidInput):
        row = SourceRow(RowId("", 0), "", Record(0, {"tags": text, "text": path}))
        (expanded,), columns = tags.expand([row], [LabelColumn("tags", "multi")], (), [])
        assert expanded.record.values["text"] == path
        assert all(expanded.record.values[column.name] == "true" for column in columns)
    with suppress(jsontext.JsonError, InvalidInput):
        value = jsontext.parse(text)
        assert len(levels.numbers_of([value, path])) in (0, 2)
        if keys := names.keys_to(value, path):
            assert names.without(value, keys) != value
            assert isinstance(labels.written(names.at(value, keys)), str)


def tokenizer_files(data):
    """A checkpoint's small files, given as one object by name."""
    with suppress(jsontext.JsonError, UnsupportedModel):
        if isinstance(given := jsontext.parse(data), dict):
            checkpoints.describe(_InMemory(given))


class _InMemory:
    label = "checkpoint"

    def __init__(self, documents):
        self._documents, self.paths = documents, [*documents, "model.safetensors"]

    def read(self, path):
        return jsontext.compact(self._documents[path])

    def tensors(self, path):
        table = SimpleNamespace(shape=[1], count=1)
        return {"embeddings.word_embeddings.weight": table, "classifier.weight": table}

    def layer(self, kind, path):
        return None


def remote_reply(data):
    asked = {"a": {"type": "noul"}, "b": {"type": "choice", "criteria": ["x", "y"]}}
    job = Job("", "", parse_decide({"model": "a", "state": "", "questions": asked}).questions)
    assert remote_wire.error_code(data) in ("", *ERRORS_BY_CODE)
    with suppress(RemoteError):
        result = remote_wire.raw_result(job, data)
        assert [len(logits.values) for logits in result.question_logits] == [2, 2]


def _with_tar_checksums(data):
    mended = bytearray(data)
    for start in range(0, len(data) - 511, 512):
        if data[start + 257 : start + 262] == b"ustar":
            total = sum(data[start : start + 148]) + 8 * 32 + sum(data[start + 156 : start + 512])
            mended[start + 148 : start + 156] = b"%06o\0 " % total
    return bytes(mended)


TARGETS = {
    target.__name__: target
    for target in (
        request,
        name,
        duration,
        modelfile,
        manifest,
        layers,
        safetensors,
        archive,
        png,
        image,
        multipart,
        mcp,
        origin,
        table,
        cleaning,
        wording,
        field_paths,
        row_values,
        tokenizer_files,
        remote_reply,
    )
}
