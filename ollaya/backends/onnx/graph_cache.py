"""The cache of built graphs. Any of it may be deleted: a graph is built again when needed."""

import hashlib
import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from ollaya.core.hardware import Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.networks import BUILDER_VERSION
from ollaya.store import files
from ollaya.store.manifest import Kind
from ollaya.util import jsontext, machine

GRAPH_FILE = "graph.onnx"
WEIGHTS_FILE = "weights.bin"
VOCABULARY_FILE = "vocabulary.bin"
_SEAL_FILE = "seal.json"


def folder_name(network: Network, precision: Precision) -> str:
    """Return the name of a graph's folder. Models with the same network share it."""
    inputs = [
        BUILDER_VERSION + (network.architecture.backbone.revision if network.architecture else 0),
        precision is Precision.INT8 and machine.sums_int8_pairs_narrowly(),
        network.layout.context_length,
        network.layout.reads_special_tokens,
        network.arch,
        [layer.hex for layer in (*network.weights, *network.tokenizers)],
    ]
    key = hashlib.sha256(jsontext.compact(inputs)).hexdigest()[:16]
    return f"graph-{network.weights[0].hex}-{precision}-{key}"


def folder_names(model: StoredModel, precisions: Iterable[Precision]) -> list[str]:
    networks = model.networks.values() if model.is_built_here else ()
    return [folder_name(network, precision) for precision in precisions for network in networks]


def find(store: ModelStore, network: Network, precision: Precision) -> Path | None:
    candidates = (folder / folder_name(network, precision) for folder in store.graph_folders)
    return next((folder for folder in candidates if is_intact(folder)), None)


def parameter_count(model: StoredModel) -> int:
    """Return the count that its config states, or else as many as its weights could hold."""
    size = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)([KMB])", model.config.parameter_size)
    if not size:
        return sum(layer.size for layer in model.manifest.all(Kind.WEIGHTS)) // 2
    return int(float(size[1]) * {"K": 1e3, "M": 1e6, "B": 1e9}[size[2]])


def expected_bytes(model: StoredModel, precision: Precision) -> int:
    """Return an upper bound on its graphs' size that needs no weights.

    It counts the token table, which graphs leave out.
    """
    stored = sum(layer.size for layer in model.manifest.all(Kind.WEIGHTS))
    expected = parameter_count(model) * precision.bytes_per_weight
    return expected if precision is Precision.FP16 else min(expected, stored)


def seal(folder: Path) -> None:
    """Record what was written, so that damage shows as a rebuild and never as a wrong answer."""
    record = {}
    for path in folder.iterdir():
        files.sync(path)
        record[path.name] = [*_stamp(path), _checksum(path)]
    files.write_atomically(folder / _SEAL_FILE, jsontext.compact(record))


def is_intact(folder: Path, *, thorough: bool = False) -> bool:
    """Whether a graph's files are as they were written.

    A file is read only if `thorough`, or if it was touched or copied since it was sealed.
    """
    try:
        record = json.loads((folder / _SEAL_FILE).read_bytes())
        for name in {GRAPH_FILE, WEIGHTS_FILE, *record}:
            *stamp, checksum = record[name]
            if (thorough or stamp != _stamp(folder / name)) and checksum != _checksum(
                folder / name
            ):
                return False
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return True


def _stamp(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(files.CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
