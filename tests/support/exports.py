"""Plain torch.onnx exports, served as models that bring their own graph."""

import onnx
import torch
from onnx.external_data_helper import uses_external_data
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from ollaya.models.recipe import Recipe
from ollaya.store.manifest import Kind


class _Scores(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask):
        return self.network(input_ids=input_ids, attention_mask=attention_mask).logits


def laya_network(folder):
    from laya.common import DecisionModel
    from safetensors.torch import load_file

    encoder = AutoModel.from_config(
        AutoConfig.from_pretrained(folder / "encoder"), attn_implementation="sdpa"
    )
    network = DecisionModel(encoder, head_layers=2, n_act=2)
    network.load_state_dict(load_file(folder / "model.safetensors"))
    return network.float().eval()


def export(checkpoint, folder):
    """Writes graph.onnx and graph.onnx.data into `folder`."""
    folder.mkdir(exist_ok=True)
    free = torch.export.Dim.DYNAMIC
    inputs = {
        "input_ids": torch.full((3, 24), 7),
        "attention_mask": torch.ones((3, 24), dtype=torch.int64),
    }
    inputs["attention_mask"][0, 20:] = 0
    if (checkpoint / "rl_agent_config.json").exists():
        torch.backends.mha.set_fastpath_enabled(False)
        network, outputs = laya_network(checkpoint), ["logits", "act_logits"]
        inputs["marker_pos"] = torch.tensor([[2, 4, 6, 8]] * 3)
        inputs["marker_mask"] = torch.ones((3, 4), dtype=torch.bool)
        inputs["qtype"] = torch.tensor([0, 1, 2])
    else:
        classifier = AutoModelForSequenceClassification.from_pretrained(
            checkpoint, dtype=torch.float32
        )
        network, outputs = _Scores(classifier).eval(), ["scores"]
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        folder / "graph.onnx",
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=[dict.fromkeys(range(value.dim()), free) for value in inputs.values()],
        opset_version=20,
        external_data=True,
        verbose=False,
    )
    torch.backends.mha.set_fastpath_enabled(True)
    return folder


def published_recipe(store, like, folder):
    """The model `like`, with the export in `folder` in place of its arch layer."""
    model = store.model(store.settings.name(like))
    weights = store.add_file(Kind.WEIGHTS, folder / "graph.onnx.data")
    graph = onnx.load(folder / "graph.onnx", load_external_data=False)
    for tensor in filter(uses_external_data, graph.graph.initializer):
        next(e for e in tensor.external_data if e.key == "location").value = store.blob_path(
            weights
        ).name
    files = [
        store.add_blob(Kind.GRAPH, graph.SerializeToString()),
        weights,
        model.manifest.first(Kind.TOKENIZER),
    ]
    made = {kind: model.documents[kind] for kind in (Kind.DECISION, Kind.CALIBRATION)}
    return Recipe(model.documents[Kind.CONFIG], files, made)
