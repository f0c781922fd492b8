"""Files as spreadsheets save them."""

import pytest

from ollaya.tables.reading import Table
from ollaya.tables.writing import cell_text
from ollaya.util.errors import InvalidInput

CLEAN = 'id,text\n1,"Hi, it; broke"\n2,"two\nlines"\n3,"a ""quote"""\n'
STATES = ["Hi, it; broke", "two\nlines", 'a "quote"']


def separated(mark):
    return CLEAN.replace("d,", f"d{mark}").replace(',"', f'{mark}"')


SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "separator hint": "sep=;\n" + separated(";"),
    "empty rows": "\n,\n" + CLEAN.replace("\n2", "\n,\n\n2") + ",\n",
    "title": "Tickets for May\n\n" + CLEAN,
    "padded title": "Tickets for May;\n;\n" + separated(";"),
    "header case": CLEAN.replace("id,text", " ID , Text"),
    "empty last column": 'id,text,\n1,"Hi, it; broke",\n2,"two\nlines",\n3,"a ""quote""",',
}


def read(tmp_path, text, column=None, name="rows.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    table = Table(tmp_path / name, [column] if column else [])
    return [
        (record.line, record.problem)
        if record.problem
        else record.state([column] if column else [])
        for record in table
    ]


@pytest.mark.parametrize("saved", SAVED)
def test_the_clean_files_result(saved, tmp_path):
    assert read(tmp_path, SAVED[saved], "text") == STATES
    assert read(tmp_path, SAVED[saved]) == [
        {"id": str(n), "text": text} for n, text in enumerate(STATES, 1)
    ]


def test_one_column_needs_no_quotes(tmp_path):
    assert read(tmp_path, "Title\nText\nHi, you\nOh, no; why\n", "text") == [
        "Hi, you",
        "Oh, no; why",
    ]


def test_a_row_that_holds_the_columns_name_is_not_the_header(tmp_path):
    assert len(read(tmp_path, "text\nhello\nText, call or mail me\nbye\n", "text")) == 3
    assert read(tmp_path, ",via,message\n0,mail,a\n1,message,b\n", "message") == ["a", "b"]
    with pytest.raises(InvalidInput, match="header or a title"):
        read(tmp_path, "Text\nid,text\n1,a\n", "text")


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ('id,text\n1,"open\n2,fine\n3,"last"\n', ['"open', "fine", "last"]),
        ('id,text\n1,"Order:\n2,mugs\n3,plates"\n', ["Order:\n2,mugs\n3,plates"]),
        ('id,text\n1,"big\n2,TV 32"\n3,"Great" stuff\n', ['"big', 'TV 32"', '"Great" stuff']),
        ('id\ttext\na\t"big, good\nb\tTV 32"\n', ['"big, good', 'TV 32"']),
        ('size,text\n"12" wide,"a, b"\n', ["a, b"]),
        ('id,text\n1,"Hello,\nthanks, bye"\n', ["Hello,\nthanks, bye"]),
        ('id,text\n1,"Hello\nthanks, bye"\n', ["Hello\nthanks, bye"]),
        ("text,tag,Tag\na,b,c\n", ["a"]),
    ],
)
def test_stray_quotes_and_unused_columns_cost_no_row(tmp_path, text, states):
    assert read(tmp_path, text, "text") == states


def test_doubtful_quotes_are_named(tmp_path):
    (tmp_path / "rows.csv").write_text('text\n"big\nTV 32"\n"Great" stuff\n')
    table = Table(tmp_path / "rows.csv")
    assert len(list(table)) == 2
    joined, stray = table.notes
    assert stray.startswith("line 4")
    assert joined.startswith("line 2")


def test_json_as_programs_write_it(tmp_path):
    array = '[\n {"text": "a", "x": NaN},\n {"x": 1, "x": 2,\n "text": "b"},\n 3\n]\n'
    assert read(tmp_path, array, "text", "rows.json") == ["a", "b", (5, "it is not a JSON object")]
    assert read(tmp_path, '{"text": "a", "text": "b"}', "text", "rows.json")[0][0] == 1
    for broken in '[{"text": "a"},', '["a"]\n["b"]':
        with pytest.raises(InvalidInput, match=r"rows\.json"):
            read(tmp_path, broken, "text", "rows.json")


def test_a_bad_row_spoils_only_itself(tmp_path):
    rows = read(tmp_path, 'id,text\n1,"a, b\n3,too,many\n4\n5,last\n', "text")
    assert [row[0] if isinstance(row, tuple) else row for row in rows] == [2, 3, None, "last"]
    rows = read(
        tmp_path, '\ufeff{"Text": "a"}\r\n\r\n{oops\n3\n{"text": {"b": 1}}', "text", "rows.jsonl"
    )
    assert [row[0] if isinstance(row, tuple) else row for row in rows] == ["a", 3, 4, {"b": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        (",,\n;;\n", "no rows"),
        ("a,A\n1,2\n", "twice"),
        ("Exported,today,\nid,from,text\n1,a,b\n", "no name for column 3"),
        ("Title\n\ntext\na\nb\n", "an empty line follows"),
        ("text\nHello, my card was lost.\nHi, where is my order?\n", "--column"),
        ("My card was lost today\nWhere is my order\n", "like a title or a row"),
        ("text\né\n".encode("cp1252"), "not UTF-8.*--encoding"),
        ("text\na\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_ambiguous_file_gets_a_message(text, message, tmp_path):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, text)


def test_text_cannot_run_as_a_formula():
    assert all(
        cell_text(text) == f"'{text}" for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx")
    )
    assert [cell_text(value) for value in ("-1.5", "a=b", None, True, {"a": 1})] == [
        "-1.5",
        "a=b",
        "",
        "true",
        '{"a":1}',
    ]
