"""A GGUF file as a decision model."""

from attrs import evolve

from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.runner import preparing
from ollaya.sources import library
from ollaya.sources.importing.checkpoints import parameter_size
from ollaya.store.manifest import Kind, Layer
from ollaya.store.progress import Progress
from ollaya.util.jsontext import JsonObject

DECIDER_CONFIG = "decider_config.json"


def undescribed(files: list[Layer], decider_config: JsonObject | None = None) -> Recipe:
    """Return all that is known before the file is here: its template and labels are inside it.

    decider's files do not say what they are. The library's pins do, or a config beside them.
    """
    config: JsonObject = {
        "model_format": "gguf",
        "family": "llm-logits",
        "engine": "llama",
        "layout": "llm-logits-v1",
    }
    if (known := _pinned_decider_config(files[0]) or decider_config) is not None:
        config["decider"] = known
    return Recipe(config, files)


def described(recipe: Recipe, store: ModelStore, progress: Progress) -> Recipe:
    (weights, *others) = recipe.files
    config = dict(recipe.config)
    progress.status("finding where it answers")
    facts = preparing.describe_gguf(store.blob_path(weights), config.pop("decider", None), progress)
    decision = facts["decision"]
    config |= {
        "family": decision["family"],
        "layout": decision["layout"],
        "parameter_size": parameter_size(facts["parameters"]),
        "context_length": decision["llama"]["n_ctx"],
    }
    weights = evolve(
        weights, annotations={"org.ollaya.quantization": decision["gguf"]["quantization"]}
    )
    made: dict[Kind, JsonObject | bytes] = {Kind.DECISION: decision}
    if "calibration" in facts:
        made[Kind.CALIBRATION] = facts["calibration"]
    return Recipe(config, [weights, *others], made)


def _pinned_decider_config(weights: Layer) -> JsonObject | None:
    if not (name := library.name_of([weights], "decider")):
        return None
    entry = library.entry(*name.split(":"))
    choice, _, noul = entry["calibration"]["temperature"]
    score = entry["decision"]["isolated_row_temperature"]
    return {"temperature_by_type": {"choice": choice, "score": score, "noul": noul}}
