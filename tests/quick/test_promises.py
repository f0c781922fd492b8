"""What users depend on: their stores, and the names that their programs use.

The files in `tests/fixtures` are never regenerated. A release may add to them.
"""

import ast
import graphlib
import inspect
import re
import shlex
import shutil
from pathlib import Path

import attrs
import pytest

import ollaya
from fuzz.targets import TARGETS
from ollaya.cli.arguments import COMMANDS, command_parser, parse_arguments
from ollaya.server.app import ROUTES, SCRIPT_ROUTES
from ollaya.settings import VARIABLES
from ollaya.testing import ScriptedServer
from ollaya.util.errors import ERRORS_BY_CODE
from tests.support import openapi, released
from tests.support.released import FIXTURES
from tests.support.remote import FarServer
from tests.support.stores import TICKET, store_at

ROOT = Path(__file__).parents[2]
PRESET_COMMANDS = ["list", "show", "create", "rm"]
# A package imports only from the levels after its own.
LEVELS = [
    {"__main__"},
    {"cli"},
    {"mcp", "testing"},
    {"api"},
    {"server"},
    {"worker"},
    {"labeller"},
    {"teaching"},
    {"evaluation"},
    {"datasets", "client"},
    {"pipeline"},
    {"sources", "remote"},
    {"runner"},
    {"backends"},
    {"models"},
    {"layouts"},
    {"networks", "store", "tables"},
    {"settings"},
    {"core"},
    {"util"},
]


def test_a_released_store_and_export_open_whole(start_server, tmp_path):
    shutil.copytree(FIXTURES / "store", tmp_path / "models")
    with FarServer() as far:
        server = start_server(remote_url=far.url)
        assert server.names() == sorted(released.MODELS)
        for name in server.names():
            if name in released.GGUFS:
                released.assert_opens_as_released(server, name)
            else:
                released.assert_answers_as_released(server, name)
    server.delete(exported := "localhost:5000/library/published:latest")
    server.cli("import", FIXTURES / "export.tar")
    released.assert_answers_as_released(server, exported)


def test_released_projects_and_kept_states_open_whole(start_server, tmp_path):
    shutil.copytree(FIXTURES / "store", tmp_path / "models")
    api = openapi.CheckedClient(start_server())
    (project,) = api("projects")["projects"]
    assert (project["name"], project["rows"], project["labelled"]) == ("inbox.csv", 12, 2)
    # Of the rest, one was skipped.
    assert len(api("projects/next", project=project["id"], count=12)["rows"]) == 9
    rows = api("projects/rows", project=project["id"], labelled=True)["rows"]
    assert {row["state"]: row["labels"] for row in rows} == {
        "plan help the plan help plan help 0 8": {"team": "other"},
        "bug crash the bug crash bug crash 0 1": {"team": "technical"},
    }
    for _ in range(2):
        review = api("review/show", model="taught:rows")
        (state,) = review["states"]
        assert (state["state"], state["labels"]) == (TICKET, {"team": "billing"})
        assert (review["keep"], review["waiting"]) == (True, 1)
    models = tmp_path / "models"
    assert [*models.glob("review/*/*"), *models.glob("projects/*/labels.csv*")] == []
    assert api("review/teach", model="taught:rows")["rows"] > 10


def test_a_read_only_server_shows_released_projects_and_kept_states(start_server, tmp_path):
    shutil.copytree(FIXTURES / "store", tmp_path / "models")
    api = openapi.CheckedClient(start_server(read_only=1))
    (project,) = api("projects")["projects"]
    assert b";technical;" in api("projects/download", project=project["id"], file="labels")
    assert api("review/show", model="taught:rows")["states"][0]["labels"] == {"team": "billing"}
    assert not (tmp_path / "models/rows").exists()


def public_surface():
    def flags(parser):
        for action in parser._actions:
            yield from (f"{parser.prog} {flag}" for flag in action.option_strings)
            for command in action.choices.values() if isinstance(action.choices, dict) else ():
                yield from flags(command)

    def signature(name, function):
        return f"{name}({', '.join(inspect.signature(function).parameters)})"

    yield from (
        f"{method} {path}"
        for path, methods in (ROUTES | SCRIPT_ROUTES).items()
        for method in methods
    )
    yield from (line for command in COMMANDS for line in flags(command_parser(command)))
    yield from VARIABLES
    yield from (
        f"{kind.status} {code}" for code, kind in ERRORS_BY_CODE.items() if code != "NO_SERVER"
    )
    for name, value in {
        **{f"ollaya.{n}": getattr(ollaya, n) for n in ollaya.__all__},
        "ollaya.testing.ScriptedServer": ScriptedServer,
    }.items():
        yield signature(name, value) if inspect.isfunction(value) else name
        if attrs.has(value):
            yield from (
                f"{name}.{field.name}" for field in attrs.fields(value) if field.name[0] != "_"
            )
        elif value in (ollaya.Model, ollaya.Labelling, ScriptedServer):
            members = {
                key: member for key, member in vars(value).items() if not key.startswith("_")
            }
            yield from (
                signature(f"{name}.{key}", getattr(member, "fget", member))
                for key, member in members.items()
            )


def test_the_public_surface_is_the_listed_one():
    assert sorted(set(public_surface())) == (FIXTURES / "public.txt").read_text().splitlines()


@pytest.mark.parametrize(
    "command", [*COMMANDS, *(f"preset {each}" for each in PRESET_COMMANDS), ""]
)
def test_help_ends_with_an_example_that_parses(command, capsys):
    with pytest.raises(SystemExit):
        parse_arguments([*command.split(), "--help"])
    heading, example = capsys.readouterr().out.splitlines()[-2:]
    assert heading == "example:"
    assert f"ollaya {command}" in example
    assert parse_arguments(shlex.split(example.partition("ollaya ")[2])).command


def test_every_command_setting_and_error_is_in_the_docs():
    text = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    names = [
        *(f"ollaya {command}" for command in COMMANDS),
        *VARIABLES,
        *ROUTES.keys() - {"/api/blobs/{digest}", "/ui/{file}"},
    ]
    names += [line.split()[-1] for line in public_surface() if " --" in line or line[0].isdigit()]
    assert [name for name in names if name not in text] == []


def test_the_docs_links_lead_somewhere():
    broken, count = [], 0
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
            target, count = page.parent / file if file else page, count + 1
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            if not target.exists() or anchor not in ["", *anchors]:
                broken.append(f"{page.name}: {file}#{anchor}")
    assert count > 50
    assert broken == []


def test_the_server_keeps_to_the_openapi_document(registry, tiny_root, start_server):
    routes = {(method, path) for path, methods in ROUTES.items() for method in methods}
    assert openapi.OPERATIONS.keys() == routes
    assert openapi.DOCUMENT["info"]["version"] == ollaya.__version__

    registry.publish("nli:small", *registry.layers_of(store_at(tiny_root / "models"), "nli"))
    server = start_server(registry=registry.url)
    server.pull("nli:small")
    for (method, path), operation in openapi.OPERATIONS.items():
        # These depend on each other, and their own tests go through them in order.
        if "tags" in operation:
            continue
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        if body:
            openapi.check(body["example"], body["schema"])
            error = openapi.DOCUMENT["components"]["schemas"]["Error"]
            openapi.check(server.request(method, path, {}).json, error)
        reply = server.request(method, path.replace("{file}", "main.js"), body and body["example"])
        assert reply.status == (200 if "200" in operation["responses"] else 501)
        openapi.check_reply(operation, reply)


def imports():
    """Each module's imports of the package's others, those inside functions included."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "ollaya").rglob("*.py")
    }
    found = {}
    for module, path in paths.items():
        names = [
            (f"{node.module}.{alias.name}", node.module)
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ollaya")
            for alias in node.names
        ]
        found[module] = {inner if inner in paths else outer for inner, outer in names}
    # The package's own module names the public classes only for type checkers.
    return found | {"ollaya": set()}


def package_of(module):
    return module.split(".")[1]


def test_packages_import_only_from_lower_levels():
    """So there is no circle between packages either."""
    level = {package: index for index, packages in enumerate(LEVELS) for package in packages}
    by_module = {module: targets for module, targets in imports().items() if module != "ollaya"}
    assert set(map(package_of, by_module)) == level.keys()
    edges = [(m, t) for m, targets in by_module.items() for t in targets - {"ollaya"}]
    assert len(edges) > 500
    between = [(m, t) for m, t in edges if package_of(m) != package_of(t)]
    assert [(m, t) for m, t in between if level[package_of(t)] <= level[package_of(m)]] == []


def test_no_module_has_the_name_of_an_export():
    assert not {name.lower() for name in ollaya.__all__} & set().union(*LEVELS)


def test_imports_make_no_circle():
    graphlib.TopologicalSorter(imports()).prepare()


@pytest.mark.parametrize("target", TARGETS)
def test_the_fuzz_corpora_replay(target):
    inputs = [path.read_bytes() for path in (ROOT / "fuzz/corpus" / target).iterdir()]
    assert inputs
    for data in inputs:
        for length in {len(data), *range(0, len(data), max(1, len(data) // 50))}:
            TARGETS[target](data[:length])


def test_a_released_model_with_a_base_takes_more_rows_after_its_base_is_gone(tmp_path):
    store = store_at(shutil.copytree(FIXTURES / "store", tmp_path / "models"))
    store.delete(store.settings.name("duo:narrowed"))
    for tag in "based", "spread", "precise":
        row = {"text": "money money back", "team": "billing", "refund": True, "anger": 1}
        report = ollaya.teach(f"taught:{tag}", [row], add=True, models=store.root)
        assert report.rows == (13 if tag == "spread" else 31)


def test_a_statement_assigns_one_thing():
    found = []
    for path in (ROOT / "ollaya").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple):
                found += [f"{path.name}:{node.lineno}"] * isinstance(node.value, ast.Tuple)
    assert found == []


def test_the_manual_is_short():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert sum(len(page.read_text().split()) for page in pages) <= 18_000


@pytest.mark.parametrize("name", ["rows", "based", "spread", "stacked", "numbers", "checked"])
def test_rows_can_be_added_to_a_released_model(tmp_path, name):
    shutil.copytree(FIXTURES / "store", tmp_path / "models")
    store = store_at(tmp_path / "models")
    before = store.model(store.settings.name(f"taught:{name}"))
    labels = {q.id: "sales" if q.type == "choice" else 1 for q in before.taught_questions}
    row = {
        "state": {"celsius": -3, "humidity": 30, "battery": 5}
        if name == "numbers"
        else "a plan for my team",
        "labels": labels,
    }
    report = ollaya.teach(f"taught:{name}", [row], add=True, column="state", models=store.root)
    assert report.rows > 10
    assert bool(report.details["base"]) == (name in ("based", "stacked", "checked"))
    for figures in report.details["added"]["questions"].values():
        assert figures["earlier_rows"]["after"] >= figures["earlier_rows"]["before"] - 0.2
