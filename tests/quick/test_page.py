"""The page's files, the guards around its routes, and `ollaya ui`."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import ollaya
from ollaya.server.http.guards import Guards
from ollaya.settings import Settings
from ollaya.util.errors import Forbidden
from tests.support import openapi
from tests.support.servers import free_port, run_cli

FILES = list((Path(ollaya.__file__).parent / "server/page").iterdir())
PRIVATE = sorted({("GET", "/api/activity"), *openapi.tagged("projects"), *openapi.tagged("review")})
READING = ("/activity", "/projects", "/show", "/download", "/photo", "/rows", "/groups")


def test_the_page_is_small_whole_and_strict(tiny_server):
    assert sum(path.stat().st_size for path in FILES) < 200_000
    reply = tiny_server.get("/ui")
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert tiny_server.get("/").data == b"Ollaya is running"
    assert tiny_server.get("/ui/").headers["location"] == "../ui"
    for path in FILES:
        assert tiny_server.get(f"/ui/{path.name}").data == path.read_bytes()
        assert not re.search(r"https?://(?!www.w3.org/2000/svg)", path.read_text())
    for path in "../app.py", "..%2Fapp.py", "/etc/passwd", "missing.js":
        assert tiny_server.get(f"/ui/{path}").status == 404


def statuses(server, headers):
    return {server.request(method, path, None, headers).status for method, path in PRIVATE}


def test_the_key_guards_every_route_but_not_the_pages_files(start_server):
    server = start_server(api_key="key")
    assert statuses(server, {}) == {401}
    assert {server.get(path).status for path in ("/api/server", "/api/library")} == {401}
    assert {server.get(path).status for path in ("/ui", "/ui/main.js")} == {200}
    assert server.get("/ui", {"Host": "example.com"}).status == 403
    assert statuses(server, {"Authorization": "Bearer key", "Host": "example.com"}) == {403}


def test_a_read_only_server_refuses_all_that_writes(start_server):
    server = start_server(read_only=1)
    allowed = [path for method, path in PRIVATE if server.request(method, path).status != 403]
    assert allowed == [path for _, path in PRIVATE if path.endswith(READING)]


@pytest.mark.parametrize(
    ("settings", "host", "origin", "is_admitted", "sees_rows"),
    [
        ({}, "box.local:11435", "http://box.local:11435", True, True),
        ({}, "192.168.1.5:11435", "http://192.168.1.5:11435", True, True),
        ({}, "192.168.1.5:11435", "http://192.168.1.5:8080", False, False),
        ({}, "192.168.1.5:11435", "http://192.168.1.6:11435", False, False),
        # Another program's page on this machine may decide, as before, and read nothing.
        ({}, "localhost:11435", "http://localhost:3000", True, False),
        (
            {"origins": "http://localhost:3000"},
            "localhost:11435",
            "http://localhost:3000",
            True,
            True,
        ),
        # A site that points its own name at the server is not its page.
        ({}, "example.com:11435", "http://example.com:11435", False, False),
        ({}, "example.com:11435", None, True, False),
        ({"api_key": "key"}, "example.com:11435", "http://example.com:11435", True, True),
        ({"api_key": "key"}, "example.com:11435", "http://example.org", False, False),
    ],
)
def test_only_the_pages_own_origin_is_added(settings, host, origin, is_admitted, sees_rows):
    guards = Guards(
        Settings.from_environment(
            {"OLLAYA_HOST": "0.0.0.0"} | {f"OLLAYA_{k.upper()}": v for k, v in settings.items()}
        ),
        has_page=True,
    )
    headers = {"host": host, "authorization": "Bearer key"} | ({"origin": origin} if origin else {})
    call = SimpleNamespace(headers=headers, reply_headers={}, method="POST", path="/api/projects")

    def passes(check):
        try:
            check(call)
        except Forbidden:
            return False
        return True

    assert passes(guards.admit) is is_admitted
    assert passes(guards.admit_to_private) is sees_rows


def test_another_local_page_reads_no_rows_but_ours_does_behind_a_proxy(tiny_server):
    assert statuses(tiny_server, {"Origin": "http://localhost:3000"}) == {403}
    proxied = {"Host": "localhost", "Origin": "https://box:8443"}
    assert tiny_server.get("/api/projects", proxied | {"Sec-Fetch-Site": "same-site"}).status == 403
    assert (
        tiny_server.get("/api/projects", proxied | {"Sec-Fetch-Site": "same-origin"}).status == 200
    )


def test_the_command_starts_the_server_and_opens_the_page(tmp_path):
    (browser := tmp_path / "browser").write_text('#!/bin/sh\necho "$1" > opened\n')
    browser.chmod(0o755)
    settings = {"host": f"127.0.0.1:{free_port()}", "cwd": tmp_path}
    try:
        result = run_cli(tmp_path, "ui", BROWSER=browser, **settings)
        assert (
            (tmp_path / "opened").read_text() == result.stdout == f"http://{settings['host']}/ui\n"
        )
        assert "started a server" in result.stderr
        if sys.platform == "linux":
            without = run_cli(
                tmp_path, "ui", BROWSER="", DISPLAY="", WAYLAND_DISPLAY="", **settings
            )
            assert "ssh -L" in without.stderr
    finally:
        run_cli(tmp_path, "stop", **settings)


def schemas_properties(schema):
    """Yield the property names of each object that the OpenAPI document describes."""
    if isinstance(schema, dict):
        if isinstance(schema.get("properties"), dict):
            yield set(schema["properties"])
        if "oneOf" in schema:
            yield {name for variant in schema["oneOf"] for name in variant.get("properties", ())}
        schema = list(schema.values())
    for inner in schema if isinstance(schema, list) else ():
        yield from schemas_properties(inner)


def test_the_pages_types_agree_with_the_openapi_document():
    source = (Path(ollaya.__file__).parent / "server/page/types.js").read_text()
    shapes = {
        name: set(re.findall(r"@property \{.*\} \[?(\w+)", body))
        for name, body in re.findall(r"@typedef \{object\} (\w+)\n((?: \* @property.*\n)+)", source)
    }
    del shapes["Screen"]
    assert len(shapes) >= 12
    described = list(schemas_properties(openapi.DOCUMENT))
    assert [name for name, keys in shapes.items() if not any(map(keys.issubset, described))] == []


def test_the_steps_that_the_page_rewords_are_ones_that_the_server_names():
    package = Path(ollaya.__file__).parent
    steps = re.findall(r'^  \["(.*?)", ', (package / "server/page/status.js").read_text(), re.M)
    source = "".join(file.read_text() for file in package.rglob("*.py"))
    assert len(steps) >= 9
    assert [step for step in steps if f'"{step}"' not in source] == []
