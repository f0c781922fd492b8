"""The Modelfile that makes a model again."""

from attrs import asdict

from ollaya.core.names import BadName
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import BadDocument, Kind
from ollaya.store.store import damaged
from ollaya.util import jsontext
from ollaya.util.errors import OllayaError


def license_text(store: ModelStore, model: StoredModel) -> str:
    try:
        return "\n\n".join(
            store.read_blob(layer).decode(errors="replace")
            for layer in model.manifest.all(Kind.LICENSE)
        )
    except BadDocument as error:
        raise damaged(model.name, error) from None


def modelfile(store: ModelStore, model: StoredModel) -> str:
    """Return a Modelfile of its parent and what it changed, or of itself if the parent is gone."""
    try:
        parent = store.model(store.settings.name(model.config.parent_model))
    except (BadName, OllayaError):
        parent = None
    if parent and parent.digest == model.digest:
        parent = None

    def is_own(kind: Kind) -> bool:
        layer = model.manifest.first(kind)
        return layer is not None and not (parent and layer == parent.manifest.first(kind))

    is_remote = model.remote_name and not parent
    lines = [f"REMOTE {model.remote_name}" if is_remote else f"FROM {(parent or model).name}"]
    for kind in Kind.QUESTIONS, Kind.CALIBRATION:
        if is_own(kind):
            lines.append(
                f'{kind.name} """\n{jsontext.indented(model.documents[kind]).decode()}\n"""'
            )
    if is_own(Kind.PARAMS):
        parameters = asdict(model.parameters)
        lines += [f"PARAMETER {k} {value}" for k, value in parameters.items() if value is not None]
    if is_own(Kind.FALLBACK):
        lines.append(f"FALLBACK {model.fallback}")
    if parent and is_own(Kind.LICENSE):
        lines.append(f"LICENSE {_block(license_text(store, model))}")
    if parent and model.config.description not in ("", parent.config.description):
        lines.append(f"DESCRIPTION {_block(model.config.description)}")
    return "\n".join(lines) + "\n"


def _block(text: str) -> str:
    # The format has no escape, and a block that ended early would turn text into directives.
    return '"""\n' + text.replace('"""', "'''") + '\n"""'
