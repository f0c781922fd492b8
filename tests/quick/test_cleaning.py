"""The state as a reader sees it: letters, HTML, quoted mail and signatures."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ollaya
from ollaya.core.cleaning import clean
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

NEW = "The app crashes now."
OLD = "I want a refund."
FIELDS = "From: Billing <billing@example.com>\nSent: Monday 3 May\nTo: Sam\nSubject: {}"
REPLY = f"{TICKET}\n\nOn 3 May, Sam wrote:\n> the bug is urgent"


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
        "The page says:\n> Card declined\nWhat does that mean?",
        "My log has this:\n\n> timeout\n> retrying",
        "Please book this trip.\nFrom: London\nTo: Paris\nDate: 3 May",
        "Hi,\nThanks,\nbut the parcel has still not come.",
        "Steps\n--\nopen the app\n--\nit crashes",
        "On Monday the courier wrote:\nnobody home. That is false.",
        f"{FIELDS.format('Hello')}\n\n{NEW}",
        f"-----Original Message-----\n{FIELDS.format('Hello')}\n\n{OLD}",
        f"FYI\n\n{FIELDS.format('Hello')}\n\n{OLD}",
        f"Can you take this?\n\n{FIELDS.format('FW: Hello')}\n\n{OLD}",
        f"Can you take this?\n\n--- Forwarded message ---\n{FIELDS.format('Hello')}\n\n{OLD}",
        f"On 3 May 2025, Sam wrote:\n> {OLD}",
        f"{NEW}\n\nBest regards,\nSam\n\nPS: {OLD}",
    ],
)
def test_what_a_reader_needs_stays(text):
    assert clean(text) == (text, [])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "below",
    [
        f"On 3 May, Sam wrote:\n> {OLD}",
        f"On Mon, 3 May 2025 at 09:12, Sam <sam@example.com>\nwrote:\n\n> {OLD}\n>> Older.",
        f"On Mon, 3 May 2025 at 09:12, Sam <sam@example.com> wrote:\n{OLD}",
        f"Am 03.05.2025 um 09:12 schrieb Sam:\n> {OLD}",
        f"El 3 may 2025, a las 9:12, Sam escribió:\n> {OLD}",
        f"3 мая 2025 г., в 09:12, Сэм написал(а):\n> {OLD}",
        f"-----Original Message-----\n{FIELDS.format('Refund')}\n\n{OLD}",
        f"{'_' * 32}\n{FIELDS.format('RE: Refund')}\n\n{OLD}",
        f"> {OLD}",
        "-- \nAccounts Payable\nSend invoices and refund requests to us.",
        "Kind regards,\nSam\nRefunds and Billing | Example Ltd.\n+44 20 7946 0000",
        f"Sent from my iPhone\n\n> On 3 May 2025, at 09:12, Sam wrote:\n>\n> {OLD}",
    ],
)
def test_quoted_mail_and_signatures_are_set_aside(below, newline):
    assert clean(f"{NEW}\n\n{below}".replace("\n", newline)) == (NEW, ["quoted"])


def test_replies_between_and_below_quoted_lines_stay():
    mail = "On 3 May, Sam wrote:\n> Did it come?\nYes.\n> Was it whole?\nNo, it was broken."
    assert clean(mail).state == "Yes.\nNo, it was broken."


@pytest.mark.parametrize(
    ("markup", "visible"),
    [
        ("<html><head><title>x</title><style>p{a:b}</style><body><p>A&nbsp;&amp; B</p>", "A & B"),
        ("<div>One<br>two</div><!-- no --><span style='display: none'>no</span>", "One\ntwo"),
        ("<table><tr><td>Total<td>20</tr></table>", "Total 20"),
        ("Hello,<br><br>it is <b>bro</b>ken", "Hello,\n\nit is broken"),
        ("<p hidden>no<p>yes</p><script>no</script>", "yes"),
    ],
)
def test_the_visible_text_of_html(markup, visible):
    assert clean(markup) == (visible, ["html"])


def test_all_three_in_the_strings_of_json():
    mail = f"<p>T&#8203;{NEW[1:]}</p><p>On 3 May, Sam wrote:</p><blockquote>{OLD}</blockquote>"
    cleaned = clean({"id": 7, "parts": [mail]})
    assert cleaned == ({"id": 7, "parts": [NEW]}, ["letters", "html", "quoted"])


@given(st.text("abc XYZ.,?-:0123é\n", max_size=80).filter(lambda text: "--" not in text))
def test_plain_text_is_unchanged(text):
    assert clean(text) == (text, [])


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
