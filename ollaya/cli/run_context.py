"""A model on the server, with the questions and options that a command line gave."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from ollaya.cli.answers import print_answers
from ollaya.cli.connection import connect, show_or_pull
from ollaya.cli.inputs import asked_questions, parse_state, read_questions
from ollaya.cli.output import note, print_json
from ollaya.client import Reply
from ollaya.core.results import SET_ASIDE, UNANSWERABLE_HERE, Decision, Unanswerable
from ollaya.core.winner import unanswered
from ollaya.tables import photos
from ollaya.util.errors import InvalidInput, ModelNotFound, OllayaError, RegistryError
from ollaya.util.jsontext import JsonObject

# Returns what `/api/show` says of the model of that name.
Show = Callable[[str], JsonObject]


class ModelReplaced(InvalidInput):
    """Another model answered than the one that the run began with."""


class RunContext:
    """The model, questions and options of one `run` or `bench`, with the client that asks."""

    def __init__(self, arguments: Namespace) -> None:
        self.client = connect()
        self._arguments = arguments
        self.request: JsonObject = {"model": arguments.model, "keep_alive": arguments.keepalive}
        for key in "overflow", "text", "min_confidence":
            if getattr(arguments, key) is not None:
                self.request[key] = getattr(arguments, key)
        if arguments.image:
            self.request["images"] = list(map(photos.encoded, arguments.image))
        # None leaves the questions to a router's targets, which may each have their own.
        self.questions: JsonObject | None = None
        # What `/api/show` says of the model, then of any targets, then of any fallbacks.
        self.shown: list[JsonObject] = []
        self._targets: list[JsonObject] = []
        # Why the model, or one of its targets, abstains from a question, by that question's id.
        self.unanswerable: dict[str, str] = {}
        self._noted: set[str] = set()
        # Whether no flag gave the questions.
        self.asks_its_own = False

    def choose_questions(self) -> None:
        """Settle the questions, pulling the model if need be, but only once the flags are sound."""
        arguments = self._arguments
        if arguments.asked:
            self.questions = asked_questions(arguments.asked)
        elif arguments.questions:
            self.questions = read_questions(arguments.questions)
        elif arguments.preset:
            self.questions = self.client.preset_questions(arguments.preset)
        self.asks_its_own = self.questions is None
        self._take_up(*self._describe(partial(show_or_pull, self.client)))

    def take_up_replacement(self) -> bool:
        """Go on with whatever has the model's name now, and return whether that is another."""
        shown, targets = self._describe(self.client.show)
        if [each["digest"] for each in shown] == [each["digest"] for each in self.shown]:
            return False
        self._take_up(shown, targets)
        return True

    def _describe(self, show: Show) -> tuple[list[JsonObject], list[JsonObject]]:
        """Return the details of all models that may answer, and of the first one's targets."""
        name = self._arguments.model
        stage, *targets = shown = _show_with_targets(show, name)
        while fallback := stage.get("fallback"):
            try:
                stage, *its_targets = _show_with_targets(show, fallback)
            except (ModelNotFound, RegistryError) as error:
                raise ModelNotFound(
                    f"{fallback}, a fallback of {name}, is missing: {error}"
                ) from None
            shown += [stage, *its_targets]
        return shown, targets

    def _take_up(self, shown: list[JsonObject], targets: list[JsonObject]) -> None:
        self._targets = targets
        if self.asks_its_own:
            own = shown[0]["questions"]
            if own is None and not (targets and all(each["questions"] for each in targets)):
                note("no questions given, so using --preset triage")
                own = self.client.preset_questions("triage")
            self.questions = own
        self.unanswerable = self._check(self.all_questions)
        self.shown = shown

    @property
    def may_abstain(self) -> bool:
        own = (shown["capabilities"] for shown in self.shown)
        return "min_confidence" in self.request or any("abstain" in each for each in own)

    @property
    def has_fallback(self) -> bool:
        return "fallback" in self.shown[0]

    @property
    def has_remote(self) -> bool:
        return "remote" in self.shown[0]

    @property
    def all_questions(self) -> JsonObject:
        """The questions, or those of a router's targets where it leaves the questions to them."""
        of_targets = (shown["questions"].items() for shown in self._targets)
        return self.questions or {key: asked for each in of_targets for key, asked in each}

    @property
    def sees(self) -> bool:
        return "vision" in self.shown[0]["capabilities"]

    def use_preset(self, name: str) -> None:
        self.use_questions(self.client.preset_questions(name))

    def use_questions(self, questions: JsonObject) -> None:
        self.unanswerable = self._check(questions)
        self.questions = questions

    def load(self) -> None:
        self.client.keep_loaded(self.request["model"], self.request["keep_alive"])

    def decide(self, state: Any) -> Reply:
        return self.client.decide(self.request | {"state": state, "questions": self.questions})

    def decide_many(self, states: list[Any], images: list[str]) -> list[Decision | OllayaError]:
        """Answer a batch. Raise if a model was replaced during the run."""
        body = self.request | {"states": states, "questions": self.questions}
        body["images"] = [*self.request.get("images", ()), *images]
        reply = self.client.decide_batch(body)
        for name, digest in reply.digests.items():
            if digest not in (shown["digest"] for shown in self.shown):
                raise ModelReplaced(
                    f"{name} was replaced during the run, so it stopped; the rows so far are from "
                    "the earlier model"
                )
        for state, result in zip(states, reply.results, strict=True):
            if isinstance(result, Decision) and not self.found_nothing_to_read(state, result):
                self._note_once(result)
        return reply.results

    def answer(self, text: str) -> Decision:
        """Decide about a state as it was typed, and print the answers."""
        return self.answer_state(parse_state(text, must_be_json=self._arguments.state_json))

    def answer_state(self, state: Any) -> Decision:
        reply = self.decide(state)
        if self.found_nothing_to_read(state, reply.decision):
            raise InvalidInput(Unanswerable.EMPTY_STATE.value)
        self._note_once(reply.decision)
        if self._arguments.format == "json":
            print_json(reply.body)
        else:
            print_answers(reply, self._arguments.verbose)
        return reply.decision

    def found_nothing_to_read(self, state: Any, decision: Decision) -> bool:
        if not unanswered(decision) - self.unanswerable.keys():
            return False
        # Imported late, as it would slow every start.
        from ollaya.core.cleaning import has_no_text

        return has_no_text(state)

    def _check(self, questions: JsonObject) -> dict[str, str]:
        return self.client.unanswerable(self._arguments.model, questions)

    def _note_once(self, result: Decision) -> None:
        """Say what was set aside and why a question got no answer, the first time each happens."""
        notes = [
            f"set aside {SET_ASIDE[kind]}; --text raw reads the state as it is"
            for kind in result.state_cleaned
        ]
        if result.remote_failure:
            notes.append(f"Warning: {result.remote_failure}; the other models answer")
        usual = "the remote model gave even odds" if self.has_remote else UNANSWERABLE_HERE
        for key in sorted(unanswered(result)):
            why = self.unanswerable.get(key, usual)
            notes.append(f"{key} gets no answer: {why}")
        for text in notes:
            if text not in self._noted:
                self._noted.add(text)
                note(text)


def _show_with_targets(show: Show, name: str) -> list[JsonObject]:
    shown = show(name)
    targets = list(shown["router"]["routes"].values()) if shown["router"] else []
    if name.lower().startswith("http://"):
        # Names come back without their scheme.
        host = name.lower().removeprefix("http://").partition("/")[0]
        targets = [f"http://{t}" if t.startswith(f"{host}/") else t for t in targets]
    return [shown, *map(show, targets)]
