"""Corrections and charts on the Review screen, on the tiny models."""

import re

import pytest
from playwright.sync_api import expect

import ollaya
from tests.support.servers import wait_until
from tests.support.stores import TICKET, ticket_rows

# The server's clock, ahead by the seconds that a file holds.
CLOCK = """
import pathlib, time
real = time.time
time.time = lambda: real() + float(pathlib.Path({path!r}).read_text())
"""


@pytest.fixture
def teach(store):
    def teach(rows, name="desk", **more):
        given = {"column": "text", "label": ["team", "refund"], "encoder": "encoder"}
        ollaya.teach(name, rows, models=store.root, **given | more)

    teach(ticket_rows(30))
    return teach


@pytest.fixture
def server(serve_tiny, teach):
    running = serve_tiny()
    running.post("/api/review/keep", {"model": "desk", "keep": True})
    return running


def send(server, *states):
    server.post("/api/decide/batch", {"model": "desk", "states": states, "min_confidence": 1})


def card(user, text):
    return user.find(".kept").filter(has_text=text)


def type_answer(user, text, answer):
    card(user, text).get_by_text("Other answers").first.click()
    card(user, text).get_by_label("Another answer, or a new one").first.fill(answer)
    user.page.keyboard.press("Enter")


def labels_of(server, text):
    query = {"model": "desk", "search": text}
    return server.post("/api/review/rows", query).json["rows"][0]["labels"]


def test_a_correction_stays_until_it_is_deleted(server, visit):
    send(server, TICKET, "help")
    user = visit(server, "review")
    type_answer(user, TICKET, "legal")
    user.button("Add 1 correction to the model").click()
    user.shows("now has your corrections")
    expect(user.find(".listed").first).to_contain_text(re.compile(f"{TICKET}.*Corrected in Review"))
    user.button("Stop keeping").click()
    user.shows("Also delete the 1 correction")
    user.page.keyboard.press("Escape")
    user.button("Clear all").click()
    user.check_looks("review-clearing")
    user.agree("Delete")
    user.shows("but for your corrections")
    send(server, *(f"state {n}" for n in range(210)))
    user.button("Go back to the previous model").click()
    user.agree("Go back")
    expect(user.button("Add 1 correction to the model")).to_be_visible()
    assert labels_of(server, TICKET) == {"team": "legal"}


def test_two_tabs_correct_two_questions_and_spellings_are_mended(server, visit):
    send(server, TICKET, "help today")
    first, second = visit(server, "review"), visit(server, "review")
    expect(card(second, TICKET)).to_be_visible()
    type_answer(first, TICKET, "Billing ")
    first.shows("Add 1 correction")
    card(second, TICKET).get_by_role("button", name="yes").click()
    wait_until(lambda: labels_of(server, TICKET) == {"team": "billing", "refund": "true"})
    type_answer(first, "help today", "tecnical")
    first.agree("Use “technical”")
    wait_until(lambda: labels_of(server, "help today") == {"team": "technical"})


def test_an_old_label_does_not_return_and_one_that_is_still_wrong_is_listed(server, teach, visit):
    # They have the same pairs of words, in another order only past what the encoder reads.
    twins = ["bug crash " * 400 + end for end in ("one one two two one", "one two two one one")]
    send(server, TICKET, *twins)
    user = visit(server, "review")
    type_answer(user, TICKET, "other")
    user.button("Add 1 correction to the model").click()
    user.shows("now has your corrections")
    teach([{"text": TICKET, "team": "billing"}], add=True, label="team")
    type_answer(user, twins[0], "billing")
    user.shows("Add 1 correction")
    type_answer(user, twins[1], "other")
    user.button("Add 2 corrections to the model").click()
    expect(user.find(".kept").first).to_contain_text("It has learnt this, and still answers")
    assert server.decide("desk", TICKET)["answers"]["team"]["choice"] == "billing"


def test_a_card_and_the_chosen_model_stay(server, teach, visit):
    teach(ticket_rows(30), "another")
    server.decide("another", TICKET)
    send(server, TICKET)
    user = visit(server, "review")
    user.field("Model").select_option("another:latest")
    user.shows("Not keeping states")
    user.page.reload()
    expect(user.field("Model")).to_have_value("another:latest")
    user.field("Model").select_option("desk:latest")
    card(user, TICKET).get_by_text("Other answers").first.click()
    user.field("Another answer, or a new one").first.fill("half a wo")
    for start in 0, 200:
        send(server, *(f"state {n}" for n in range(start, start + 200)))
        server.post("/api/review/show", {"model": "desk"})
    user.shows("200 states kept")
    user.page.keyboard.type("rd\n")
    wait_until(lambda: labels_of(server, TICKET) == {"team": "half a word"})


def bars(user, title):
    return user.page.get_by_role("img", name=f"Chart: {title}").first.locator("rect")


def test_a_shift_within_a_minute_shows(server, visit):
    rows = ticket_rows(2)
    for number in range(200):
        server.decide("desk", rows[number // 100]["text"])
    user = visit(server, "review")
    user.shows("“technical” rose from 0% to 100%")
    expect(bars(user, "Requests")).to_have_count(20)


def test_the_days_and_the_months_charts(serve_tiny, teach, visit, tmp_path):
    (clock := tmp_path / "clock").write_text("0")
    server = serve_tiny(CLOCK.format(path=str(clock)))
    for hours in 0, 240, 470, 475, 480:
        (tmp_path / "next").write_text(str(3600 * hours))
        (tmp_path / "next").replace(clock)
        for _ in range(250):
            server.decide("desk", TICKET)
    user = visit(server, "review")
    user.shows("250 requests")
    user.field("Period").select_option("The last 24 hours")
    user.shows("750 requests")
    expect(bars(user, "Requests")).to_have_count(3)
    assert [bar.get_attribute("x") for bar in bars(user, "Requests").all()] == [
        "0.1",
        "5.1",
        "10.1",
    ]
    user.field("Period").select_option("The last 30 days")
    user.shows("1,250 requests")
    places = [float(bar.get_attribute("x")) for bar in bars(user, "Requests").all()]
    assert [places[0], places[1], places[-1]] == [0.1, 10.1, 20.1]
