"""Clients that we did not write, unchanged, against a real server."""

import asyncio
import base64
import json
import subprocess
import sys
from pathlib import Path

import ollama
import pandas
import pydantic
import pytest
import typesafe_sdk as sdk

import ollaya
from ollaya.testing import ScriptedServer
from tests.support import pictures, real
from tests.support.stores import store_at

# Long enough for the SDK to compress it.
TICKET = "I am very unhappy that I was charged twice. Please refund the second payment. " * 14
QUESTIONS = {
    "team": sdk.Choice(
        instructions="Which team?",
        criteria={"billing": "A payment problem", "tech": "The app crashes"},
    ),
    "mood": sdk.Score(
        instructions="How do they feel?",
        criteria=["The customer is happy.", "The customer is unhappy."],
    ),
    "refund": sdk.Noul(instructions="The customer asks for a refund."),
}


def assert_sensible(response):
    team, mood, refund = response.answers.values()
    assert response.model == "nli:small"
    assert team.choice == "billing"
    assert mood.score > 0.5
    assert refund.noul > 0.5
    assert response.usage.input_tokens > 0


@pytest.mark.parametrize("compression", ["zstd", False])
def test_typesafe_sdk(server, compression):
    settings = {
        "base_url": server.url,
        "api_key": "any",
        "compression": compression,
        "timeout": 120,
    }
    with sdk.TypeSafeClient(**settings) as client:
        assert_sensible(client.system_one(state=TICKET, questions=QUESTIONS))
        assert "nli:small" in [model.name for model in client.models.list().models]

    async def ask():
        async with sdk.AsyncTypeSafeClient(**settings) as client:
            return await client.system_one(state={"message": TICKET}, questions=QUESTIONS)

    assert_sensible(asyncio.run(ask()))


def test_the_three_settings_of_the_readme(server, monkeypatch):
    for name, value in {
        "BASE_URL": server.url,
        "API_KEY": "local",
        "DEFAULT_MODEL": "nli:small",
    }.items():
        monkeypatch.setenv(f"TYPESAFE_{name}", value)
    with sdk.TypeSafeClient(timeout=120) as client:
        assert_sensible(client.system_one(state=TICKET, questions=QUESTIONS))


def test_typesafe_sdk_exceptions_and_retries():
    asked = {"state": "x", "questions": {"q": sdk.Noul(instructions="y")}}
    with ScriptedServer(OLLAYA_API_KEY="key") as server:
        client = sdk.TypeSafeClient(base_url=server.url, api_key="key")
        with pytest.raises(sdk.TypeSafeAuthenticationError):
            sdk.TypeSafeClient(base_url=server.url, api_key="wrong").system_one(**asked)
        with pytest.raises(sdk.TypeSafeNotFoundError, match="try pulling"):
            client.system_one(**asked, model="none")
        with pytest.raises(sdk.TypeSafeUnprocessableEntityError, match="any of the expected tags"):
            client.system_one(state="x", questions={"q": sdk.Box(instructions="y")})
        with pytest.raises(sdk.TypeSafeUnprocessableEntityError, match="corrupt PNG"):
            client.system_one(
                state={"photo": sdk.Image(base64.b64decode(pictures.plain(0))[:30])},
                questions=asked["questions"],
            )
        kinds = {
            "INVALID_JSON": sdk.TypeSafeBadRequestError,
            "FORBIDDEN": sdk.TypeSafePermissionDeniedError,
            "INFERENCE_FAILED": sdk.TypeSafeInternalServerError,
        }
        for code, kind in kinds.items():
            server.fail(code)
            with pytest.raises(kind):
                client.system_one(**asked)
        server.answer({"q": 0.25})
        server.fail("QUEUE_FULL", times=1)
        assert client.system_one(**asked).answers["q"].noul == 0.25


def test_ollama_client(registry, tiny_root, start_server):
    registry.publish("m", *registry.layers_of(store_at(tiny_root / "models"), "nli"))
    client = ollama.Client(start_server(registry=registry.url).url)
    assert (
        [line.status for line in client.pull("m", stream=True)][-1]
        == client.pull("m").status
        == "success"
    )
    assert client.copy("m", "twin").status == "success"
    assert [model.model for model in client.list().models] == ["twin:latest", "m:latest"]
    assert client.show("twin").details.family == "nli"
    assert client.show("twin").modelinfo["nli.context_length"] == 512
    answers = client.systemone(
        "twin", "x", {key: q.model_dump() for key, q in QUESTIONS.items()}
    ).answers
    assert [answer.type for answer in answers.values()] == ["choice", "score", "noul"]
    assert [(model.name, model.context_length) for model in client.ps().models] == [
        ("twin:latest", 512)
    ]
    assert client.delete("twin").status == "success"
    with pytest.raises(ollama.ResponseError, match="not found") as missing:
        client.show("twin")
    assert missing.value.status_code == 404


@pytest.mark.slow
def test_jevcompat(server, start_server, tmp_path):
    keyed = start_server(models=server.models, default_model="nli:small", api_key="key")
    for target in [server.url], [keyed.url, "--key", "key"]:
        command = [
            Path(sys.executable).with_name("jevcompat"),
            "test",
            *target,
            "--json",
            tmp_path / "report.json",
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout
        failed = {
            r["id"]
            for r in json.loads((tmp_path / "report.json").read_text())["results"]
            if r["status"] == "fail"
        }
        # docs/api.md lists these SHOULDs, which contradict the contract.
        assert failed <= {
            "errors.shape",
            "auth.missing",
            "auth.invalid",
            "errors.validation-shape",
        }, result.stdout


def test_the_sdks_questions_pydantic_and_pandas_in_process():
    class Mail(pydantic.BaseModel):
        body: str

    frame = pandas.DataFrame(
        {"body": [TICKET, None], "at": pandas.to_datetime(["2026-01-02", None])}
    )
    with ollaya.load("nli:small", models=real.library_store("nli:small").root) as model:
        assert_sensible(model.decide(Mail(body=TICKET), QUESTIONS))
        assert_sensible(next(model.decide_many(frame, QUESTIONS)))
        first, missing = model.decide_many(frame["body"], QUESTIONS, return_errors=True)
    assert_sensible(first)
    assert missing.code == "INVALID_REQUEST"
