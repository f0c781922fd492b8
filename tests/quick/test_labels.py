"""Labelled files as people, annotation tools, R and pandas save them."""

import json

import pytest

from ollaya.core.questions import Questions
from ollaya.datasets.dataset import Dataset, require_options
from ollaya.datasets.label_columns import LabelColumn
from ollaya.datasets.rows import RowFile
from ollaya.datasets.selection import Selection
from ollaya.util.errors import InvalidInput
from ollaya.util.validation import validate
from tests.support.stores import QUESTIONS

STARS = {"stars": {"type": "score", "criteria": ["1", "2", "3", "4", "5"]}}


@pytest.fixture
def read(tmp_path):
    def read(*texts, labels=(), columns=(), questions=None, suffix=".csv"):
        paths = [tmp_path / f"{place}{suffix}" for place in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        asked = questions and validate(questions, Questions)
        return Dataset.of(
            list(map(RowFile, paths)), Selection(columns, [*map(LabelColumn.parse, labels)], asked)
        )

    return read


def column(name, cells):
    return f"text;{name}\n" + "".join(f"row {n};{cell}\n" for n, cell in enumerate(cells))


def places(dataset, question):
    require_options(examples := dataset.examples())
    return [example.labels[question] for example in examples]


def test_labels_for_given_questions(read):
    text = "Title\ntext;TEAM;anger;refund\na; Billing ;2,0;YES\nb;bug;0;\n"
    first, second = read(text, questions=QUESTIONS).examples()
    assert first.where.startswith("line 3 of")
    assert first.state == "a"
    assert first.labels == {"team": 0, "anger": 2, "refund": 1}
    assert second.labels == {"team": 1, "anger": 0}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("biling;0;no", "one of its choices, such as billing"),
        ("other;3;no", "from 0 to 2"),
        ("other;1.5;no", "from 0 to 2"),
        ("other;0;perhaps", "true or false"),
    ],
)
def test_a_bad_label_is_named_with_its_line(read, cells, message):
    dataset = read(f"text;team;anger;refund\n\nc;{cells}\n", questions=QUESTIONS)
    with pytest.raises(InvalidInput, match=f"line 3 .*the label .*{message}"):
        require_options(dataset.examples())


@pytest.mark.parametrize(
    ("flag", "cells", "kind", "options", "expected"),
    [
        ("a", ["Yes", "no", "YES"], "noul", ["false", "true"], [1, 0, 1]),
        ("a", ["TRUE", "NA", "FALSE"], "noul", ["false", "true"], [1, 0]),
        ("a", ["1.0", "", "0.0"], "noul", ["false", "true"], [1, 0]),
        ("a:choice", ["yes", "no"], "choice", ["no", "yes"], [1, 0]),
        ("a", ["Tech", "tech", "tech", "bill"], "choice", ["bill", "tech"], [1, 1, 1, 0]),
        ("a", ["none", "spam", "nan"], "choice", ["none", "spam"], [0, 1]),
        ("a", ["['x']", "{'choices': ['y']}", "[]"], "choice", ["x", "y"], [0, 1]),
        ("a:score", ["5", "1.0", "2"], "score", ["1", "2", "3", "4", "5"], [4, 0, 1]),
        ("a:score", ["10 pts", "9 pts"], "score", ["9 pts", "10 pts"], [1, 0]),
        ("a:score", ["high", "Low", "medium"], "score", ["Low", "medium", "high"], [2, 0, 1]),
        ("a:score=s,m,l", ["L", "s"], "score", ["s", "m", "l"], [2, 0]),
    ],
)
def test_a_question_is_made_from_its_column(read, flag, cells, kind, options, expected):
    dataset = read(column("a", cells), labels=[flag])
    (question,) = dataset.questions
    assert question.type == kind
    assert list(question.options.values() if kind == "score" else question.options) == options
    assert places(dataset, "a") == expected


@pytest.mark.parametrize(
    ("flag", "cells", "message"),
    [
        ("a:score", ["small", "big"], "cannot tell the order"),
        ("a", ["x", "x"], "has 1 different label"),
        ("a", range(2, 300), "has 298 different labels"),
        ("a", ["['x', 'y']", "x"], "line 2 .* 2 labels for one question"),
        ("b", ["x", "y"], "no column 'b'"),
    ],
)
def test_a_column_that_makes_no_question(read, flag, cells, message):
    with pytest.raises(InvalidInput, match=message):
        read(column("a", cells), labels=[flag], columns=["text"])


def test_one_reading_holds_for_a_column_of_levels_named_by_numbers(read):
    assert places(read(column("stars", [1, 4, 5]), questions=STARS), "stars") == [0, 3, 4]
    assert places(read(column("stars", [0, 1, 4]), questions=STARS), "stars") == [0, 1, 4]
    with pytest.raises(InvalidInput, match="fit both"):
        read(column("stars", [1, 4]), questions=STARS).examples()
    named = read(column("stars", [1, 4]), questions=STARS, labels=["stars"])
    assert places(named, "stars") == [0, 3]
    with pytest.raises(InvalidInput, match="the label '0'"):
        places(read(column("stars", [0, 5]), questions=STARS), "stars")


def test_na_is_a_label_where_an_option_has_that_name(read):
    regions = {"region": {"type": "choice", "criteria": ["EU", "NA"]}}
    assert places(read(column("region", ["NA", "EU"]), questions=regions), "region") == [1, 0]


def test_what_is_skipped_is_counted(read):
    dataset = read(
        '"","text","a"\n"1","x",TRUE\n"2","",TRUE\n"3",NA,TRUE\n"4","y",NA\n', labels="a"
    )
    assert [example.state for example in dataset.examples()] == ["x"]
    assert dataset.notes[0].startswith("skipped 2 rows with no text, such as line 3")
    assert dataset.notes[1] == "a is NA in 1 row, read as no label"


def test_several_files_and_columns(read):
    first, second = "id,Subject,body,a\n1,s,b,x\n", "a;BODY;subject\ny;c;t\n"
    examples = read(first, second, labels="a", columns=["subject", "body"]).examples()
    assert [example.state for example in examples] == [
        {"subject": "s", "body": "b"},
        {"subject": "t", "body": "c"},
    ]


def test_json_lines_from_an_annotation_tool(read):
    rows = [{"id": 1, "text": "a", "label": ["x"]}, {"id": 2, "text": "b", "label": ["y"]}]
    text = "\n".join(map(json.dumps, rows))
    assert places(read(text, labels=["label"], columns=["text"], suffix=".jsonl"), "label") == [
        0,
        1,
    ]


def test_spellings_that_look_the_same_are_one_class(read):
    cells = ["dépôt x", "de\u0301po\u0302t x", "DÉPÔT\u00a0 x\u200b", "other"]
    dataset = read(column("team", cells), labels=["team"])
    assert places(dataset, "team") == [0, 0, 0, 1]


@pytest.mark.parametrize(
    "cells", [["a", "a|b"], ["a", "b", "a, b"], ["a/b", "b/a"], ["a+b", "b+c", "c+a"]]
)
def test_cells_with_several_labels_are_refused_unless_they_are_meant(read, cells):
    with pytest.raises(InvalidInput, match="hold several labels"):
        read(column("team", cells), labels=["team"])
    assert len(read(column("team", cells), labels=["team:choice"]).questions[0].options) == len(
        cells
    )


def test_a_separator_may_be_part_of_a_name(read):
    cells = ["card", "card/lost", "phone/lost", "arts, crafts", "q&a"]
    assert len(read(column("team", cells), labels=["team"]).questions[0].options) == 5


def test_labels_inside_objects(read):
    def task(team):
        result = {"from_name": "team", "value": {"choices": [team]}}
        return {"data": {"text": "hi", "team": team}, "marks": [{"result": [result]}]}

    text = json.dumps([task("billing"), task("bug")])
    for label in "marks", "data.team", "marks.0.result.0.value.choices":
        dataset = read(text, labels=[label], columns=["data"], suffix=".json")
        assert list(dataset.questions[0].options) == ["billing", "bug"]
    dataset = read(text, labels=["data.team"], columns=["data"], suffix=".json")
    assert dataset.examples()[0].state == {"text": "hi"}
    with pytest.raises(InvalidInput, match=r"item 1 .*a dotted path"):
        read(text, labels=["data"], columns=["marks"], suffix=".json")


def test_folders_that_are_splits_are_no_labels(tmp_path):
    for folder in "Train/hat", "Train/shoe", "val/hat":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.jpg").touch()
    with pytest.raises(InvalidInput, match=f"such as {tmp_path}/Train"):
        Dataset.of([RowFile(tmp_path)], Selection(has_photos=None))
