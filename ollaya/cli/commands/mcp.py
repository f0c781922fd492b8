"""`ollaya mcp`: the Model Context Protocol, over standard input or HTTP."""

from argparse import ArgumentParser, Namespace
from functools import partial

import trio
from attrs import evolve

from ollaya.cli.output import note
from ollaya.mcp import http, stdio
from ollaya.mcp.methods import Methods
from ollaya.server.http import listening
from ollaya.server.http.guards import Guards
from ollaya.settings import Address, Settings
from ollaya.util.errors import BadFlags

EXAMPLE = "ollaya mcp --http"
_PORT = 11436


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--http",
        nargs="?",
        const="127.0.0.1",
        metavar="ADDRESS",
        help=f"serve over HTTP rather than standard input and output; default: 127.0.0.1:{_PORT}",
    )


def run(arguments: Namespace) -> None:
    settings = Settings.from_environment()
    methods = Methods(settings.default_model)
    if arguments.http is None:
        try:
            trio.run(stdio.serve, methods)
        except* KeyboardInterrupt:
            raise KeyboardInterrupt from None
        except* OSError as errors:
            # The responses cannot be written.
            raise errors.exceptions[0] from None
        return
    sockets, address = listening.listen(_address(arguments.http), settings.api_key, "--http")
    app = http.App(methods, Guards(evolve(settings, address=address)))
    announce = partial(note, f"Ollaya MCP server at {address.url}{http.PATH}")
    trio.run(listening.serve_until_signalled, app, sockets, announce)


def _address(text: str) -> Address:
    has_port = text.rpartition(":")[2].isdecimal() and not text.endswith("]")
    try:
        address = Address.parse(f"127.0.0.1:{text}" if text.isdecimal() else text)
    except ValueError as error:
        raise BadFlags(f"--http is not valid: {error}") from None
    return address if has_port else address._replace(port=_PORT)
