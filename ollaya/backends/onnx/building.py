"""Builds a network's graph into the cache."""

from contextlib import closing
from pathlib import Path

from ollaya.backends.onnx import graph_cache
from ollaya.backends.onnx.built_graph import open_checkpoint
from ollaya.backends.tokenizers import unigram
from ollaya.core.hardware import Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.networks.build import write_graph
from ollaya.store import files
from ollaya.store.files import remove_tree
from ollaya.util.errors import StorageError, UnsupportedModel


def build_graph(
    store: ModelStore, model: StoredModel, network: Network, precision: Precision
) -> Path:
    final = store.graph_folders[-1] / graph_cache.folder_name(network, precision)
    draft = final.with_name(f"{final.name}-partial")
    try:
        with files.locked(final.with_name(f"{final.name}.lock")):
            if not graph_cache.is_intact(final):
                for layer in network.weights:
                    store.verified_path(model.name, layer)
                remove_tree(draft)
                try:
                    _write(store, model, network, precision, draft)
                    remove_tree(final)
                    draft.rename(final)
                finally:
                    remove_tree(draft)
    except OSError as error:
        raise StorageError(
            f"cannot write the graph of {model.name}: {error}; OLLAYA_CACHE can name another folder"
        ) from error
    return final


def _write(
    store: ModelStore, model: StoredModel, network: Network, precision: Precision, folder: Path
) -> None:
    arch = network.architecture
    layout = network.layout
    assert arch
    folder.mkdir()
    paths = folder / graph_cache.GRAPH_FILE, folder / graph_cache.WEIGHTS_FILE
    try:
        with closing(open_checkpoint(store, network)) as checkpoint:
            write_graph(arch, checkpoint, precision, layout.context_length, *paths)
    except (ValueError, KeyError, IndexError, ZeroDivisionError) as error:
        raise UnsupportedModel(
            f"the weights of {model.name} do not fit its architecture: {error}"
        ) from error
    for layer in network.tokenizers[:1]:
        tokenizer = store.verified_path(model.name, layer)
        if not layout.reads_special_tokens and (vocabulary := unigram.condense(tokenizer)):
            (folder / graph_cache.VOCABULARY_FILE).write_bytes(vocabulary)
    graph_cache.seal(folder)
