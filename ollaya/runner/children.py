"""How a child process is started and spoken to: one JSON object a line, each way.

The first line is the child's order. It replies with any number of `note` lines, then a `result`
or an `error`. A runner then does the same for each job. A child ends when its input closes, so a
parent that is killed leaves none behind.
"""

import json
import logging
import os
import sys
from pathlib import Path

import ollaya
from ollaya import jsontext
from ollaya.errors import Abandoned, error_from_json
from ollaya.jsontext import JsonObject
from ollaya.names import Registry
from ollaya.settings import Settings
from ollaya.store.model import Model
from ollaya.store.store import Store

# -P keeps the working folder off the child's path, where a stray numpy.py would be imported.
COMMAND = [sys.executable, "-P", "-m", "ollaya.runner"]
CANCEL = b'"cancel"\n'
# Answered with a note, but only by a child whose work has advanced since the last one.
PING = b'"ping"\n'

log = logging.getLogger("ollaya")


def environment() -> dict[str, str]:
    variables = {**os.environ, "TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
    # The daemon's choice. A child is faster on Python's own allocator.
    variables.pop("PYTHONMALLOC", None)
    # llama.cpp's idle OpenMP threads would otherwise spin on cores that another model needs.
    variables.setdefault("GOMP_SPINCOUNT", "10000")
    home = Path(ollaya.__file__).parent.parent
    if home.name not in ("site-packages", "dist-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(home), os.environ.get("PYTHONPATH")])
        )
    return variables


def line(message: JsonObject) -> bytes:
    return jsontext.compact(message) + b"\n"


def order(task: str, store: Store, model: Model, **details: object) -> JsonObject:
    """The manifest travels too: its name may be unwritten yet, or rewritten by now."""
    settings = store.settings
    return {
        "task": task,
        "settings": [
            str(settings.models),
            settings.cache and str(settings.cache),
            settings.device,
            settings.threads,
        ],
        "model": [model.name.full, model.name.home.host, model.manifest_bytes.decode()],
        **details,
    }


def ordered_model(order: JsonObject) -> tuple[Store, Model]:
    (models, cache, device, threads), (name, home, manifest) = order["settings"], order["model"]
    store = Store(
        Settings(
            models=Path(models),
            cache=cache and Path(cache),
            device=device,
            threads=threads,
            registry=Registry(home),
        )
    )
    return store, Model.parse(store.settings.name(name), manifest.encode(), store.read_blob)


def read_reply(text: bytes) -> JsonObject:
    """A line with a `note` or a `result`. One with an error is raised."""
    reply: JsonObject = json.loads(text)
    if "log" in reply:
        log.warning("%s", reply["log"])
    if "abandoned" in reply:
        raise Abandoned
    if "error" in reply:
        raise error_from_json(reply)
    return reply


def ending(returncode: int | None) -> str:
    if returncode == -9:
        return "was killed, perhaps for lack of memory"
    if returncode and returncode < 0:
        return f"crashed with signal {-returncode}"
    return f"exited with status {returncode}"
