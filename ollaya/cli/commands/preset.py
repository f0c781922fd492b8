"""`ollaya preset`: named sets of questions."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import flags
from ollaya.cli.connection import connect
from ollaya.cli.inputs import read_questions
from ollaya.cli.output import plain, print_json, print_table

EXAMPLE = "ollaya preset show triage"


def add_flags(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    listing = commands.add_parser(
        "list",
        aliases=["ls"],
        help="list presets",
        **flags.example("ollaya preset list --format json"),
    )
    flags.output_format(listing)
    showing = commands.add_parser(
        "show", help="print a preset's questions", **flags.example("ollaya preset show triage")
    )
    showing.set_defaults(command=show)
    showing.add_argument("name", metavar="NAME")
    creating = commands.add_parser(
        "create",
        help="save questions under a name",
        **flags.example("ollaya preset create mine --questions questions.json"),
    )
    creating.set_defaults(command=create)
    creating.add_argument("name", metavar="NAME")
    creating.add_argument("--questions", required=True, metavar="JSON", help="as for `ollaya run`")
    creating.add_argument("--description", metavar="TEXT")
    removing = commands.add_parser(
        "rm", help="remove presets", **flags.example("ollaya preset rm mine")
    )
    removing.set_defaults(command=remove)
    removing.add_argument("names", metavar="NAME", nargs="+")


def run(arguments: Namespace) -> None:
    body = connect().call("GET", "/api/presets")
    if arguments.format == "json":
        return print_json(body)
    rows = [
        [
            p["name"],
            "built-in" if p["builtin"] else "custom",
            len(p["questions"]),
            p.get("description", ""),
        ]
        for p in body["presets"]
    ]
    return print_table([["NAME", "KIND", "QUESTIONS", "DESCRIPTION"], *rows])


def show(arguments: Namespace) -> None:
    print_json(connect().preset_questions(arguments.name))


def create(arguments: Namespace) -> None:
    body = {
        "name": arguments.name,
        "questions": read_questions(arguments.questions),
        "description": arguments.description,
    }
    connect().call("POST", "/api/presets/create", body)
    print(plain(f"created preset {arguments.name}"))


def remove(arguments: Namespace) -> None:
    client = connect()
    for name in arguments.names:
        client.call("DELETE", "/api/presets/delete", {"name": name})
        print(plain(f"deleted preset {name}"))
