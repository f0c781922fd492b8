"""Our validation issues equal pydantic's, wherever pydantic has the same rule."""

from typing import Annotated, Literal

import pydantic
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from ollaya.core.requests import parse_decide
from ollaya.util.errors import InvalidRequest


class Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True)


class Choice(Strict):
    type: Literal["choice"]
    criteria: Annotated[dict[str, str | None], Field(min_length=2, max_length=255)]


class Score(Strict):
    type: Literal["score"]
    criteria: Annotated[list[str], Field(min_length=2, max_length=10)]


class Noul(Strict):
    type: Literal["noul"]
    criteria: dict[str, str] = {}


class Request(Strict):
    model: Annotated[str, Field(min_length=1)]
    questions: Annotated[
        dict[str, Annotated[Choice | Score | Noul, Field(discriminator="type")]],
        Field(min_length=1, max_length=256),
    ] = {}
    images: list[Annotated[str, Field(min_length=1)]] = []
    stream: bool = False


scalars = st.integers(0, 3) | st.booleans() | st.sampled_from(["", "x", 1.5])
words = st.text("ab.é", max_size=3)
counts = st.sampled_from([0, 1, 2, 10, 11, 255, 256])
labels = counts.map(lambda n: dict.fromkeys(map(str, range(n)), "d"))


def question(tag, criteria):
    return st.fixed_dictionaries(
        {"type": st.just(tag)}, optional={"criteria": criteria | scalars, "other": scalars}
    )


questions = st.one_of(
    question("choice", labels),
    question("score", counts.map(lambda n: ["d"] * n) | labels),
    question("noul", labels | st.just([])),
    st.fixed_dictionaries({}, optional={"type": words}),
)
bodies = st.fixed_dictionaries(
    {"state": st.just("s")},
    optional={
        "model": scalars | st.just([]),
        "questions": st.dictionaries(words, questions, max_size=4)
        | scalars
        | st.just({str(n): {"type": "noul"} for n in range(257)}),
        "images": st.lists(scalars, max_size=3) | scalars,
        "stream": st.sampled_from([False, 0, "no"]),
    },
)


@settings(max_examples=1000)
@given(bodies)
def test_the_same_issues(body):
    ours, theirs = [], []
    try:
        parse_decide(body)
    except InvalidRequest as error:
        ours = [
            {key: value for key, value in issue._asdict().items() if value is not None}
            for issue in error.issues
        ]
    try:
        Request.model_validate(body)
    except pydantic.ValidationError as error:
        theirs = error.errors(include_url=False, include_input=False)
    for issue in theirs:
        # pydantic stops counting a dictionary at its limit, and our contract gives the count.
        if issue.get("ctx", {}).get("actual_length", 0) is None:
            issue["ctx"]["actual_length"] = 257 if issue["loc"] == ("questions",) else 256
            issue["msg"] = issue["msg"].replace("more", str(issue["ctx"]["actual_length"]))
        # Ours never repeat what the user wrote.
        if issue["type"] == "union_tag_invalid":
            issue["msg"] = issue["msg"].replace(f"tag '{issue['ctx'].pop('tag')}'", "tag", 1)
    assert ours == theirs
