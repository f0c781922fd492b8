"""For the commands that work on this machine's store themselves, without a server."""

from ollaya.decision.requests import NamedModel
from ollaya.settings import Settings
from ollaya.store.store import Store
from ollaya.validation import validate


def local_store(*model_names: str | None) -> Store:
    """Also checks the names that the command was given."""
    for name in model_names:
        if name is not None:
            validate({"model": name}, NamedModel)
    return Store(Settings.from_environment())
