"""`run`: one state, a prompt, or a whole file."""

import base64
import sys
from argparse import Namespace
from typing import Any

from ollaya.cli.asking import asked_questions, parse_state, read_questions
from ollaya.cli.client import Client
from ollaya.cli.output import bar, note, print_json, print_table
from ollaya.errors import InvalidInput
from ollaya.jsontext import JsonObject
from ollaya.textfiles import read_text


class Asker:
    def __init__(self, arguments: Namespace) -> None:
        self.client, self._arguments = Client(), arguments
        self.request: JsonObject = {"model": arguments.model, "keep_alive": arguments.keepalive}
        if arguments.image:
            self.request["images"] = [
                base64.b64encode(path.read_bytes()).decode() for path in arguments.image
            ]
        # None leaves the questions to a router's targets, which may each have their own.
        self.questions: JsonObject | None = None
        # What `/api/show` says of the model, then of any targets.
        self.shown: list[JsonObject] = []

    def choose_questions(self) -> None:
        """A mistake in the flags is reported before a model is downloaded."""
        arguments = self._arguments
        if arguments.asked:
            self.questions = asked_questions(arguments.asked)
        elif arguments.questions:
            self.questions = read_questions(arguments.questions)
        elif arguments.preset:
            self.use_preset(arguments.preset)
        own, *targets = self.shown = self._show_with_targets(arguments.model)
        if self.questions is None:
            self.questions = own["questions"]
        if self.questions is None and not (targets and all(t["questions"] for t in targets)):
            note("no questions given, so using --preset triage")
            self.use_preset("triage")

    def use_preset(self, name: str) -> None:
        self.questions = self.client.call("POST", "/api/presets/show", {"name": name})["questions"]

    def load(self) -> None:
        self._call({key: self.request[key] for key in ("model", "keep_alive")})

    def decide(self, state: Any) -> JsonObject:
        return self._call(self.request | {"state": state, "questions": self.questions})

    def answer(self, text: str) -> None:
        response = self.decide(parse_state(text, must_be_json=self._arguments.state_json))
        if self._arguments.format == "json":
            print_json(response)
        else:
            _print_answers(response, self._arguments.verbose)

    def _call(self, request: JsonObject) -> JsonObject:
        return dict(self.client.call("POST", "/api/decide", request))

    def _show_with_targets(self, name: str) -> list[JsonObject]:
        """Whatever is missing is pulled, by its own name: a router may have been made here."""
        shown = self.client.show_or_pull(name)
        targets = shown["router"]["routes"].values() if shown["router"] else ()
        # Names come back without their scheme.
        host = (
            name.lower().removeprefix("http://").partition("/")[0]
            if name.lower().startswith("http://")
            else None
        )
        return [
            shown,
            *(
                self.client.show_or_pull(f"http://{t}" if t.startswith(f"{host}/") else t)
                for t in targets
            ),
        ]


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    asker = Asker(arguments)
    if arguments.input:
        from ollaya.cli.whole_files import answer_file

        answer_file(asker, arguments)
        return
    asker.choose_questions()
    if arguments.state:
        asker.answer(" ".join(arguments.state))
    elif not sys.stdin.isatty():
        if not (text := read_text(None).strip()) and not arguments.image:
            raise InvalidInput("there is no state; give it after the model's name, or pipe it in")
        asker.answer(text)
    else:
        from ollaya.cli.prompt import converse

        converse(asker)


def _check_flags(arguments: Namespace) -> None:
    if arguments.input and arguments.state:
        raise InvalidInput("give either a state or --input, not both")
    if arguments.input and not arguments.output:
        raise InvalidInput("--input needs --output, the file to write the answers to")
    if not arguments.input and (arguments.output or arguments.column or arguments.limit):
        raise InvalidInput("--output, --column and --limit go with --input")
    if arguments.questions == "@-" and not (arguments.state or arguments.input):
        raise InvalidInput(
            "standard input holds the questions, so give the state after the model's name"
        )


def _print_answers(response: JsonObject, verbose: bool) -> None:
    def row(name: str, text: str, probability: float) -> list[str]:
        return [name, text, bar(probability, sys.stdout.isatty()), f"{probability:.2f}"]

    rows = []
    for question, answer in response["answers"].items():
        shares = _shares(answer)
        text, probability = max(shares, key=lambda share: share[1])
        if answer["type"] == "score":
            text = f"{answer['score']:.1f}/{len(shares) - 1} {text}"
        rows.append(row(question, _short(answer.get("choice", text)), probability))
        if verbose:
            rows += [row("", f"  {_short(text)}", probability) for text, probability in shares]
    print_table(rows)
    if response["state_truncated"]:
        note("the state was longer than the model reads, so its end was cut")
    if verbose:
        routing = response["routing"]
        print()
        print_table(
            [
                [
                    "model",
                    response["model"]
                    + (f" (route {routing['route']}: {routing['reason']})" if routing else ""),
                ],
                ["input tokens", response["usage"]["input_tokens"]],
                *(
                    [part, f"{response[f'{part}_duration'] / 1e6:.1f} ms"]
                    for part in ("load", "eval", "total")
                ),
            ]
        )


def _shares(answer: JsonObject) -> list[tuple[str, float]]:
    if answer["type"] == "noul":
        return [("yes", answer["noul"]), ("no", 1 - answer["noul"])]
    legend = answer.get("legend", {})
    return [(str(legend.get(key, key)), share) for key, share in answer["probabilities"].items()]


def _short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
