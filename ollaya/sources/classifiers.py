"""What a `...ForSequenceClassification` answers, judged by its labels."""

from ollaya.layouts.encoders.cross_encoder import OWN_INSTRUCTIONS
from ollaya.models import fitted
from ollaya.networks.families import FAMILIES
from ollaya.sources.files import Description
from ollaya.store.manifest import BadDocument
from ollaya.util import limits
from ollaya.util.jsontext import JsonObject

_OWN_ID = "label"


def describe(config: JsonObject, backbone: JsonObject, max_len: int) -> Description:
    unnamed = {str(index): f"LABEL_{index}" for index in range(config.get("num_labels", 2))}
    named = config.get("id2label") or unnamed
    labels = [str(named[str(index)]) for index in range(len(named))]
    is_multi = config.get("problem_type") == "multi_label_classification"
    head = {"type": "sequence-classification", "pooling": config.get("classifier_pooling", "cls")}
    needs: dict[str, int | None] = {
        f"{FAMILIES[backbone['type']].classifier_layer}.weight": len(labels)
    }
    found = Description("classifier", {}, backbone, head, needs=needs)
    if not is_multi and (reading := _nli_reading(labels)):
        found.family, layout = "nli", "nli-evidence-v1"
    elif len(labels) == 1 and not is_multi:
        layout, reading = "cross-encoder-v1", {}
        found.questions = {_OWN_ID: {"type": "noul", "instructions": OWN_INSTRUCTIONS}}
    else:
        _check_labels(labels, config)
        layout, reading = "classifier-v1", {"labels": labels, "multi_label": is_multi}
        choice = {"type": "choice", "instructions": "Which label?", "criteria": labels}
        nouls = {label: {"type": "noul", "instructions": label} for label in labels}
        found.questions = nouls if is_multi else {_OWN_ID: choice}
    found.decision = {"layout": layout, "max_len": max_len, **reading}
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
        raise BadDocument("it is a regression, whose outputs are no probabilities")
    if len(labels) > limits.CHOICE_OPTIONS:
        raise BadDocument(f"it has {len(labels)} labels, and the limit is {limits.CHOICE_OPTIONS}")
    if len(set(labels)) < len(labels):
        raise BadDocument("two of its labels have the same name; rename one in its config.json")
