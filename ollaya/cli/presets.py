"""`preset list`, `show`, `create` and `rm`."""

from argparse import Namespace

from ollaya.cli.asking import read_questions
from ollaya.cli.client import Client
from ollaya.cli.output import plain, print_json, print_table


def list_all(arguments: Namespace) -> None:
    body = Client().call("GET", "/api/presets")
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
    print_json(Client().call("POST", "/api/presets/show", {"name": arguments.name})["questions"])


def create(arguments: Namespace) -> None:
    body = {
        "name": arguments.name,
        "questions": read_questions(arguments.questions),
        "description": arguments.description,
    }
    Client().call("POST", "/api/presets/create", body)
    print(plain(f"created preset {arguments.name}"))


def remove(arguments: Namespace) -> None:
    client = Client()
    for name in arguments.names:
        client.call("DELETE", "/api/presets/delete", {"name": name})
        print(plain(f"deleted preset {name}"))
