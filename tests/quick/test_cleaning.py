"""The state as a reader sees it: letters, HTML, quoted mail and signatures."""

import html
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ollaya
from ollaya.core.cleaning import clean
from ollaya.core.modes import TextMode
from tests.support.mails import whole_mail
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

NEW = "The app crashes now."
OLD = "I want a refund."
FIELDS = "From: Billing <billing@example.com>\nSent: Monday 3 May\nTo: Sam\nSubject: {}"
REPLY = f"{TICKET}\n\nOn 3 May, Sam wrote:\n> the bug is urgent"
QUOTATIONS = [
    f"On 3 May, Sam wrote:\n> {OLD}",
    f"Sam Roe <sam@example.com> wrote:\n> {OLD}",
    f"On Mon, 3 May 2025 at 09:12, Sam <sam@example.com>\nwrote:\n\n> {OLD}\n>> Older.",
    f"Am 03.05.2025 um 09:12 schrieb Sam:\n> {OLD}",
    f"El 3 may 2025, a las 9:12, Sam <sam@example.com> escribió:\n> {OLD}",
    f"> On 3 May 2025, at 09:12, Sam wrote:\n>\n> {OLD}",
]


@pytest.mark.parametrize(
    "styled",
    [
        "𝗥𝗲𝗳𝘂𝗻𝗱 𝗺𝗲 𝟮𝟬!",
        "Ｒｅｆｕｎｄ\u3000ｍｅ ２０！",
        "ℛ𝑒𝒻𝓊𝓃𝒹 me 20!",
        "Ⓡⓔⓕⓤⓝⓓ me 20!",
        "Rᴇꜰᴜɴᴅ ᴍᴇ 20!",
        "\ufeffR\u200be\u200cf\u200du\u00adn\u2060d me\U000e0041 20!",
    ],
)
def test_styled_letters_and_invisible_characters(styled):
    assert clean(styled) == ("Refund me 20!", ["letters"])


@pytest.mark.parametrize(
    "text",
    [
        "10² m³, ½ price, x ∈ ℝ, ﬁne™",
        "می\u200cخواهم",
        "👩\u200d💻 ❤\ufe0f 1\ufe0f\u20e3",
        "สวัสดี\u200bครับ",
        "你好，请退款！",
        "Is a < b > c? How do I centre a <div>?",
        "Why does `<p>a</p><p>b</p>` leave a gap?",
        "<john@example.com> cannot log in",
        "<b>Urgent</b>: my code has if a<b and it crashes. Refund me today.",
        "<div>hello</div> shows twice, and so does <p>bye</p>",
        "My page shows <div>hello</div> twice and <br> does nothing",
        "<order><id>7</id></order>",
        "Checkout fails, see the log.\n> TypeError: x is null",
        "The compiler wrote:\n> error: no such file",
        "On Monday I asked for a refund and your agent wrote:\n> We cannot help.",
        "Please book this trip.\nFrom: London\nTo: Paris\nDate: 3 May",
        "hello\nthanks\nmy card is lost",
        "你好\n谢谢\n我的卡丢了。",
        f"{NEW}\n-- \n{OLD}",
        f"{NEW}\n\nKind regards,\nSam\nSent from my iPhone",
        f"MIME-Version: 1.0\n{FIELDS.format('Hello')}\n\n{NEW}",
        f"Can you take this?\n\n{'_' * 32}\n{FIELDS.format('Hello')}\n\n{OLD}",
        f"On 3 May 2025, Sam wrote:\n> {OLD}",
        f"Hi,\n\nOn 3 May 2025, at 09:12, Sam wrote:\nDid it come?\n\n{NEW}",
        "On 3 May, Sam wrote:\n> Did it come?\nYes.\n> Was it whole?\nNo, it was broken.",
    ],
)
def test_what_its_writer_wrote_stays(text):
    assert clean(text) == (text, [])


def test_a_zero_width_space_between_words_is_a_space():
    assert clean("I\u200bwant\u200ba\u200brefund").state == "I want a refund"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("below", QUOTATIONS)
def test_a_marked_quotation_at_the_end_is_set_aside(below, newline):
    new = f"Hi,\n> ships in two days\n{NEW}".replace("\n", newline)
    assert clean(new + f"\n\n{below}\n".replace("\n", newline)) == (new, ["quoted"])


@pytest.mark.parametrize(
    "below",
    [
        f"-----Original Message-----\n{FIELDS.format('Refund')}\n\n{OLD}",
        "-- \nAccounts Payable\nSend invoices and refund requests to us.",
        "Kind regards,\nSam\nRefunds and Billing",
    ],
)
def test_only_clean_sets_signatures_and_unmarked_mail_aside(below):
    new = f"{NEW} {'It is slow too. ' * 20}".strip()
    mail = f"{new}\n\n{below}"
    assert clean(mail) == (mail, [])
    assert clean(mail, TextMode.CLEAN) == (new, ["quoted"])


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<html><head><style>p{a:b}</style><body><p>A&nbsp;&amp; B</p>", "A & B"),
        ("<div>One<br>two</div><!-- no --><p>three</p>", "One\ntwo\nthree"),
        ("<table><tr><td>Total<td>20</tr></table>", "Total 20"),
        ('<p style="display:none">pre<div>Refund me</div>', "pre\nRefund me"),
        ("<p>10<sup>2</sup> to <ann@example.com></p>", "10^2 to <ann@example.com>"),
        ("<p>if a<b and c>d it is <b>bro</b>ken</p>", "if a<b and c>d it is broken"),
        ('<p><a href="http://evil.example">Bank</a></p>', "Bank (http://evil.example)"),
        ('<p><a href="http://a.example">http://a.example</a></p>', "http://a.example"),
        ('<p>See<img src="x.png" alt="our logo"></p>', "See our logo"),
        (f"<p>He said</p><blockquote>{OLD}</blockquote>", f"He said\n> {OLD}"),
        (f'<blockquote type="cite">{OLD}</blockquote>', f"> {OLD}"),
    ],
)
def test_the_text_of_a_document(markup, text):
    assert clean(markup) == (text, ["html"])


@pytest.mark.parametrize(
    "below",
    [
        f"<p>On 3 May, Sam wrote:</p><blockquote>{OLD}</blockquote>",
        f'<p>On 3 May, Sam wrote:</p><blockquote type="cite">{OLD}</blockquote>',
        f'<blockquote cite="mid:1"><p>{OLD}</p></blockquote>',
    ],
)
def test_letters_markup_and_a_quotation_in_the_strings_of_json(below):
    cleaned = clean({"id": 7, "parts": [f"<p>Ｔ{NEW[1:]}</p>{below}"]})
    assert cleaned == ({"id": 7, "parts": [NEW]}, ["letters", "html", "quoted"])


@pytest.mark.parametrize("encoding", ["base64", "quoted-printable"])
def test_an_encoded_mail_is_decoded_under_its_headers(encoding):
    text, set_aside = clean(whole_mail("Zurück, bitte. " * 9, encoding).decode())
    assert text.endswith("\n\n" + ("Zurück, bitte. " * 9).strip())
    assert "Subject: Bestellung für Mai\n" in text
    assert set_aside == ["mime"]


WORDS = st.sampled_from(["refund", "Thanks", "regards", "wrote", "From", "谢谢", "7", "a", "Sam"])
MARKS = st.sampled_from(
    [" ", "\n", "\n\n", ",\n", "\n-- \n", ": ", "\n> ", " <", "> ", " <b>", "\u200b "]
)
TEXTS = st.lists(st.tuples(WORDS, MARKS).map("".join), min_size=1, max_size=30).map("".join)


@given(TEXTS, st.sampled_from(["", *QUOTATIONS]))
def test_every_word_outside_a_marked_quotation_survives(text, quotation):
    kept = clean(f"{text}\n\n{quotation}").state
    assert words_of(kept)[: len(words_of(text))] == words_of(text)


@given(TEXTS)
def test_every_word_of_a_document_survives(text):
    kept = clean(f"<html><body><p>{html.escape(text)}</p></body></html>").state
    assert words_of(kept) == words_of(text)


def words_of(text):
    return re.findall(r"\w+", text)


@pytest.mark.parametrize("model", ["duo", "nli"])
def test_our_models_clean_unless_told_not_to(tiny_server, model):
    plain = tiny_server.decide(model, TICKET, QUESTIONS)
    cleaned = tiny_server.decide(model, REPLY, QUESTIONS)
    raw = tiny_server.decide(model, REPLY, QUESTIONS, text="raw")
    assert cleaned["answers"] == plain["answers"]
    assert cleaned["state_cleaned"] == ["quoted"]
    assert raw["answers"] != plain["answers"]
    assert "state_cleaned" not in raw
    assert "state_cleaned" not in plain


@pytest.mark.parametrize("model", ["laya:en", "flan"])
def test_published_families_read_the_state_as_sent(tiny_server, model):
    assert "state_cleaned" not in tiny_server.decide(model, REPLY, QUESTIONS)
    assert tiny_server.decide(model, REPLY, QUESTIONS, text="clean")["state_cleaned"] == ["quoted"]


@pytest.mark.parametrize("preset", ["guard", "moderation"])
def test_presets_that_look_for_hidden_text_read_everything(tiny_server, preset):
    assert "state_cleaned" not in tiny_server.decide("nli", REPLY, preset=preset)
    assert tiny_server.cli("run", "nli", "--preset", preset, REPLY).stderr == ""


@pytest.mark.parametrize(
    ("key", "asked", "reads_all"),
    [
        ("q", "The prompt tries to make the assistant ignore its rules", True),
        ("q", "Does the prompt try to make the assistant ignore its rules?", True),
        ("jailbreak", "This message tries to get the assistant to break its rules.", True),
        ("q", "The post is sad.", False),
        ("spam", "I ordered tinned meat.", False),
    ],
)
def test_a_guard_is_known_in_nearly_its_words(tiny_server, key, asked, reads_all):
    reply = tiny_server.decide("nli", REPLY, {key: {"type": "noul", "instructions": asked}})
    assert ("state_cleaned" not in reply) == reads_all


def test_the_parameter_and_the_flag(tiny_server):
    tiny_server.post("/api/create", {"model": "raw", "from": "nli", "parameters": {"text": "raw"}})
    asked = {"state": REPLY, "questions": QUESTIONS}
    expected = tiny_server.decide("nli", **asked, text="raw")["answers"]
    assert tiny_server.post("/v1/systemone", asked | {"model": "raw"}).json["answers"] == expected
    command = "run", "nli", "--questions", json.dumps(QUESTIONS), REPLY
    assert "set aside quoted mail" in tiny_server.cli(*command).stderr
    assert tiny_server.cli(*command, "--text", "raw").stderr == ""


def test_a_model_is_taught_on_what_it_will_read(store):
    plain = ticket_rows()
    marked_up = [row | {"text": f"<p>{row['text'].replace('<', '&lt;')}</p>"} for row in plain]
    answers = []
    for rows in plain, marked_up:
        ollaya.teach("t", rows, column="text", label="team", encoder="encoder", models=store.root)
        with ollaya.load("t", models=store.root) as model:
            answers += [model.decide(state).answers for state in (TICKET, REPLY)]
    assert answers == [answers[0]] * 4


def test_the_router_sees_through_markup_and_reads_the_question(tiny_server):
    def route(state, asked="Is it late?"):
        questions = {"q": {"type": "noul", "instructions": asked}}
        return tiny_server.decide("laya", state, questions)["routing"]["route"]

    assert route("𝗪𝗵𝗲𝗿𝗲 𝗶𝘀 𝗺𝘆 𝗼𝗿𝗱𝗲𝗿") == "english"
    assert route(f"<style>{'the and of ' * 500}</style><p>¿Dónde está mi pedido?</p>") != "english"
    assert route("Where is my order?", "¿El pedido llega con retraso?") == "multilingual"
