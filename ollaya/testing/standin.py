"""What `ollaya.load` gives for a name that the test double stands in for."""

from collections.abc import Callable, Sequence
from typing import Any

from ollaya.api.model import Result
from ollaya.core.requests import bad_state, parse_decide
from ollaya.core.results import Decision
from ollaya.store.progress import Progress
from ollaya.util.errors import error_from_json
from ollaya.util.jsontext import JsonObject


class StandIn:
    """It asks the test's server, so that one script and one list of requests serve every door."""

    def __init__(self, post: Callable[[str, JsonObject], Any]) -> None:
        self._post = post

    def prepare(
        self, body: JsonObject, progress: Progress
    ) -> Callable[[Sequence[object]], list[Result]]:
        parse_decide(body)
        shared = {key: value for key, value in body.items() if value is not None and key != "state"}

        def answer(state: object) -> Result:
            if state is None:
                return bad_state(state)
            reply = self._post("/api/decide", shared | {"state": state})
            return error_from_json(reply) if "error" in reply else Decision.from_json(reply)

        return lambda states: list(map(answer, states))

    def close(self) -> None:
        """It holds nothing."""
