"""What the Try and Models screens keep and say, on the tiny models."""

import re

import pytest
from playwright.sync_api import expect

import ollaya
from tests.support import real
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

FULL_DISK = """
import shutil
real = shutil.disk_usage
shutil.disk_usage = lambda path: real(path)._replace(free=1000)
"""
LITTLE_MEMORY = "from ollaya.util import machine\nmachine.total_memory = lambda: 10**8"


def names(user):
    return [each.input_value() for each in user.field("Name").all()]


def test_the_text_and_the_questions_stay(serve_tiny, store, visit):
    given = {"column": "text", "label": "team", "encoder": "encoder", "models": store.root}
    ollaya.teach("desk", ticket_rows(30), **given)
    server = serve_tiny()
    server.post(
        "/api/presets/create", {"name": "mine", "description": "Ours", "questions": QUESTIONS}
    )
    user = visit(server)
    user.field("Text").fill(TICKET)
    user.text("Start from a preset").click()
    user.field("Preset").select_option("mine")
    user.button("Use the preset").click()
    expect(user.field("Name")).to_have_count(3)
    user.field("Model").select_option("desk:latest")
    user.shows("the questions that desk:latest was made with")
    user.field("Model").select_option("nli:latest")
    expect(user.field("Name")).to_have_count(3)

    user.field("Answers").fill("half written")
    user.page.reload()
    expect(user.field("Text")).to_have_value(TICKET)
    expect(user.field("Model")).to_have_value("nli:latest")
    expect(user.field("Answers")).to_have_value("half written")
    assert names(user) == list(QUESTIONS)

    user.field("Levels").fill("calm\ncalm")
    user.field("Answers").fill("Re: invoice\nRe: order\nspam")
    user.shows("has “calm” twice")
    user.field("Levels").fill("calm\nangry")
    user.text("Save as a preset").click()
    user.field("Name of the preset").fill("mine")
    user.button("Save").click()
    user.agree("Replace")
    user.shows("Saved as mine.")
    saved = server.post("/api/presets/show", {"name": "mine"}).json
    assert saved["description"] == "Ours"
    assert saved["questions"]["team"]["criteria"] == ["Re: invoice", "Re: order", "spam"]
    user.text("Start from a preset").click()
    user.button("Delete the preset").click()
    user.agree("Delete")
    expect(user.button("Delete the preset")).to_be_hidden()
    assert server.post("/api/presets/show", {"name": "mine"}).status == 404


def test_a_model_that_fails_loses_its_answers_and_says_what_to_do(serve_tiny, visit):
    user = visit(serve_tiny())
    user.field("Model").select_option("smol:latest")
    user.field("Compare with").select_option("nli:latest")
    user.field("Text").fill(TICKET)
    expect(user.find(".answer")).to_have_count(4)
    photo = min(real.shared("photos/test/hat").iterdir()).read_bytes()
    user.drop(user.field("Text"), "hat.jpg", photo, "image/jpeg")
    user.shows("nli:latest reads only text. Remove the photo")
    expect(user.find(".panel").last.locator(".answer")).to_have_count(0)
    user.button("Remove the photo").click()
    user.field("Compare with").select_option("encoder:latest")
    user.shows("encoder:latest answers only choices. Remove the other questions")


def test_one_download_shows_everywhere_and_outlasts_a_reload(serve, visit):
    server = serve()
    user = visit(server, "models")
    user.button("As int8: download nli:small-int8").dblclick()
    user.page.reload()
    user.go("Try")
    expect(user.find(".downloads")).to_contain_text("nli:small-int8")
    expect(user.button("Cancel the download of nli:small-int8")).to_be_visible()
    (download,) = server.get("/api/downloads").json["downloads"]
    library = {each["name"]: each["size"] for each in server.get("/api/library").json["models"]}
    assert download["total"] == pytest.approx(library["nli:small"], rel=0.001)
    expect(user.field("Model")).to_have_value("nli:small-int8", timeout=600_000)
    expect(user.find(".downloads > div")).to_have_count(0)


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (FULL_DISK, "MB free. Remove a model under Models"),
        (LITTLE_MEMORY, "100 MB. Download a smaller"),
    ],
    ids=["disk", "memory"],
)
def test_a_download_that_cannot_fit(serve_tiny, visit, patch, words):
    server = serve_tiny(patch)
    user = visit(server, "models")
    user.button("Download nli:small").click()
    user.shows(re.compile(words))
    user.check_looks("download-failed")
    user.button("Dismiss").click()
    expect(user.find(".downloads > div")).to_have_count(0)
    assert "nli:small" not in server.names()
