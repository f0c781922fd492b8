"""What `ollaya.load` gives for a name that the test double stands in for."""

from collections.abc import Callable, Sequence

from ollaya.api.model import Result
from ollaya.client import Client
from ollaya.core.requests import bad_state, parse_decide
from ollaya.store.progress import Progress
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject


class StandIn:
    """An `Answerer` that asks the test's server, so that one script serves every interface."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def prepare(
        self, body: JsonObject, progress: Progress
    ) -> Callable[[Sequence[object]], list[Result]]:
        parse_decide(body)
        shared = {key: value for key, value in body.items() if value is not None and key != "state"}

        def answer(state: object) -> Result:
            if state is None:
                return bad_state(state)
            try:
                return self._client.decide(shared | {"state": state}).decision
            except OllayaError as error:
                return error

        return lambda states: list(map(answer, states))

    def close(self) -> None:
        """Do nothing, as it holds nothing."""
