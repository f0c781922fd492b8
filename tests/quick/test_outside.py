"""Where Ollaya must agree with the hub, with browsers, and with other projects' files and wire."""

import base64
import io

import numpy as np
import png
import pytest

from ollaya.backends.images import pixels
from ollaya.core.names import ModelName
from ollaya.runner import preparing
from ollaya.settings import HUB_URL, Settings
from ollaya.sources import library, self_test
from ollaya.sources.pull import pull
from ollaya.sources.self_test import Finding
from ollaya.sources.web import FetchFailed, Web
from ollaya.store.progress import Progress
from ollaya.util import machine
from ollaya.util.errors import ModelLoadFailed, SelfTestFailed
from ollaya.util.imagefiles import open_images
from tests.support.stores import QUESTIONS, TICKET, store_at


def hub_at(registry):
    registry.files["/file"] = b"weights"
    return Web(Settings(hub_url=registry.url, hub_token="stale"))


def test_a_stale_token_does_not_block_a_public_file(registry):
    web = hub_at(registry)
    registry.faults["/file"] = [401]
    assert [web.read(f"{HUB_URL}/file", 99, print) for _ in "12"] == [b"weights"] * 2
    assert ["Authorization" in seen.headers for seen in registry.seen] == [True, False, False]


def test_a_private_file_says_that_the_token_was_refused(registry):
    registry.faults["/file"] = [401, 401]
    with pytest.raises(FetchFailed, match="may have expired"):
        hub_at(registry).read(f"{HUB_URL}/file", 99, print)


def test_the_implicit_token_can_be_turned_off():
    assert Settings.from_environment({"HF_TOKEN": "t"}).hub_token == "t"
    off = {"HF_TOKEN": "t", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
    assert Settings.from_environment(off).hub_token is None


@pytest.mark.parametrize(
    ("status", "left", "waits"), [(503, 2987, 0.2), (429, 5, 0.2), (429, 0, 280)]
)
def test_only_a_spent_quota_asks_for_a_wait(registry, status, left, waits):
    registry.faults["/file"] = [status]
    registry.headers["/file"] = {"RateLimit": f'"resolvers";r={left};t=280'}
    pauses = []
    hub_at(registry).read(f"{HUB_URL}/file", 99, pauses.append)
    assert pauses == [waits]


def test_a_long_wait_is_announced():
    lines = []
    Progress(lines.append).announce_wait(280)
    assert "again in 280 s" in lines[0]["status"]


def test_a_model_that_can_never_fit_is_refused_before_its_download(registry, tmp_path, monkeypatch):
    store = store_at(tmp_path, hub_url=registry.url)
    name = ModelName.parse("d3")
    monkeypatch.setattr(machine, "total_memory", lambda: 4 * 10**9)
    monkeypatch.setattr("ollaya.sources.pull.require_space", lambda *_: None)
    with pytest.raises(ModelLoadFailed, match="this machine has 4,000 MB"):
        pull(store, name, Progress())
    assert registry.seen == []


@pytest.mark.parametrize(("name", "megabytes"), [("d3:edge-int8", 1000), ("decider:4b", 7000)])
def test_the_least_memory_counts_weights_and_attention(tmp_path, name, megabytes):
    model, _ = library.pinned_recipe(ModelName.parse(name)).build(ModelName.parse(name))
    assert megabytes < preparing.least_memory(store_at(tmp_path), model) / 1e6 < 1.2 * megabytes


@pytest.mark.parametrize("name", ["d3:edge", "decider:0.8b", "laya:en", "winnow:e2b"])
def test_the_self_test_of_a_model_that_was_never_run(name, monkeypatch):
    model, _ = library.pinned_recipe(ModelName.parse(name)).build(ModelName.parse(name))
    monkeypatch.setattr(preparing, "memory_needed", lambda *_: 0)
    cases = self_test.expectations(model)
    assert {"delighted", "long-refund", "long-password"} <= cases.keys()

    def check(missed):
        found = [Finding(case, "a", "b" if case in missed else "a", 0.9) for case in cases]
        monkeypatch.setattr(self_test, "find", lambda *_: found)
        return self_test.check(None, model, Progress())

    assert not check([]).is_warning
    assert check(["forecast"]).is_warning
    with pytest.raises(SelfTestFailed):
        check(["invoice-unpaid", "refund-not-asked"])


@pytest.mark.parametrize("origins", ["*", "https://*", "*://*:*", "*.example"])
def test_a_wildcard_opens_decisions_but_not_users_rows(store, start_server, origins):
    server = start_server(origins=f"{origins},https://*.mine.test")
    anyone = {"Origin": "https://any.example:443" if ":*" in origins else "https://any.example"}
    assert server.get("/api/tags", anyone).status == 200
    assert server.get("/api/projects", anyone).status == 403
    assert server.get("/api/projects", {"Origin": "https://app.mine.test"}).status == 200


@pytest.mark.parametrize("host", ["pi.home.arpa", "pi.lan:11435", "100.101.102.103"])
def test_the_page_works_at_a_home_networks_names(tiny_server, host):
    assert (
        tiny_server.get("/api/projects", {"Host": host, "Origin": f"http://{host}"}).status == 200
    )


@pytest.mark.parametrize(
    ("origin", "header", "status"),
    [
        ("pi.lan", "X-Ollaya-Page", 200),
        ("pi.lan", "Accept", 403),
        ("a.example", "X-Ollaya-Page", 403),
    ],
)
def test_the_page_behind_a_plain_http_proxy(tiny_server, origin, header, status):
    headers = {"Host": "localhost", "Origin": f"http://{origin}", header: "1"}
    assert tiny_server.get("/api/projects", headers).status == status


def test_no_other_page_may_send_the_pages_header(tiny_server):
    reply = tiny_server.request("OPTIONS", "/api/decide", None, {"Origin": "http://localhost:3000"})
    allowed = reply.headers["access-control-allow-headers"].lower()
    assert "x-ollaya-timeout-ms" in allowed
    assert "x-ollaya-page" not in allowed


@pytest.mark.parametrize("path", ["/api/decide", "/v1/systemone"])
def test_a_requests_own_deadline_covers_the_wait_for_its_model(store, start_server, path):
    server = start_server()

    def post(milliseconds):
        body = {"model": "nli", "state": TICKET, "questions": QUESTIONS}
        return server.post(path, body, {"X-Ollaya-Timeout-Ms": milliseconds})

    assert post("1").error == (504, "DEADLINE_EXCEEDED")
    assert post("soon").status == 422
    assert post("600000").status == 200


def test_audio_is_refused(tiny_server):
    body = {"model": "nli", "state": TICKET, "questions": QUESTIONS, "audio": ["UklGRg=="]}
    assert tiny_server.post("/api/decide", body).issues == [(("audio",), "value_error")]


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("sample", [4000, 64000])
def test_a_twelve_bit_cameras_png_is_as_bright_as_a_sixteen_bit_one(sample, colours):
    file = io.BytesIO()
    png.Writer(2, 2, greyscale=colours == 1, bitdepth=16).write(file, [[sample] * 2 * colours] * 2)
    (image,) = open_images([base64.b64encode(file.getvalue()).decode()])
    assert np.min(pixels(image)) >= 250
