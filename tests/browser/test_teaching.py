"""The Label and Review screens."""

import base64
import csv
import io
import random
import re
import statistics

from playwright.sync_api import expect

from ollaya.util import limits
from tests.support import real
from tests.support.browser import MARKUP, current_row, shows_count
from tests.support.pools import read_rows, write_rows
from tests.support.servers import wait_until

INTENTS = ["card_arrival", "exchange_rate", "lost_or_stolen_card", "top_up_failed"]


def banking(file, intents=INTENTS):
    rows = read_rows(real.shared(f"intents/banking77-{file}.csv"))
    return {row["text"].strip(): row["intent"] for row in rows if row["intent"] in intents}


def as_excel_saves_it(texts):
    """With a title above the header, semicolons, CRLF and a byte order mark."""
    csv.writer(text := io.StringIO(), delimiter=";").writerows(
        [["Support inbox, December", "", ""], ["Ticket", "Received", "Message"]]
        + [[1000 + n, f"2026-12-{n % 28 + 1:02}", each] for n, each in enumerate(texts)]
    )
    return text.getvalue().encode("utf-8-sig")


def rows_of(data):
    lines = io.StringIO(data.decode("utf-8-sig"), newline="")
    return list(csv.DictReader(lines, delimiter=";"))


def test_labelling_from_an_empty_store(serve, visit):
    truth = banking("test")
    texts = random.Random(0).sample(list(truth), len(truth))
    server = serve()
    user = visit(server, "label")
    user.check_looks("label-empty")
    user.drop(user.find(".dropzone"), "Inbox December.csv", as_excel_saves_it(texts))
    expect(user.field("Message")).to_be_checked()
    expect(user.field("Ticket")).not_to_be_checked()
    user.field("Question").fill("What is it about?")
    user.button("Start labelling").click()
    user.shows("at least two answers")
    user.field("Answers").fill("\n".join(INTENTS))
    user.check_looks("label-setup")
    user.button("Start labelling").click()

    given = {}

    def label_by_key(count):
        for _ in range(count):
            text = current_row(user)
            user.page.keyboard.press(str(1 + INTENTS.index(truth[text])))
            given[text] = truth[text]
            shows_count(user, len(given))

    expect(user.find(".labelling blockquote")).to_be_visible(timeout=600_000)
    mistaken = current_row(user)
    user.page.keyboard.press(str(1 + (INTENTS.index(truth[mistaken]) + 1) % 4))
    shows_count(user, 1)
    user.page.keyboard.press("u")
    shows_count(user, 0)
    assert current_row(user) == mistaken
    user.page.keyboard.press("/")
    user.page.keyboard.type("mistyped\n")
    shows_count(user, 1)
    user.button("Undo").click()
    shows_count(user, 0)
    expect(user.find(".picks button")).to_have_count(len(INTENTS))
    # Enter must now take the best guess, and not press Undo again.
    expect(user.find(".labelling")).to_be_focused()
    label_by_key(3)
    skipped = current_row(user)
    user.page.keyboard.press("s")
    expect(user.find(".labelling blockquote")).not_to_have_text(skipped)
    label_by_key(20)

    # A key that is pressed while the server is away is not lost in silence.
    waiting = current_row(user)
    server.process.kill()
    server.process.wait()
    user.page.keyboard.press("1")
    user.shows("The server does not answer")
    server = serve()
    user.shows("is back")
    assert current_row(user) == waiting
    label_by_key(15)

    user.page.close()
    user = visit(server, "label")
    user.shows(f"of {len(texts)} rows labelled")
    user.go("Open Inbox December.csv")
    shows_count(user, len(given))
    label_by_key(32)
    user.shows(re.compile(r"(9\d|100)% right"))
    expect(user.page.get_by_role("img", name="Accuracy so far")).to_be_visible()

    name, data = user.download("Download the labels")
    assert name == "Inbox December-labels.csv"
    assert [(row["Message"], row["label"]) for row in rows_of(data)] == [
        (text, given.get(text, "")) for text in texts
    ]
    assert rows_of(data)[1]["Ticket"] == "1001"

    user.button("Teach a model").click()
    user.shows("inbox-december:latest is ready")
    user.check_looks("label")
    answered = rows_of(user.download("Download all rows answered")[1])
    assert [row["Message"] for row in answered] == texts
    unseen = [row for row in answered if row["Message"] not in given]
    assert statistics.fmean(row["label"] == truth[row["Message"]] for row in unseen) > 0.9

    label_by_key(1)
    user.shows("does not know your latest labels")

    user.go("Try it")
    user.field("Text").fill("Somebody took my wallet with the card in it.")
    expect(user.find(".winner > :first-child")).to_have_text("lost_or_stolen_card")

    # A correction adds an answer: Try follows, and so does the project.
    model, closing = {"model": "inbox-december"}, "I would like to close my account."
    server.post("/api/review/keep", model | {"keep": True})
    server.decide("inbox-december", closing, min_confidence=1)
    (kept,) = server.post("/api/review/show", model).json["states"]
    server.post("/api/review/correct", model | {"id": kept["id"], "labels": {"label": "close"}})
    server.post("/api/review/teach", model | {"stream": False})
    user.field("Text").fill(closing)
    expect(user.find(".winner > :first-child")).to_have_text("close")
    user.go("Label")
    user.go("Open Inbox December.csv")
    expect(user.find(".listed").first).to_contain_text(closing)

    user.go("Label")
    user.check_looks("label-projects")
    user.button("Delete Inbox December.csv").click()
    user.agree("Delete")
    expect(user.text("Inbox December.csv")).to_be_hidden()
    assert list((server.models / "projects").iterdir()) == []


def test_markup_by_tap_on_a_phone(serve, visit):
    user = visit(serve("minilm:l6-int8"), "label", size="phone")
    name, states = f"{MARKUP}.jsonl", [f"{MARKUP} {n}" for n in ("one", "two", "three")]
    lines = "".join(f'{{"<i>text": "{state}"}}\n' for state in states)
    user.drop(user.find(".dropzone"), name, lines.encode())
    expect(user.find("h1")).to_have_text(name)
    expect(user.find("td").first).to_have_text(states[0])
    user.field("Answers").fill("\n".join([MARKUP, *"abcdefghijk"]))
    user.button("Add a question").tap()
    user.field("Question").last.fill("Is it bold?")
    user.button("Start labelling").tap()
    assert current_row(user) in states
    user.field("Find or add an answer").fill("=1+1 <u>")
    user.check_looks("label-many")
    user.page.get_by_role("button", name="as a new answer").tap()
    user.shows("Is it bold?")
    user.page.get_by_role("button", name="yes").tap()
    user.text("All 13 answers").tap()
    user.find(".labelling details").get_by_role("button", name=MARKUP).tap()
    shows_count(user, 2)
    assert user.page.locator("main :is(img, b, i, u)").count() == 0
    rows = csv.DictReader(io.StringIO(user.download("Download the labels")[1].decode()))
    assert {(row["label"], row["q2"]) for row in rows} == {
        ("'=1+1 <u>", "true"),
        (MARKUP, ""),
        ("", ""),
    }


def test_files_that_cannot_be_read_as_they_are(serve, visit, tmp_path):
    user = visit(serve(), "label")
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.UPLOAD_BYTES + 1)
    user.page.locator(".dropzone input").set_input_files(tmp_path / "huge.csv")
    user.shows("larger than 64 MiB")
    user.drop(user.find(".dropzone"), "book.xlsx", b"PK")
    user.shows("save its sheet as CSV")
    text = "Die Lieferung ist leider beschädigt und ich möchte das Geld zurück"
    user.drop(user.find(".dropzone"), "post.csv", f"text\n{text}\n".encode("cp1252"))
    user.shows("post.csv is not UTF-8 text")
    user.check_looks("label-encoding")
    user.field("Encoding").select_option("Western European (Windows)")
    user.button("Read it again").click()
    user.shows(text)
    expect(user.field("Language")).to_have_value("minilm:multilingual-int8")


def test_reviewing_from_an_empty_store(serve, visit, tmp_path):
    server = serve()
    user = visit(server, "review")
    user.shows("No requests in this period")
    user.check_looks("review-empty")
    rows = [{"text": text, "intent": intent} for text, intent in banking("train10").items()]
    write_rows(tmp_path / "rows.csv", rows)
    server.cli("teach", "desk", tmp_path / "rows.csv", "--column", "text", "--label", "intent")
    closing = "I would like to close my account."

    def answer():
        return server.decide("desk", closing)["answers"]["intent"]

    assert answer()["abstain"] == "out_of_scope"
    user.shows("Not keeping states")
    assert not (server.models / "review").exists()

    user.button("Keep unsure states").click()
    user.shows("None yet.")
    server.post("/api/decide/batch", {"model": "desk", "states": list(banking("test"))})
    server.decide("desk", MARKUP)
    answer()
    user.page.reload()
    user.shows("163 requests")
    assert len(user.find(".legend li").all()) == len(INTENTS)
    expect(user.find(".kept blockquote").nth(1)).to_have_text(MARKUP)
    assert user.page.locator("main :is(img, b)").count() == 0

    kept = user.find(".kept").filter(has_text=closing)
    kept.get_by_text("Other answers").click()
    kept.get_by_label("Another answer, or a new one").fill("close_account")
    user.page.keyboard.press("Enter")
    user.button("Add 1 correction to the model").click()
    user.shows("now has your corrections")
    expect(user.find(".changes tbody tr").first).to_have_text(re.compile("wrong10$"))
    assert answer()["choice"] == "close_account"
    user.check_looks("review")

    user.button("Go back to the previous model").click()
    user.agree("Go back")
    user.shows("has changed places with the previous model")
    assert "close_account" not in answer()["probabilities"]
    expect(user.button("Add 1 correction to the model")).to_be_visible()

    user.button("Clear all").click()
    user.field("Also delete the 1 correction").check()
    user.agree("Delete")
    user.shows("All kept states are deleted.")
    assert closing.encode() not in (server.models / "rows/rows.db").read_bytes()


def test_a_new_subject_is_pointed_at_and_becomes_an_answer_in_one_step(serve, visit, tmp_path):
    server = serve("minilm:l6-int8")
    rows = [{"text": text, "intent": intent} for text, intent in banking("train10").items()]
    write_rows(tmp_path / "rows.csv", rows)
    flags = "--label", "intent", "--encoder", "minilm:l6-int8"
    server.cli("teach", "desk", tmp_path / "rows.csv", *flags)
    server.post("/api/review/keep", {"model": "desk", "keep": True})
    new = list(banking("test", ["terminate_account"]))
    strays = list(banking("test", ["age_limit"]))[:4]
    states = [*new[:30], *strays, *list(banking("test"))[::2]]
    server.post("/api/decide/batch", {"model": "desk", "states": states})
    user = visit(server, "review", size="phone")
    group = user.find(".group").first
    expect(group).to_contain_text("They may be a new subject")
    members = group.locator(".check").all_text_contents()
    assert len(set(members) & set(new)) >= max(24, 0.9 * len(members))
    user.check_looks("review-group")
    group.get_by_label("Their answer, or a new one").fill("close_account")
    group.get_by_role("button", name="Label them and add to the model").tap()
    user.shows("now has your corrections")
    answers = [server.decide("desk", text)["answers"]["intent"] for text in new[30:]]
    assert sum(each["choice"] == "close_account" and not each["abstain"] for each in answers) >= 8


def test_correcting_a_photo(serve, visit, tmp_path):
    for kind in "hat", "shoes":
        (tmp_path / "photos").mkdir(exist_ok=True)
        (tmp_path / "photos" / kind).symlink_to(real.shared(f"photos/train/{kind}"))
    server = serve("dinov2:small-int8")
    server.cli("teach", "shelf", tmp_path / "photos")
    server.post("/api/review/keep", {"model": "shelf", "keep": True})
    images = [
        base64.b64encode(min(real.shared("photos/test/pants").iterdir()).read_bytes()).decode()
    ]
    server.decide("shelf", "", images=images)
    user = visit(server, "review")
    wait_until(lambda: user.find(".kept img").evaluate("(image) => image.naturalWidth"))
    user.text("Other answers").first.click()
    user.field("Another answer, or a new one").fill("trousers")
    user.button("Use").click()
    user.check_looks("review-photo")
    user.button("Add 1 correction to the model").click()
    user.shows("now has your corrections")
    assert server.decide("shelf", "", images=images)["answers"]["label"]["choice"] == "trousers"
