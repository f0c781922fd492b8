"""Changes of mind and slips of the finger on the Label screen, on the tiny models."""

import csv
import io
import subprocess

from playwright.sync_api import expect

from tests.support.browser import current_row, shows_count
from tests.support.servers import wait_until
from tests.support.stores import varied_rows

ROWS = varied_rows(60)
TEAMS = ["billing", "technical", "other"]


def start(user, labelled=0, answers=TEAMS):
    """Upload a file whose first rows have labels, and start labelling it."""
    lines = (f"{n},{row['text']},{row['team'] * (n < labelled)}\n" for n, row in enumerate(ROWS))
    user.drop(user.find(".dropzone"), "in.csv", f"id,text,team\n{''.join(lines)}".encode())
    if labelled:
        user.field(f"Use the {labelled} labels in the column “team”").check()
    else:
        user.field("Name").fill("team")
        user.field("Answers").fill("\n".join(answers))
    user.button("Start labelling").click()
    expect(user.find(".labelling blockquote")).to_be_visible()
    return user.page.url.partition("#")[2]


def labels(server):
    (project,) = server.get("/api/projects").json["projects"]
    query = {"project": project["id"], "labelled": True, "count": 100}
    rows = server.post("/api/projects/rows", query).json["rows"]
    return {row["state"]: row["labels"].get("team") for row in rows}


def test_an_old_label_is_fixed_after_a_restart_and_answers_are_renamed(serve_tiny, visit):
    server = serve_tiny()
    user = visit(server, "label")
    start(user, labelled=30)
    shows_count(user, 30)
    server.process.kill()
    server.process.wait()
    server = serve_tiny()
    user.page.reload()
    old = ROWS[3]["text"]
    user.button("More rows").click()
    expect(user.find(".listed")).to_have_count(20)
    user.field("Search the rows").fill(old.upper())
    expect(user.find(".listed .state")).to_have_text([old])
    user.find(".listed select").select_option("other")
    user.shows("Labelled here")
    assert labels(server)[old] == "other"
    user.field("Search the rows").fill("")
    user.field("Suspect labels first").check()
    user.check_looks("label-rows")

    user.text("Rename or merge an answer").click()
    name = user.field("New name, or an answer to merge it into")
    user.field("Answer").select_option("billing")
    name.fill("payments")
    user.button("Rename").click()
    user.shows("“billing” is now “payments”")
    user.field("Answer").select_option("other")
    name.fill("Technical")
    user.button("Rename").click()
    user.shows("Its 11 rows will have that label")
    user.agree("Merge")
    expect(user.find(".picks button")).to_have_count(2)

    user.button("Change the questions").click()
    user.field("Question").fill("Who should answer?")
    user.button("Add a question").click()
    user.page.keyboard.type("Is it urgent?")
    user.button("Save the questions").click()
    user.shows("Who should answer?")
    expect(user.find(".labelling h2")).to_have_text("Is it urgent?")
    assert sorted(labels(server).values()) == ["payments"] * 9 + ["technical"] * 21
    user.find(".listed select").first.select_option("No label")
    shows_count(user, 29)


def test_two_devices_get_other_rows_and_undo_their_own(serve_tiny, visit):
    server = serve_tiny()
    desk = visit(server, "label")
    phone = visit(server, start(desk), size="phone")
    mine, theirs = current_row(desk), current_row(phone)
    assert mine != theirs
    desk.page.keyboard.press("1")
    shows_count(desk, 1)
    phone.find(".picks button").last.tap()
    shows_count(phone, 2)
    desk.page.keyboard.press("u")
    expect(desk.find(".labelling blockquote")).to_have_text(mine)
    assert labels(server) == {theirs: "other"}


def test_each_row_that_was_seen_gets_one_label_and_no_key_is_lost(serve_tiny, visit):
    server = serve_tiny()
    user = visit(server, "label")
    start(user)
    first = current_row(user)
    user.find(".picks button").first.dblclick()
    shows_count(user, 1)
    assert current_row(user) != first
    assert labels(server) == {first: "billing"}

    held, seen = [], []
    user.page.route("**/api/projects/label", lambda route: held.append(route))  # noqa: PLW0108
    for key in "232":
        seen.append(user.find(".labelling blockquote").text_content())
        user.page.keyboard.press(key)
    for count in range(3):
        wait_until(lambda count=count: user.page.title() and len(held) > count)
        held[count].continue_()
    shows_count(user, 4)
    assert [labels(server)[text] for text in seen] == ["technical", "other", "technical"]


def test_digits_keep_their_meaning_and_any_name_will_do(serve_tiny, visit):
    server = serve_tiny()
    user = visit(server, "label")
    start(user, answers=["billing", *(f"kind {letter}" for letter in "bcdefghi")])
    given = {}
    for keys, label in [
        ("/none\n", "none"),
        ("/n/a\n", "n/a"),
        ("3", "kind c"),
        ("0", "none"),
        ("/kind5", "kind e"),
        ("/biling\n", "billing"),
        ("/tier 2\n", "tier 2"),
    ]:
        given[current_row(user)] = label
        user.page.keyboard.type(keys)
        shows_count(user, len(given))
    assert labels(server) == given


def test_on_a_phone_the_next_row_comes_into_view(serve_tiny, visit):
    user = visit(serve_tiny(), "label", size="phone")
    start(user, answers=[f"kind {letter}" for letter in "abcdefghi"])
    user.button("Skip").scroll_into_view_if_needed()
    user.page.mouse.wheel(0, 250)
    expect(user.find(".labelling blockquote")).not_to_be_in_viewport(ratio=1)
    user.find(".picks button").last.tap()
    expect(user.find(".labelling blockquote")).to_be_in_viewport(ratio=1)


def test_the_models_card_stays_true(serve_tiny, visit):
    server = serve_tiny()
    user = visit(server, "label")
    start(user, labelled=30)
    user.field("Name of the model").fill("duo")
    user.button("Teach a model").click()
    user.shows("is the name of a model in the library")
    user.field("Name of the model").fill("desk")
    user.button("Teach a model").click()
    user.shows("desk:latest is ready")
    assert user.find(".beside").inner_text().count("right") == 1
    user.find(".picks button").first.click()
    user.shows("does not know your latest labels")
    expect(user.text("is ready")).to_be_hidden()
    server.delete("desk")
    user.go("Models")
    user.page.go_back()
    expect(user.text("Try it")).to_be_hidden()
    expect(user.button("Download all rows answered")).to_be_hidden()


def test_a_file_without_a_header(serve_tiny, visit):
    user = visit(serve_tiny(), "label")
    user.drop(user.find(".dropzone"), "a.csv", b"I want my money back.\nIt is a bug, today.\n")
    user.field("The file has no header").check()
    user.button("Read it again").click()
    expect(user.find("td")).to_have_text(["I want my money back.", "It is a bug, today."])
    user.go("← All projects")
    user.drop(user.find(".dropzone"), "b.csv", b"money,1\nbug,2\n")
    expect(user.find("td")).to_have_text(["bug", "2"])
    user.field("The first line is a row, and no header").check()
    expect(user.find("td")).to_have_text(["money", "1", "bug", "2"])


def test_a_spreadsheet_reads_the_download_as_text(serve_tiny, visit, tmp_path):
    user = visit(serve_tiny(), "label")
    texts = ["=1+1", 'bug, "crash"\nin two lines', "café money"]
    csv.writer(file := io.StringIO()).writerows([["id", "text"], *enumerate(texts)])
    user.drop(user.find(".dropzone"), "a.csv", file.getvalue().encode("utf-8-sig"))
    user.field("Answers").fill("=2+2\nother")
    user.button("Start labelling").click()
    for count in 1, 2, 3:
        current_row(user)
        user.page.keyboard.press("1")
        shows_count(user, count)
    (tmp_path / "labels.csv").write_bytes(user.download("Download the labels")[1])
    for source, target in ("labels.csv", "book.gnumeric"), ("book.gnumeric", "shown.csv"):
        subprocess.run(["ssconvert", source, target], cwd=tmp_path, check=True, capture_output=True)
    shown = list(csv.DictReader(io.StringIO((tmp_path / "shown.csv").read_text())))
    assert [(row["id"], row["text"].lstrip("'"), row["label"].lstrip("'")) for row in shown] == [
        (str(n), text, "=2+2") for n, text in enumerate(texts)
    ]


def test_another_tab_does_not_bring_a_renamed_answer_back(serve_tiny, visit):
    server = serve_tiny()
    user = visit(server, "label")
    project = start(user, labelled=30).partition("/")[2]
    shows_count(user, 30)
    change = {"project": project, "question": "team", "from": "billing", "to": "payments"}
    assert server.post("/api/projects/rename", change).status == 200
    picker = user.find(".listed select").first
    picker.select_option("billing")
    expect(picker).to_contain_text("payments")
    assert "billing" not in labels(server).values()
