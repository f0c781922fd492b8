"""Opens the right ONNX engine for a model, on the GPU where one works."""

import logging

from ollaya.engines import cuda, devices
from ollaya.engines.built_graph import BuiltGraph
from ollaya.engines.devices import Placement
from ollaya.engines.engine import Engine
from ollaya.engines.published_graph import PublishedGraph
from ollaya.engines.session import Session
from ollaya.engines.tokenizer import FileTokenizer
from ollaya.engines.unigram import Unigram
from ollaya.errors import ModelLoadFailed
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.decider import DeciderVision
from ollaya.runner.workshop import BUILT, ProcessWorkshop
from ollaya.store import graphs
from ollaya.store.manifest import Kind, Layer
from ollaya.store.model import Model
from ollaya.store.progress import Progress
from ollaya.store.store import Store, damaged

log = logging.getLogger("ollaya")


def open_engine(store: Store, model: Model, progress: Progress) -> tuple[Engine, Placement]:
    setting = store.settings.device
    gpu = devices.cuda_name(setting) if setting.startswith("cuda") else devices.onnx_gpu(setting)
    # CUDA has no kernel for our int8 products, and copying each one back is slower than the CPU.
    if gpu and model.pinned_precision != "int8":
        try:
            return _open(store, model, gpu, progress)
        except ModelLoadFailed as error:
            if setting != "auto":
                raise
            log.warning("%s runs on the CPU: %s", model.name, error)
    return _open(store, model, "cpu", progress)


def _open(store: Store, model: Model, device: str, progress: Progress) -> tuple[Engine, Placement]:
    on_gpu, threads = device != "cpu", store.settings.threads
    if on_gpu and cuda.index_of(device) >= cuda.device_count():
        raise ModelLoadFailed(
            f"there is no {device}: the CUDA driver finds {cuda.device_count()} GPUs"
        )
    precision = devices.precision(store, model, on_gpu=on_gpu)
    vram_before = cuda.used_bytes(cuda.index_of(device)) if on_gpu else 0

    def published(graph: Layer | None) -> Session:
        if not graph:
            raise damaged(model.name, f"it has no {precision} graph")
        narrow = model.decision.get("weights_in_memory") == "bf16"
        return Session(
            store.verified_path(model, graph), device, threads, ours=False, narrow=narrow
        )

    def file_tokenizer() -> Tokenizer:
        return FileTokenizer(store.verified_path(model, model.manifest.all(Kind.TOKENIZER)[0]))

    engine: Engine
    if model.architecture:
        folder = ProcessWorkshop(store).built_graph(model, precision, progress)
        progress.status(BUILT)
        vocabulary = folder / graphs.VOCABULARY_FILE
        tokenizer = Unigram(vocabulary) if vocabulary.exists() else file_tokenizer()
        session = Session(folder / graphs.GRAPH_FILE, device, threads, ours=True)
        engine = BuiltGraph(store, model, session, tokenizer, Placement(device, precision))
    elif isinstance(model.layout, DeciderVision):
        from ollaya.engines.vision_graphs import VisionGraphs

        tower = model.graph(precision, vision=True) or model.graph("fp32", vision=True)
        engine = VisionGraphs(
            model.layout, published(model.graph(precision)), published(tower), file_tokenizer()
        )
    else:
        engine = PublishedGraph(model.layout, published(model.graph(precision)), file_tokenizer())
    vram = cuda.used_bytes(cuda.index_of(device)) - vram_before if on_gpu else 0
    return engine, Placement(device, precision, max(0, vram))
