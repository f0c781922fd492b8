"""A GGUF file as a decision model."""

from attrs import evolve

from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.runner import preparing
from ollaya.sources.checkpoints import parameter_size
from ollaya.store.manifest import Kind, Layer
from ollaya.store.progress import Progress


def undescribed(files: list[Layer]) -> Recipe:
    """Return all that is known before the file is here: its template and labels are inside it."""
    config = {
        "model_format": "gguf",
        "family": "llm-logits",
        "engine": "llama",
        "layout": "llm-logits-v1",
    }
    return Recipe(config, files)


def described(recipe: Recipe, store: ModelStore, progress: Progress) -> Recipe:
    weights, *others = recipe.files
    progress.status("finding where it answers")
    facts = preparing.describe_gguf(store.blob_path(weights), progress)
    decision = facts["decision"]
    config = recipe.config | {
        "layout": decision["layout"],
        "parameter_size": parameter_size(facts["parameters"]),
        "context_length": decision["llama"]["n_ctx"],
    }
    weights = evolve(
        weights, annotations={"org.ollaya.quantization": decision["gguf"]["quantization"]}
    )
    return Recipe(config, [weights, *others], {Kind.DECISION: decision})
