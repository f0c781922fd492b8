"""A model on the server, with the questions and options that a command line gave."""

from argparse import Namespace
from typing import Any

from ollaya.cli.answers import print_answers
from ollaya.cli.asking import asked_questions, parse_state, read_questions
from ollaya.cli.client import Client
from ollaya.cli.known_failures import known_failures
from ollaya.cli.output import note, print_json
from ollaya.errors import InvalidInput
from ollaya.jsontext import JsonObject
from ollaya.tables import photos


class Asker:
    def __init__(self, arguments: Namespace) -> None:
        self.client, self._arguments = Client(), arguments
        self.request: JsonObject = {"model": arguments.model, "keep_alive": arguments.keepalive}
        for key in "overflow", "min_confidence":
            if getattr(arguments, key) is not None:
                self.request[key] = getattr(arguments, key)
        if arguments.image:
            self.request["images"] = list(map(photos.encoded, arguments.image))
        # None leaves the questions to a router's targets, which may each have their own.
        self.questions: JsonObject | None = None
        # What `/api/show` says of the model, then of any targets.
        self.shown: list[JsonObject] = []
        self._preset: str | None = None
        self._warned: set[tuple[str, str | None]] = set()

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

    @property
    def may_abstain(self) -> bool:
        own = (shown["capabilities"] for shown in self.shown)
        return "min_confidence" in self.request or any("abstain" in each for each in own)

    @property
    def all_questions(self) -> JsonObject:
        """With those of a router's targets, where it leaves the questions to them."""
        of_targets = (shown["questions"].items() for shown in self.shown[1:])
        return self.questions or {key: asked for each in of_targets for key, asked in each}

    @property
    def sees(self) -> bool:
        return "vision" in self.shown[0]["capabilities"]

    def use_preset(self, name: str) -> None:
        self.questions = self.client.call("POST", "/api/presets/show", {"name": name})["questions"]
        self._preset = name

    def use_questions(self, questions: JsonObject) -> None:
        self.questions, self._preset = questions, None

    def load(self) -> None:
        self._call({key: self.request[key] for key in ("model", "keep_alive")})

    def decide(self, state: Any) -> JsonObject:
        response = self._call(self.request | {"state": state, "questions": self.questions})
        self._warn_of_failures(response["model"])
        return response

    def decide_many(self, states: list[Any], images: list[str]) -> list[JsonObject]:
        """Always by the models that `choose_questions` found."""
        body = self.request | {"states": states, "questions": self.questions}
        body["images"] = [*self.request.get("images", ()), *images]
        response = self.client.call("POST", "/api/decide/batch", body)
        for name, digest in response["digests"].items():
            if digest not in (shown["digest"] for shown in self.shown):
                raise InvalidInput(
                    f"{name} was replaced during the run, so it stopped; the rows so far are from "
                    "the earlier model"
                )
            self._warn_of_failures(name)
        return list(response["results"])

    def answer(self, text: str) -> JsonObject:
        response = self.decide(parse_state(text, must_be_json=self._arguments.state_json))
        if self._arguments.format == "json":
            print_json(response)
        else:
            print_answers(response, self._arguments.verbose)
        return response

    def _warn_of_failures(self, model: str) -> None:
        if (used := (model, self._preset)) not in self._warned:
            self._warned.add(used)
            # A model made here may have taken a library model's name.
            is_pulled = any(shown["model_info"]["general.source"] for shown in self.shown)
            if is_pulled and (failed := known_failures(*used)):
                note(
                    f"Warning: {model} is known to get {', '.join(failed)} wrong "
                    f"in the preset {self._preset}; do not rely on those answers"
                )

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
