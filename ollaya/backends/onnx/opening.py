"""Opens the right ONNX engine for a network."""

from pathlib import Path

from ollaya.backends.engine import Engine
from ollaya.backends.onnx import graph_cache
from ollaya.backends.onnx.built_graph import BuiltGraph
from ollaya.backends.onnx.decoder_graph import DecoderGraph
from ollaya.backends.onnx.placement import has_many_rows, keeps_published_weights_narrow
from ollaya.backends.onnx.pool import GraphPool
from ollaya.backends.onnx.published_graph import PublishedGraph
from ollaya.backends.onnx.session import Session
from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.backends.tokenizers.unigram import Unigram
from ollaya.core.hardware import Device, Precision
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.decoders.decider_vision import DeciderVision
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.layouts.encoders.patch_grid import PatchGrid
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Layer
from ollaya.store.store import damaged


def open_engine(
    store: ModelStore,
    model: StoredModel,
    network: Network,
    built: Path | None,
    device: Device,
    precision: Precision,
) -> Engine:
    """Return the engine for one network.

    `built` is the folder of the graph that we built, unless the model brings its own.
    """
    threads = store.settings.threads
    layout = network.layout

    def published(graph: Layer | None) -> Session:
        if not graph:
            raise damaged(model.name, f"it has no {precision} graph")
        narrow = keeps_published_weights_narrow(model)
        return Session(
            store.verified_path(model.name, graph), device, threads, ours=False, narrow=narrow
        )

    def file_tokenizer() -> Tokenizer:
        return FileTokenizer(store.verified_path(model.name, network.tokenizers[0]))

    if built and isinstance(layout, ImageEncoder | PatchGrid):
        from ollaya.backends.onnx.image_graph import ImageGraph

        return ImageGraph(
            layout, Session(built / graph_cache.GRAPH_FILE, device, threads, ours=True)
        )
    if built:
        vocabulary = built / graph_cache.VOCABULARY_FILE
        tokenizer = Unigram(vocabulary) if vocabulary.exists() else file_tokenizer()
        if network.architecture and network.architecture.backbone.is_causal:
            session = Session(built / graph_cache.GRAPH_FILE, device, threads, ours=True)
            return DecoderGraph(store, network, session, tokenizer, device)
        pool = GraphPool(built, device, threads, has_many_rows=has_many_rows(model, network))
        return BuiltGraph(store, network, pool, tokenizer, device, precision)
    if isinstance(layout, DeciderVision):
        from ollaya.backends.onnx.vision_graphs import VisionGraphs

        tower = model.graph(precision, vision=True) or model.graph(Precision.FP32, vision=True)
        return VisionGraphs(
            layout, published(model.graph(precision)), published(tower), file_tokenizer()
        )
    return PublishedGraph(layout, published(model.graph(precision)), file_tokenizer())
