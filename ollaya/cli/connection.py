"""The commands' use of the server, with its progress shown."""

from ollaya.cli.output import Meter, note
from ollaya.client import Client
from ollaya.util.errors import ModelNotFound
from ollaya.util.jsontext import JsonObject


def connect() -> Client:
    """Return a client that starts the server if that is local and not running."""
    return Client.from_environment(on_start=note)


def follow(client: Client, path: str, body: JsonObject) -> None:
    with Meter() as meter:
        client.follow(path, body, meter.follow)


def show_or_pull(client: Client, model: str) -> JsonObject:
    """Return what `/api/show` says of the model, after pulling it if it is missing."""
    try:
        return client.show(model)
    except ModelNotFound:
        from ollaya.sources import library

        stored = [each["name"] for each in client.call("GET", "/api/tags")["models"]]
        if suggestion := library.near_match(model, stored):
            note(suggestion)
        follow(client, "/api/pull", {"model": model})
    return client.show(model)
