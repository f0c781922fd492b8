"""The Try and Models screens, and what every screen must withstand."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import real
from tests.support.browser import LOCAL_NAME, MARKUP
from tests.support.servers import environment, wait_until

CRASH = "The app crashes whenever I open the settings."


def verdicts(user):
    return user.find(".answer strong")


def run_snippet(user, form, server, folder):
    user.field("As").select_option(form)
    user.button("Copy").click()
    user.shows("Copied.")
    code = user.field("Request").input_value().replace(LOCAL_NAME, "127.0.0.1")
    variables = environment(folder, **server.settings)
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    variables["PYTHONPATH"] = str(Path(__file__).parents[2])
    command = [sys.executable, "-c", code] if form == "Python" else ["sh", "-c", code]
    return subprocess.run(
        command, env=variables, cwd=folder, capture_output=True, text=True, check=True
    ).stdout


def test_trying_from_an_empty_store(serve, visit, tmp_path):
    server = serve()
    user = visit(server, host=LOCAL_NAME)
    user.shows("First, get a model")
    user.check_looks("try-empty")
    user.page.get_by_role("button", name="Download duo:en").click()
    expect(user.page.get_by_role("progressbar")).to_be_visible()
    expect(user.button("Use an example")).to_be_visible(timeout=900_000)
    user.button("Use an example").click()
    expect(verdicts(user)).to_have_text(["billing", "yes"])
    user.field("Text").fill(CRASH)
    expect(verdicts(user)).to_have_text(["tech", "no"])
    expect(user.find(".panel > .spread")).to_have_text(re.compile(r"duo:en[\d.]+ m?s"))
    assert server.get("/api/activity").json["models"] == []

    user.button("Add a question").click()
    user.shows("Write the new question")
    user.page.keyboard.type("How does the customer feel?")
    user.field("Kind").last.select_option("A level")
    user.field("Levels").fill("The customer is happy.\n\nThe customer is unhappy.\n")
    expect(verdicts(user).last).to_have_text("The customer is unhappy.")
    user.field("Text").fill("I was charged twice this month. Please send the second payment back.")
    expect(verdicts(user).first).to_have_text("billing")
    user.check_looks("try")

    user.text("Save as a preset").click()
    user.field("Name of the preset").fill("Mine")
    user.page.keyboard.press("Enter")
    user.shows("Saved as mine.")
    saved = server.post("/api/presets/show", {"name": "mine"}).json["questions"]
    assert saved["q3"]["criteria"] == ["The customer is happy.", "The customer is unhappy."]

    user.text("Start from a preset").click()
    user.field("Preset").select_option("triage")
    user.button("Use the preset").click()
    user.field("Text").fill('-- I\'m "done", $(touch hacked) `id` \\ give me my money back!')
    expect(verdicts(user).first).to_have_text("refund")
    user.page.wait_for_function("() => document.querySelector('.code').value.includes('hacked')")
    user.text("Copy this request").click()
    by_curl = json.loads(run_snippet(user, "curl", server, tmp_path))
    asked = server.decide("duo:en", user.field("Text").input_value(), preset="triage")
    assert by_curl["answers"] == asked["answers"]
    assert "choice='refund'" in run_snippet(user, "Python", server, tmp_path)
    assert re.match("intent +refund", run_snippet(user, "Command", server, tmp_path))
    assert not (tmp_path / "hacked").exists()

    user.button("Ask").click()
    wait_until(lambda: len(server.get("/api/activity").json["models"]) == 1)


def test_two_models_side_by_side_with_notes_in_words(serve, visit):
    server = serve("duo:en", "nli:small-int8")
    server.post(
        "/api/create",
        {
            "model": "wary",
            "from": "nli:small-int8",
            "stream": False,
            "parameters": {"min_confidence": 1, "overflow": "cut"},
        },
    )
    user = visit(server)
    user.field("Text").fill(f"<html><body><p>{CRASH}</p></body></html>")
    user.field("Compare with").select_option("wary:latest")
    expect(user.find(".panel h3")).to_have_text(["duo:en", "wary:latest"])
    expect(verdicts(user)).to_have_text(["tech", "no", "abstains", "abstains"])
    user.shows("HTML markup was set aside")
    user.shows("It abstains, as it is not sure enough")
    user.field("Question").last.fill("Which team is it?")
    user.shows("Yes or no cannot answer this")
    user.check_looks("try-two")
    user.field("Text").fill(f"{CRASH} " * 80)
    user.shows("part was left out")


def test_a_dropped_photo(serve, visit, tmp_path):
    photo = min(real.shared("photos/test/hat").iterdir()).read_bytes()
    (tmp_path / "it's.jpg").write_bytes(photo)
    server = serve("smolvlm:256m-int8")
    user = visit(server)
    user.button("Remove the question").last.click()
    user.field("Question").fill("What is this?")
    user.field("Answers").fill("shoe\nhat")
    user.drop(user.field("Text"), "notes.txt", b"text", "text/plain")
    user.shows("That is not a JPEG, PNG or WebP photo")
    user.drop(user.field("Text"), "it's.jpg", photo, "image/jpeg")
    expect(verdicts(user)).to_have_text(["hat"])
    user.text("Copy this request").click()
    user.check_looks("try-photo")
    assert (
        json.loads(run_snippet(user, "curl", server, tmp_path))["answers"]["team"]["choice"]
        == "hat"
    )


def test_managing_models_from_an_empty_store(serve, visit):
    server = serve()
    user = visit(server, "models")
    user.shows("None yet.")
    user.button("Download nli:small").click()
    user.button("Cancel the download of nli:small").click()
    expect(user.button("Download nli:small")).to_be_enabled()

    user.field("Find a model").fill("MiniLM:")
    expect(user.button("Download duo:en")).to_be_hidden()
    user.button("Download minilm:l6").click()
    expect(user.page.get_by_role("progressbar")).to_be_visible()
    user.shows("on disk")
    assert server.names() == ["minilm:l6"]
    server.post("/api/decide", {"model": "minilm:l6"})
    user.shows(re.compile(r"Loaded · \d+ MB"))
    user.field("Find a model").fill("duo")
    user.check_looks("models")
    user.button("Unload minilm:l6").click()
    expect(user.text("Loaded ·")).to_be_hidden()
    assert server.names("/api/ps") == []

    user.button("Remove minilm:l6").click()
    user.check_looks("models-removing")
    user.page.keyboard.press("Escape")
    assert server.names() == ["minilm:l6"]
    user.button("Remove minilm:l6").click()
    user.agree("Remove")
    user.shows("None yet.")
    assert server.names() == []


def test_markup_in_a_state_and_a_label_stays_text(serve, visit):
    user = visit(serve("nli:small-int8"))
    user.field("Answers").fill(f"{MARKUP}\n__proto__")
    user.field("Question").first.fill(MARKUP)
    user.field("Text").fill(MARKUP)
    expect(user.find(".answer h4").first).to_have_text(MARKUP)
    assert sorted(user.find(".bars").first.locator("li > :first-child").all_inner_texts()) == [
        MARKUP,
        "__proto__",
    ]
    assert user.page.locator("main img, main b").count() == 0
    with pytest.raises(Exception, match="TrustedHTML"):
        user.page.evaluate("document.body.innerHTML = 'x'")
    user.faults.clear()


def test_a_wrong_key_and_then_the_right_one(serve, visit):
    user = visit(serve("nli:small-int8", api_key="right key"), host=LOCAL_NAME)
    for wrong in "wrong", "schlüssel ✓":
        user.field("Key").fill(wrong)
        user.page.keyboard.press("Enter")
        user.shows("That is not this server's key")
        expect(user.field("Key")).to_have_value(wrong)
    user.check_looks("key")
    user.field("Key").fill("right key")
    user.page.keyboard.press("Enter")
    user.field("Text").fill(CRASH)
    expect(verdicts(user).first).to_have_text("tech")
    user.page.reload()
    user.field("Text").fill(CRASH)
    expect(verdicts(user).first).to_have_text("tech")
    assert "right key" not in user.page.locator(".code").input_value()
    user.go("Models")
    user.button("Forget the key").click()
    user.shows("This server needs its key")


def test_a_read_only_server(serve, visit):
    user = visit(serve("nli:small-int8", read_only=1))
    user.shows("This server is read-only")
    user.field("Text").fill(CRASH)
    expect(verdicts(user).first).to_have_text("tech")
    user.text("Save as a preset").click()
    expect(user.button("Save")).to_be_disabled()
    user.go("Models")
    expect(user.button("Remove nli:small-int8")).to_be_disabled()
    expect(user.button("Download duo:en")).to_be_disabled()
    user.go("Label")
    expect(user.button("Choose a file")).to_be_disabled()
    user.drop(user.find(".dropzone"), "rows.csv", b"text\none\ntwo\n")
    user.shows("(OLLAYA_READ_ONLY)")
    user.check_looks("read-only")


def test_a_server_that_goes_away_and_comes_back(serve, visit):
    server = serve("nli:small-int8")
    user = visit(server)
    user.field("Text").fill("Please refund the second payment.")
    expect(verdicts(user).first).to_have_text("billing")
    server.process.kill()
    server.process.wait()
    user.field("Text").fill(CRASH)
    user.shows("The server is not answering")
    expect(verdicts(user)).to_have_count(0)
    user.check_looks("away")
    serve()
    expect(verdicts(user).first).to_have_text("tech")
    expect(user.text("The server is not answering")).to_be_hidden()
    expect(user.field("Text")).to_have_value(CRASH)
