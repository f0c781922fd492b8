"""The tools, as blocking calls to the daemon."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files

from ollaya.client import Client, Reply
from ollaya.core.cleaning import has_no_text
from ollaya.core.results import UNANSWERABLE_HERE, Decision, Unanswerable
from ollaya.core.winner import unanswered
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput, ModelNotFound, OllayaError
from ollaya.util.jsontext import JsonObject

TOOLS = {
    tool["name"]: tool
    for tool in json.loads(files(__package__).joinpath("tools.json").read_bytes())
}
_PROGRESS_SECONDS = 0.1

# Told how much is done, of how much, and what is going on.
Report = Callable[[float, float | None, str], None]


def call(
    client: Client, name: str, given: JsonObject, default_model: str, report: Report
) -> JsonObject:
    """Run a tool and return its result. A failure is a result too, for the agent to read."""
    notes: list[str] = []
    try:
        _check_names(TOOLS[name]["inputSchema"], given)
        given = as_meant(TOOLS[name]["inputSchema"], given)
        if name == "decide":
            reply = _decide(client, {"model": default_model} | given)
            notes = _explain_abstentions(client, given, reply.decision)
            declared = TOOLS["decide"]["outputSchema"]["properties"]
            result = {key: reply.body[key] for key in declared if key in reply.body}
        elif name == "list_models":
            result = client.call("GET", "/api/tags")
        elif name == "show_model":
            result = client.call("POST", "/api/show", given)
        else:
            result = _pull(client, given["model"], report)
    except OllayaError as error:
        if isinstance(error, ModelNotFound) and name == "decide":
            return failure(f"{error}; pull_model downloads it")
        return failure(str(error))
    texts = [json.dumps(result, ensure_ascii=False), *notes]
    content = [{"type": "text", "text": text} for text in texts]
    return {"content": content, "structuredContent": result, "isError": False}


def failure(text: str) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def as_meant(schema: JsonObject, given: JsonObject) -> JsonObject:
    """Return the arguments without the empty optional ones, and with JSON in a string parsed.

    Agents often fill in every argument, and some clients can send only strings.
    """
    meant = {}
    for name in given:
        value = given[name]
        if name not in schema.get("required", ()):
            if isinstance(value, str) and schema["properties"][name]["type"] != "string":
                with suppress(jsontext.JsonError):
                    value = jsontext.parse(value)
            if (value.strip() if isinstance(value, str) else value) in ("", "null", None, {}, []):
                continue
        meant[name] = value
    return meant


def _check_names(schema: JsonObject, given: JsonObject) -> None:
    """Raise for an unknown or missing argument. The daemon would skip a misspelt one."""
    if unknown := given.keys() - schema["properties"].keys():
        known = ", ".join(schema["properties"]) or "none"
        raise InvalidInput(f"there is no argument {min(unknown)[:40]!r}; the arguments are {known}")
    for name in schema.get("required", ()):
        if given.get(name) is None and not given.get("images"):
            raise InvalidInput(f"the argument {name} is required")


def _decide(client: Client, given: JsonObject) -> Reply:
    state = "" if given.get("state") is None else given["state"]
    state = state if isinstance(state, str | dict | list) else json.dumps(state)
    reply = client.decide(given | {"state": state})
    is_cut = reply.decision.state_truncated and not given.get("overflow")
    if is_cut and "overflow select" not in client.show(reply.decision.model)["parameters"]:
        raise InvalidInput(
            f"the state does not fit {reply.decision.model}; give overflow: select to read it"
        )
    return reply


def _explain_abstentions(client: Client, given: JsonObject, decision: Decision) -> list[str]:
    """Return why each unanswerable question is so. Raise where the call itself is at fault."""
    if not (abstaining := unanswered(decision)):
        return []
    preset = given.get("preset")
    questions = client.preset_questions(preset) if preset else given.get("questions")
    questions = questions or client.show(decision.model)["questions"]
    causes = client.unanswerable(decision.model, questions) if questions else {}
    if abstaining - causes.keys() and has_no_text(given.get("state") or ""):
        raise InvalidInput(Unanswerable.EMPTY_STATE.value)
    return [
        f"{key} has no answer: {causes.get(key, UNANSWERABLE_HERE)}." for key in sorted(abstaining)
    ]


def _pull(client: Client, model: str, report: Report) -> JsonObject:
    completed: dict[str, int] = {}
    sizes: dict[str, int] = {}
    warnings: list[str] = []
    reported = 0
    reported_at = 0.0

    def progress(line: JsonObject) -> None:
        nonlocal reported, reported_at
        if line.get("warning"):
            warnings.append(line["status"])
        if "total" in line:
            completed[line["digest"]] = line["completed"]
            sizes[line["digest"]] = line["total"]
        done = sum(completed.values())
        total = sum(sizes.values())
        is_due = done == total or time.monotonic() > reported_at + _PROGRESS_SECONDS
        # The protocol wants progress that grows with every notice.
        if done > reported and is_due:
            reported = done
            reported_at = time.monotonic()
            report(done, total, line["status"])

    client.follow("/api/pull", {"model": model}, progress)
    return {"model": model, "status": "success"} | ({"warnings": warnings} if warnings else {})
