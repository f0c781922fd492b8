"""`hf.co/<owner>/<repository>[:<quantisation or folder>]`: a checkpoint straight from the hub."""

import io
import re
from collections.abc import Iterator
from urllib.parse import quote

from attrs import evolve, frozen

from ollaya.core.names import DEFAULT_TAG, ModelName
from ollaya.models.recipe import Recipe
from ollaya.networks.tensors import Tensor, read_header
from ollaya.settings import HUB_URL
from ollaya.sources.importing import checkpoints, gguf
from ollaya.sources.importing.files import document
from ollaya.sources.web import FetchFailed, Web, ended_early, read_some
from ollaya.store.manifest import (
    BadDocument,
    Kind,
    Layer,
    digest_of,
    parse_document,
    parse_json,
    structure,
)
from ollaya.store.progress import Progress
from ollaya.util import limits
from ollaya.util.errors import ModelNotFound, RegistryError, UnsupportedModel

_PREFERRED_QUANTISATIONS = ("q8_0", "q4_k_m")
# Small helpers for speculative decoding, and statistics for quantising, lie beside the models.
_NOT_THE_MODEL = re.compile(
    r"(^|/)((mtp|eagle3|dflash|dspark)[-_]|imatrix)[^/]*$|[._]imatrix\.gguf$|^(?!.*q\d).*imatrix"
)
_SPLIT = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_SMALL_FILE_BYTES = 64 * limits.MIB
_MOST_PAGES = 100


@frozen
class _LargeFile:
    oid: str
    size: int


@frozen
class _File:
    path: str
    type: str
    lfs: _LargeFile | None = None


@frozen
class _Listing:
    id: str
    sha: str


class HubRepository:
    """The files under one folder of a repository, at one commit."""

    def __init__(
        self, name: ModelName, web: Web, progress: Progress, commit: str | None = None
    ) -> None:
        """List the files at `commit`, or at the one that the main branch is on."""
        self.label = str(name)
        self._name = name
        self._web = web
        self._progress = progress
        self._listing = _Listing(name.spelling, commit) if commit else self._main_branch()
        listed = [entry for entry in self._tree() if entry.type == "file"]
        folders = {file.path.rpartition("/")[0] for file in listed}
        self._folder = next((f"{f}/" for f in sorted(folders) if f.lower() == name.tag), "")
        self._files = {
            file.path.removeprefix(self._folder): file
            for file in listed
            if file.path.startswith(self._folder)
        }
        self.paths = list(self._files)
        self._small_files: dict[str, bytes] = {}

    def _main_branch(self) -> _Listing:
        url = f"{HUB_URL}/api/models/{self._name.spelling}/revision/main"
        try:
            body = self._web.read(url, limits.DOCUMENT_BYTES, self._progress.pause)
        except FetchFailed as error:
            # The hub does not tell a private repository from a missing one.
            if error.status in (401, 404):
                raise self._not_found(self._web.token_remedy) from None
            raise
        listing: _Listing = structure(parse_document(body, "listing"), _Listing, "listing")
        return listing

    def _tree(self) -> Iterator[_File]:
        """Yield the repository's files and folders.

        The tree has each large file's hash on mirrors too, where the revision's list may not.
        """
        # Only a link's query is followed, as a mirror's links may lead back to the hub itself.
        path = quote(f"{self._listing.id}/tree/{self._listing.sha}")
        query = "recursive=true"
        for _ in range(_MOST_PAGES):
            url = f"{HUB_URL}/api/models/{path}?{query}"
            body, query = self._web.read_page(url, limits.DOCUMENT_BYTES, self._progress.pause)
            yield from structure(parse_json(body, "listing"), list[_File], "listing")
            if not query:
                return
        raise BadDocument(f"its list of files has more than {_MOST_PAGES} pages")

    def recipe(self) -> Recipe:
        ggufs = sorted(path for path in self.paths if path.lower().endswith(".gguf"))
        is_plain = self._name.tag == DEFAULT_TAG or self._folder
        has_safetensors = any(path.endswith(".safetensors") for path in self.paths)
        if ggufs and not (is_plain and has_safetensors):
            recipe = self._gguf_recipe(ggufs)
        elif is_plain:
            recipe = checkpoints.describe(self)
        else:
            raise self._not_found(
                "; a tag names a GGUF's quantisation or a folder of the repository"
            )
        source = f"huggingface.co/{self._listing.id}@{self._listing.sha}"
        return evolve(recipe, config=recipe.config | {"source": source})

    def read(self, path: str) -> bytes:
        if path not in self._small_files:
            data = self._web.read(self._url(path), _SMALL_FILE_BYTES, self._progress.pause)
            if len(data) > _SMALL_FILE_BYTES:
                raise BadDocument(f"its {path} is larger than {_SMALL_FILE_BYTES:,} bytes")
            self._small_files[path] = data
        return self._small_files[path]

    def tensors(self, path: str) -> dict[str, Tensor]:
        return self._web.with_retries(lambda: self._header(path), self._progress.pause)

    def _header(self, path: str) -> dict[str, Tensor]:
        """Return a file's tensors, reading only its header."""
        size = self.layer(Kind.WEIGHTS, path).size
        start = bytearray()
        with self._web.open(self._url(path)) as response:
            while len(start) < min(
                size, limits.SAFETENSORS_HEADER_BYTES, 8 + int.from_bytes(start[:8], "little")
            ):
                if not (chunk := read_some(response, 65536)):
                    raise ended_early(response)
                start += chunk
        return read_header(io.BytesIO(start), size)

    def layer(self, kind: Kind, path: str) -> Layer:
        if large := self._files[path].lfs:
            if set(large.oid) == {"*"}:
                raise RegistryError(
                    f"{self.label} is gated, and its files are hidden{self._web.token_remedy}"
                )
            digest = f"sha256:{large.oid}"
            size = large.size
        else:
            digest = digest_of(self.read(path))
            size = len(self.read(path))
        return Layer(kind, digest, size, [self._url(path)])

    def _gguf_recipe(self, ggufs: list[str]) -> Recipe:
        layers = self._gguf_layers(ggufs)
        if gguf.DECIDER_CONFIG not in self.paths:
            return gguf.undescribed(layers)
        if "tokenizer.json" in self.paths:
            layers.append(self.layer(Kind.TOKENIZER, "tokenizer.json"))
        return gguf.undescribed(layers, document(self, gguf.DECIDER_CONFIG))

    def _gguf_layers(self, ggufs: list[str]) -> list[Layer]:
        projectors = [path for path in ggufs if "mmproj" in path.lower()]
        models = [p for p in ggufs if p not in projectors and not _NOT_THE_MODEL.search(p.lower())]
        any_will_do = self._name.tag == DEFAULT_TAG or self._folder
        wanted = (*_PREFERRED_QUANTISATIONS, "") if any_will_do else (self._name.tag,)
        fitting = [path for tag in wanted for path in models if _has_tag(path, tag)]
        chosen = min(fitting, key=lambda path: bool(_SPLIT.search(path)), default=None)
        if not chosen:
            raise self._not_found(
                f"; its GGUF files are {', '.join(models[:40]) or 'all projectors or drafts'}"
            )
        if _SPLIT.search(chosen):
            raise UnsupportedModel(
                f"{self.label} is split into several files; "
                "join them with llama-gguf-split --merge "
                "and import the result with a Modelfile"
            )
        projectors.sort(key=lambda path: not _has_tag(path, self._name.tag))
        return [
            self.layer(Kind.GGUF, chosen),
            *(self.layer(Kind.PROJECTOR, p) for p in projectors[:1]),
        ]

    def _url(self, path: str) -> str:
        listing = self._listing
        return f"{HUB_URL}/{quote(f'{listing.id}/resolve/{listing.sha}/{self._folder}{path}')}"

    def _not_found(self, hint: str) -> ModelNotFound:
        return ModelNotFound(f'model "{self._name}" not found in registry huggingface.co{hint}')


def _has_tag(path: str, tag: str) -> bool:
    pattern = rf"(^|[-./]){re.escape(tag.removesuffix('.gguf'))}(-\d+-of-\d+)?\.gguf$"
    return not tag or bool(re.search(pattern, path.lower()))
