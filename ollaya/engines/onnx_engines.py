"""Opens the right ONNX engine for a network."""

from pathlib import Path

from ollaya.engines.built_graph import BuiltGraph
from ollaya.engines.devices import has_many_rows
from ollaya.engines.engine import Engine
from ollaya.engines.published_graph import PublishedGraph
from ollaya.engines.session import Session
from ollaya.engines.teamwork import Team
from ollaya.engines.tokenizer import FileTokenizer
from ollaya.engines.unigram import Unigram
from ollaya.hardware import Device, Precision
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.decider import DeciderVision
from ollaya.layouts.sight import Sight
from ollaya.store import graphs
from ollaya.store.manifest import Layer
from ollaya.store.model import Model
from ollaya.store.network import Network
from ollaya.store.store import Store, damaged


def open_engine(
    store: Store,
    model: Model,
    network: Network,
    built: Path | None,
    device: Device,
    precision: Precision,
) -> Engine:
    """`built` is the folder of the graph that we built, unless the model brings its own."""
    threads, layout = store.settings.threads, network.layout

    def published(graph: Layer | None) -> Session:
        if not graph:
            raise damaged(model.name, f"it has no {precision} graph")
        narrow = model.decision.get("weights_in_memory") == "bf16"
        return Session(
            store.verified_path(model, graph), device, threads, ours=False, narrow=narrow
        )

    def file_tokenizer() -> Tokenizer:
        return FileTokenizer(store.verified_path(model, network.tokenizers[0]))

    if built and isinstance(layout, Sight):
        from ollaya.engines.image_graph import ImageGraph

        return ImageGraph(layout, Session(built / graphs.GRAPH_FILE, device, threads, ours=True))
    if built:
        vocabulary = built / graphs.VOCABULARY_FILE
        tokenizer = Unigram(vocabulary) if vocabulary.exists() else file_tokenizer()
        team = Team(built, device, threads, has_many_rows=has_many_rows(model, network))
        return BuiltGraph(store, network, team, tokenizer, device, precision)
    if isinstance(layout, DeciderVision):
        from ollaya.engines.vision_graphs import VisionGraphs

        tower = model.graph(precision, vision=True) or model.graph(Precision.FP32, vision=True)
        return VisionGraphs(
            layout, published(model.graph(precision)), published(tower), file_tokenizer()
        )
    return PublishedGraph(layout, published(model.graph(precision)), file_tokenizer())
