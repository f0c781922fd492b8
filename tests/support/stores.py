"""Stores for tests, filled through the product's own import."""

import hashlib
import itertools
import random
import shutil

from attrs import evolve

from ollaya.backends.onnx import graph_cache
from ollaya.backends.onnx.building import build_graph
from ollaya.core.hardware import Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import NETWORK_ANNOTATION
from ollaya.models.recipe import Recipe
from ollaya.settings import Settings
from ollaya.sources import library, self_test
from ollaya.sources.create import Changes, create, create_from_files, create_from_recipe
from ollaya.sources.pull import pull
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.util.validation import validate
from tests.support import tiny, tiny_vision

TICKET = "i was charged twice and want my money back today"
QUESTIONS = {
    "team": {
        "type": "choice",
        "instructions": "which team",
        "criteria": {"billing": "money", "technical": "bug", "other": None},
    },
    "anger": {
        "type": "score",
        "instructions": "is the customer angry",
        "criteria": ["calm", "urgent", "angry"],
    },
    "refund": {"type": "noul", "instructions": "the customer want a refund"},
}
CUES = {"billing": "money charged", "technical": "bug crash", "other": "plan help"}


def ticket_rows(count=60):
    """The team and the refund follow from the words. The anger is noise."""
    chance, rows = random.Random(0), []
    for n, team in zip(range(count), itertools.cycle(CUES)):
        cue, filler = CUES[team], chance.choice(["the", "my", "it", "this", "<img src=x>"])
        text = f"{cue} {filler} {cue} {cue} {n // 10} {n % 10}"
        labels = {"team": team, "anger": chance.randrange(3), "refund": team == "billing"}
        rows.append({"text": text, **labels})
    return rows


def varied_rows(count, seed=0):
    """Two of a team's words among others, so that no two rows are near-copies."""
    chance, rows = random.Random(seed), []
    cues = {team: cue.split() for team, cue in CUES.items()}
    others = [word for word in tiny.WORDS if word not in " ".join([*CUES.values(), *CUES, "not"])]
    for _, team in zip(range(count), itertools.cycle(CUES)):
        words = [*cues[team], *chance.sample(others, 5)]
        chance.shuffle(words)
        rows.append({"text": " ".join(words), "team": team, "refund": team == "billing"})
    return rows


def readings(count, seed=0):
    """Three readings, of which two have a threshold."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        heat, damp = round(chance.uniform(-25, -5), 1), chance.randrange(20, 90)
        row = {"celsius": heat, "humidity": damp, "battery": chance.randrange(100)}
        rows.append(row | {"alert": heat > -12 or damp > 70})
    return rows


def store_at(path, **settings):
    return ModelStore(Settings(models=path, **settings))


def import_folder(store, name, folder, projector=None, **changes):
    changes = validate({"model": name, **changes}, Changes)
    create_from_files(store, folder, projector, changes, Progress())


def derive(store, name, base, **changes):
    create(
        store,
        base,
        validate({"model": name, **changes}, Changes),
        Progress(),
    )


def add_recipe(store, name, make_recipe):
    with store.writing(store.settings.name(name)):
        create_from_recipe(store, make_recipe(), Changes(model=name), Progress())


def pull_as_pinned(registry, store, name, folder, monkeypatch):
    """Pulls a library entry from a hub of ours, with the folder's files in place of its own."""
    model, _, tag = name.partition(":")
    tags, paths = library._tags(model), [path for path in folder.rglob("*") if path.is_file()]
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    registry.publish_on_hub(tags[tag]["repository"], files)
    tags[tag] |= {"commit": "c" * 40}
    if "rl_agent_config.json" in files:
        del tags[tag]["calibration"]
    for pin in tags[tag]["files"]:
        data = files[pin["path"]]
        pin |= {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    monkeypatch.setattr(library, "_tags", lambda _: tags)
    # Random weights cannot give the known answers.
    monkeypatch.setattr(self_test, "library_name", lambda _: None)
    pull(
        ModelStore(evolve(store.settings, hub_url=registry.url)),
        store.settings.name(name),
        Progress(),
    )


def graph_of(store, model, precision):
    return graph_cache.find(store, model.networks["main"], Precision(precision))


def build_here(store, model, *_):
    """As `preparing.prepare`, but in this process, where a test's patches and faults reach."""
    for network in model.networks.values():
        build_graph(store, model, network, model.pinned_precision or Precision.FP32)


def router_recipe(english, multilingual):
    router = {
        "strategy": "script",
        "default": "english",
        "routes": {"english": english, "multilingual": multilingual},
    }
    return Recipe({"model_format": "router", "family": "laya"}, [], {Kind.ROUTER: router})


def duo_recipe(store, encoder, judge):
    """`duo:en`'s entry, on two models of the store."""
    entry, files = library.entry("duo", "en"), []
    for network, name in ("encoder", encoder), ("judge", judge):
        part = store.model(store.settings.name(name))
        entry["decision"][network] = part.decision
        entry["arch"]["networks"][network] = part.documents[Kind.ARCH]
        files += [
            evolve(part.manifest.first(kind), annotations={NETWORK_ANNOTATION: network})
            for kind in (Kind.WEIGHTS, Kind.TOKENIZER)
        ]
    return Recipe(
        entry["config"], files, {Kind.DECISION: entry["decision"], Kind.ARCH: entry["arch"]}
    )


def fill_with_tiny_models(root):
    store, folders = store_at(root / "models"), root / "checkpoints"
    import_folder(store, "nli", tiny.deberta(folders / "nli"), license="A licence.")
    import_folder(store, "laya:en", tiny.laya(folders / "laya"))
    import_folder(store, "modern", tiny.modernbert(folders / "modern"))
    import_folder(store, "encoder", tiny.bert(folders / "encoder"))
    add_recipe(store, "flan", lambda: tiny.flan_recipe(store, tiny.t5(folders / "flan")))
    add_recipe(store, "duo", lambda: duo_recipe(store, "encoder", "nli"))
    add_recipe(store, "dino", lambda: tiny_vision.dinov2_recipe(store, folders / "dino"))
    add_recipe(store, "smol", lambda: tiny_vision.smolvlm_recipe(store, folders / "smol"))
    add_recipe(store, "laya", lambda: router_recipe("laya:en", "modern"))


def copy_store(source, destination):
    return shutil.copytree(source, destination, ignore=shutil.ignore_patterns("locks"))
