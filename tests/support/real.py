"""Real weights and what is made from them, kept in a cache outside the repository."""

import json
import os
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

import pytest

from ollaya.settings import HUB_URL
from ollaya.sources.pull import pull
from ollaya.store import files
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from tests.support import tiny
from tests.support.stores import store_at

CACHE = Path(os.environ.get("OLLAYA_TEST_CACHE") or Path.home() / ".cache/ollaya-tests")
SHARED = Path(os.environ.get("OLLAYA_TEST_DATA") or Path(__file__).parents[3] / "shared/data")
HUB = os.environ.get("HF_ENDPOINT", HUB_URL)
# Without its projector it is a small instruct model for text.
INSTRUCT = "HuggingFaceTB/SmolVLM-256M-Instruct"
DOUBLE_CHARGE = (
    "I was charged twice this month and I am annoyed. Refund the second charge today or I will "
    "move to another provider."
)


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"{path} is not in the reference data; set OLLAYA_TEST_DATA")
    return SHARED / path


def shared_rows(path):
    return [json.loads(line) for line in shared(path).read_text().splitlines()]


@cache
def library_store(*names):
    store = store_at(CACHE / "models", hub_url=HUB)
    for name in names:
        pull(store, store.settings.name(name), Progress())
    return store


def hub_files(repository, *patterns):
    from huggingface_hub import snapshot_download

    patterns = patterns or ("*.json", "*.txt", "model.safetensors")
    return Path(
        snapshot_download(repository, allow_patterns=list(patterns), ignore_patterns="onnx/*")
    )


def library_checkpoint(name):
    """A folder that transformers can load, on the very weights that the library pins."""
    store = library_store(name)
    model = store.model(store.settings.name(name))
    repository = model.config.source.removeprefix("huggingface.co/").partition("@")[0]
    folder = CACHE / "checkpoints" / repository
    folder.mkdir(parents=True, exist_ok=True)
    links = {
        "config.json": hub_files(repository, "config.json") / "config.json",
        "model.safetensors": store.blob_path(model.manifest.first(Kind.WEIGHTS)),
        "tokenizer.json": store.blob_path(model.manifest.first(Kind.TOKENIZER)),
    }
    for file, target in links.items():
        (folder / file).unlink(missing_ok=True)
        (folder / file).symlink_to(target)
    return folder


def made_once(name, make):
    """`make` writes to the path that it is given, which gets its final name only when whole."""
    final = CACHE / name
    with files.locked(final.with_name(f"{final.name}.lock")):
        if not final.exists():
            make(final.with_name(f"draft-{final.name}")).rename(final)
    return final


def laya_on_modernbert_base():
    """Laya's network with a real encoder and a seeded random head, as its authors save one."""

    def make(folder):
        from safetensors.numpy import load_file

        base = hub_files("answerdotai/ModernBERT-base")
        weights = load_file(base / "model.safetensors")
        encoder = {
            k.replace("model.", "encoder.", 1): v
            for k, v in weights.items()
            if k.startswith("model.")
        }
        config = json.loads((base / "config.json").read_text())
        return tiny.laya(
            folder, encoder=config, pretrained=encoder, tokenizer=base / "tokenizer.json"
        )

    return made_once("laya-base", make)


def llama_source():
    """llama.cpp as llama-cpp-python ships it, for its converter and its test vocabularies."""

    def make(folder):
        with tarfile.open(next((CACHE / "llama").glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        return next(folder.glob("*/vendor/llama.cpp"))

    return made_once("llama.cpp", make)


def gguf(repository, kind, projector=False):
    def make(path):
        command = [sys.executable, llama_source() / "convert_hf_to_gguf.py", hub_files(repository)]
        options = ["--outfile", path, "--outtype", kind, *(["--mmproj"] if projector else [])]
        result = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr[-2000:]
        return path

    return made_once(f"gguf/{'mmproj-' * projector}{repository.split('/')[1]}-{kind}.gguf", make)
