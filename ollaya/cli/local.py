"""For the commands that work on this machine's store themselves, without a server."""

import os

from ollaya.cli.output import note
from ollaya.client import Client
from ollaya.core.requests import NamedModel
from ollaya.models.model_store import ModelStore
from ollaya.settings import Settings
from ollaya.util.errors import InvalidInput, ModelNotFound, OllayaError
from ollaya.util.validation import validate


def local_store(*model_names: str | None) -> ModelStore:
    """Check the names that the command was given, and return this machine's store."""
    for name in model_names:
        if name is not None:
            validate({"model": name}, NamedModel)
    return ModelStore(Settings.from_environment())


def check_server_has(store: ModelStore, *names: str) -> None:
    """Raise or warn if the local server reads another store than these models were written to."""
    client = Client.from_environment()
    if not (client.address.is_loopback and client.address.port):
        return
    for name in names:
        digest = store.model(store.settings.name(name)).digest
        try:
            if client.show(name)["digest"] == digest:
                continue
        except ModelNotFound:
            pass
        except OllayaError:
            return
        problem = (
            f"{name} is in {store.root}, but the server at {client.address.url} reads another "
            "store; run this as the server's user with its OLLAYA_MODELS, or carry the model "
            "over with `ollaya export` and `ollaya import`"
        )
        # Whoever names a store may well mean another than the server's.
        if not os.environ.get("OLLAYA_MODELS", "").strip():
            raise InvalidInput(problem)
        note(f"Warning: {problem}")
        return
