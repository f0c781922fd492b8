"""Pulls a model from the library, the hub or a registry."""

from contextlib import ExitStack

from attrs import Factory, frozen

from ollaya.backends.registry import check_config, check_runnable
from ollaya.core.names import HUB_HOST, ModelName
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.runner import preparing
from ollaya.sources import library, self_test
from ollaya.sources.download import Download, resumable_bytes
from ollaya.sources.hub import HubRepository
from ollaya.sources.importing import gguf
from ollaya.sources.web import FetchFailed, Web
from ollaya.store.files import require_space
from ollaya.store.manifest import (
    BadDocument,
    Config,
    Kind,
    Layer,
    Manifest,
    digest_of,
    parse_document,
    structure,
)
from ollaya.store.progress import Progress
from ollaya.util import limits, machine
from ollaya.util.errors import (
    DigestMismatch,
    ModelLoadFailed,
    ModelNotFound,
    RegistryError,
    UnsupportedModel,
)

# The name of that input, after its length, as ONNX stores it.
_FORK_INPUT = b"\x0aprefix_ids"


@frozen
class _Offer:
    model: StoredModel
    # The small layers that are in hand already, by digest.
    blobs: dict[str, bytes] = Factory(dict)
    # A GGUF from the hub, which is described only once it is here.
    undescribed: Recipe | None = None


def pull(store: ModelStore, name: ModelName, progress: Progress, web: Web | None = None) -> None:
    """Pull a model. What can be known before a large download is raised before the first report."""
    try:
        _Pull(store, progress, web or Web(store.settings)).run(name)
    except FetchFailed as error:
        raise RegistryError(f"cannot pull {name}: {error}") from error
    except BadDocument as error:
        raise RegistryError(f"cannot pull {name}: {error}") from None


@frozen
class _Pull:
    store: ModelStore
    progress: Progress
    web: Web

    def run(self, name: ModelName) -> None:
        with ExitStack() as locks:
            locks.enter_context(self.store.writing(name, joinable=True))
            offer = self._offer(name)
            targets = [
                self._offer(target) for target in dict.fromkeys(offer.model.targets.values())
            ]
            for target in targets:
                if target.model.router:
                    raise BadDocument(f"it routes to {target.model.name}, which is a router too")
                locks.enter_context(self.store.writing(target.model.name, joinable=True))
            resolve.require_local(self.store, [each.model for each in (offer, *targets)], "pull")
            self._check_ahead(name, [offer, *targets])

            model = self._fetch(offer)
            for target in targets:
                self._finish(self._fetch(target))
            self._finish(model)

    def _offer(self, name: ModelName) -> _Offer:
        if name.registry.host == HUB_HOST:
            recipe: Recipe | None = HubRepository(name, self.web, self.progress).recipe()
        else:
            recipe = None if self.store.settings.registry else library.recipe(name, self._open)
        offer = _Offer(*recipe.build(name)) if recipe else None
        if offer and name.digest not in (None, offer.model.digest):
            if name.registry.host == HUB_HOST:
                raise ModelNotFound(f'model "{name}" not found in registry huggingface.co')
            offer = None
        if offer and recipe and not (offer.model.router or offer.model.decision):
            check_config(name, offer.model.config)
            return _Offer(offer.model, offer.blobs, recipe)
        offer = offer or self._from_registry(name)
        check_runnable(self.store, offer.model)
        return offer

    def _open(self, repository: str, commit: str) -> Recipe:
        name = self.store.settings.name(f"{HUB_HOST}/{repository}")
        return HubRepository(name, self.web, self.progress, commit).recipe()

    def _manifest(self, name: ModelName) -> bytes:
        def read(reference: str) -> bytes:
            return self._read(f"{_repository(name)}/manifests/{reference}", limits.MANIFEST_BYTES)

        if not name.digest:
            return read(name.tag)
        try:
            return read(f"sha256:{name.digest}")
        except FetchFailed as error:
            # A static registry has its manifests only under their tags.
            if error.may_pass or digest_of(data := read(name.tag)) != f"sha256:{name.digest}":
                raise
            return data

    def _from_registry(self, name: ModelName) -> _Offer:
        try:
            data = self._manifest(name)
        except FetchFailed as error:
            if error.status == 404:
                raise ModelNotFound(
                    f'model "{name}" not found in registry {name.registry.host}'
                ) from None
            if not self.store.settings.registry and name.registry == name.home:
                error.args = (f"{error}; `ollaya list --library` shows the built-in models",)
            raise
        if name.digest and digest_of(data) != f"sha256:{name.digest}":
            raise DigestMismatch(f"the registry's manifest for {name} has another digest")
        blobs: dict[str, bytes] = {}

        def read(layer: Layer) -> bytes:
            if layer.digest not in blobs:
                blobs[layer.digest] = self._read(_url(name, layer), layer.size)
            if (digest_of(blobs[layer.digest]), len(blobs[layer.digest])) != (
                layer.digest,
                layer.size,
            ):
                raise DigestMismatch(f"the download of {layer.digest} has other bytes; pull again")
            return blobs[layer.digest]

        manifest = Manifest.parse(data)
        if not (manifest.first(Kind.ROUTER) or manifest.first(Kind.REMOTE)):
            check_config(
                name, structure(parse_document(read(manifest.config), "config"), Config, "config")
            )
        model = StoredModel.parse(name, data, read)
        if str(model.decision.get("layout")).startswith("decider-"):
            # Its weights are gigabytes, and the graph that shows its form is small.
            graphs = (each for each in model.needed_layers() if each.kind == Kind.GRAPH)
            small = (each for each in graphs if each.size <= limits.DOCUMENT_BYTES)
            if any(_FORK_INPUT in read(layer) for layer in small):
                raise UnsupportedModel(
                    f"{name} has a graph of the fork form, with prefix_ids, which Ollaya cannot run"
                )
        return _Offer(model, blobs)

    def _check_ahead(self, name: ModelName, offers: list[_Offer]) -> None:
        missing = {
            layer.digest: (layer, _url(offer.model.name, layer))
            for offer in offers
            for layer in self._layers(offer)
            if layer.digest not in offer.blobs and not self.store.has_blob(layer)
        }
        downloads = sum(
            layer.size - resumable_bytes(self.store, layer) for layer, _ in missing.values()
        )
        graphs = sum(preparing.graph_bytes(self.store, offer.model) for offer in offers)
        require_space(
            f"pull {name}", [(self.store.root, downloads), (self.store.graph_folders[-1], graphs)]
        )
        for offer in offers if missing else ():
            self._check_memory(offer.model)
        on_hub = (
            url for layer, url in missing.values() if layer.urls and name.registry.host != HUB_HOST
        )
        if library.has(name) and (url := next(on_hub, None)):
            # A library manifest is made here, so nothing has shown yet that the hub answers.
            self._read(url, 0)

    def _check_memory(self, model: StoredModel) -> None:
        """Refuse a model that can never load here, and warn of one that could not now."""
        needed = preparing.least_memory(self.store, model)
        problem = f"{model.name} needs at least {needed / 1e6:,.0f} MB of memory"
        if needed > (total := machine.total_memory()):
            raise ModelLoadFailed(
                f"{problem} and this machine has {total / 1e6:,.0f} MB; take a smaller model"
            )
        if needed > (free := machine.available_memory()):
            self.progress.warn(f"{problem}, and only {free / 1e6:,.0f} MB is free now")

    def _fetch(self, offer: _Offer) -> StoredModel:
        model = offer.model
        self.progress.status("pulling manifest")
        for layer in self._layers(offer):
            if layer.digest in offer.blobs:
                self.store.add_blob(layer.kind, offer.blobs[layer.digest])
                self.progress.transferred(layer, layer.size)
            else:
                Download(self.store, self.web, layer, _url(model.name, layer), self.progress).run()
        self.progress.status("verifying sha256 digest")
        if offer.undescribed:
            recipe = gguf.described(offer.undescribed, self.store, self.progress)
            model = self.store.add_recipe(model.name, recipe)
        preparing.prepare(self.store, model, self.progress)
        if self_test.library_name(model) and not self._is_listed(model):
            self.progress.status("testing its answers")
            verdict = self_test.check(self.store, model, self.progress)
            (self.progress.warn if verdict.is_warning else self.progress.status)(verdict.text)
        return model

    def _is_listed(self, model: StoredModel) -> bool:
        """Whether this very model is in the store, so that the pull changes nothing."""
        path = self.store.manifest_path(model.name)
        return path.is_file() and path.read_bytes() == model.manifest_bytes

    def _finish(self, model: StoredModel) -> None:
        self.progress.status("writing manifest")
        self.store.write_manifest(model.name, model.manifest_bytes)

    def _layers(self, offer: _Offer) -> list[Layer]:
        device = preparing.expected_device(self.store, offer.model)
        return offer.model.needed_layers(gpu=device.is_gpu)

    def _read(self, url: str, most: int) -> bytes:
        return self.web.read(url, most, self.progress.pause)


def _repository(name: ModelName) -> str:
    return f"{name.registry.url}/v2/{name.namespace}/{name.model}"


def _url(name: ModelName, layer: Layer) -> str:
    return layer.urls[0] if layer.urls else f"{_repository(name)}/blobs/{layer.digest}"
