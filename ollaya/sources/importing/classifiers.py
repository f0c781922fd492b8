"""What a `...ForSequenceClassification` answers, judged by its labels."""

from ollaya.layouts.encoders.cross_encoder import OWN_INSTRUCTIONS
from ollaya.models import fitted
from ollaya.networks.families import FAMILIES
from ollaya.sources.importing.files import Checkpoint, Description, listing
from ollaya.sources.importing.known_settings import require_only
from ollaya.sources.importing.sentence_modules import SentenceSettings
from ollaya.store.manifest import BadDocument
from ollaya.util import limits
from ollaya.util.jsontext import JsonObject

_OWN_ID = "label"
_REGRESSION = "its problem_type is regression, whose outputs are no probabilities"


def describe(
    checkpoint: Checkpoint, config: JsonObject, backbone: JsonObject, most_tokens: int
) -> Description:
    settings = SentenceSettings.read(checkpoint, most_tokens)
    # One past the limit is enough for a refusal, whatever number the config claims.
    count = min(config.get("num_labels", 2), limits.CHOICE_OPTIONS + 1)
    unnamed = {str(index): f"LABEL_{index}" for index in range(count)}
    named = config.get("id2label") or unnamed
    labels = [str(named[str(index)]) for index in range(len(named))]
    is_multi = config.get("problem_type") == "multi_label_classification"
    head = {"type": "sequence-classification", "pooling": config.get("classifier_pooling", "cls")}
    needs: dict[str, int | None] = {
        f"{FAMILIES[backbone['type']].classifier_layer}.weight": len(labels)
    }
    found = Description("classifier", {}, backbone, head, needs=needs)
    if not is_multi and (reading := _nli_reading(labels)):
        found.family = "nli"
        layout = "nli-evidence-v1"
    elif len(labels) == 1 and not is_multi:
        _check_one_output(config, settings)
        layout = "cross-encoder-v1"
        reading = {"prompt": settings.prompt} if settings.prompt else {}
        found.questions = {_OWN_ID: {"type": "noul", "instructions": OWN_INSTRUCTIONS}}
    else:
        _check_labels(labels, config)
        layout = "classifier-v1"
        reading = {"labels": labels, "multi_label": is_multi}
        choice = {"type": "choice", "instructions": "Which label?", "criteria": labels}
        nouls = {label: {"type": "noul", "instructions": label} for label in labels}
        found.questions = nouls if is_multi else {_OWN_ID: choice}
    if settings.lower_case or (settings.prompt and "prompt" not in reading):
        setting = "do_lower_case" if settings.lower_case else "default_prompt_name"
        raise BadDocument(f"it sets {setting}, which Ollaya does not follow for such a classifier")
    if len(listing(checkpoint, "modules.json")) > 1:
        raise BadDocument("its modules.json adds layers to a classifier, which Ollaya does not run")
    found.decision = {"layout": layout, "max_len": settings.max_len, **reading}
    return found


def _nli_reading(labels: list[str]) -> JsonObject:
    columns = {label.lower(): column for column, label in enumerate(labels)}
    against = columns.get("not_entailment", columns.get("contradiction"))
    if "entailment" not in columns or against is None:
        return {}
    # The weights of the library's model with the same classes are the best guess that there is.
    return {
        "classes": {"entailment": columns["entailment"], "not_entailment": against},
        "weights": fitted.weights("nli:base" if len(labels) == 2 else "nli:small"),
    }


def _check_labels(labels: list[str], config: JsonObject) -> None:
    if config.get("problem_type") == "regression":
        raise BadDocument(_REGRESSION)
    if len(labels) > limits.CHOICE_OPTIONS:
        raise BadDocument(f"it has too many labels, and the limit is {limits.CHOICE_OPTIONS}")
    if len(set(labels)) < len(labels):
        raise BadDocument("two of its labels have the same name; rename one in its config.json")


def _check_one_output(config: JsonObject, settings: SentenceSettings) -> None:
    """Raise unless the output is a logit, of which the sigmoid is a probability."""
    stated = (
        settings.shared.get("activation_fn")
        or (config.get("sentence_transformers") or {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    activation = stated and stated.rpartition(".")[2]
    require_only("config", {"activation_fn": activation}, activation_fn=("Sigmoid", "Identity"))
    if config.get("problem_type") == "regression" and activation != "Sigmoid":
        raise BadDocument(_REGRESSION)
