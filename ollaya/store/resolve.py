"""From a request to the model that answers it and the job that it is given."""

from attrs import frozen

from ollaya.decision.answers import answers
from ollaya.decision.jobs import Evaluation, Job
from ollaya.decision.requests import DecideRequest
from ollaya.decision.routing import route_by_script
from ollaya.errors import InvalidRequest, Issue, ModelNotFound
from ollaya.jsontext import JsonObject
from ollaya.names import ModelName
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.store import Store, damaged


@frozen
class Plan:
    model: Model
    job: Job
    routing: JsonObject | None
    extras: list[str]

    def response(self, evaluation: Evaluation) -> JsonObject:
        """The fields of `/api/decide` that do not depend on a server."""
        return {
            "model": self.job.model,
            "answers": answers(self.job, evaluation, self.model.calibration, self.extras),
            "usage": {"input_tokens": evaluation.input_tokens, "output_tokens": 0},
            "routing": self.routing,
            "state_truncated": evaluation.state_truncated,
        }


def plan(
    store: Store, request: DecideRequest, asked: Model | None = None, *, may_truncate: bool = True
) -> Plan:
    """`asked` stands in for the request's model, for a caller that has looked it up already."""
    state = request.state
    assert state is not None
    questions = (
        Presets(store).get(request.preset).questions if request.preset else request.questions
    )
    model = asked = asked or find(store, request.model)
    routing = None
    if asked.router:
        route, reason = route_by_script(state)
        route = route if route in asked.targets else asked.router.default
        model = target(store, asked, route)
        routing = {
            "router": str(asked.name),
            "model": str(model.name),
            "route": route,
            "reason": reason,
        }
    questions = questions or asked.questions or model.questions
    if not questions:
        raise InvalidRequest.of(Issue(("questions",), "Field required", "missing"))
    if len(request.images) > model.max_images:
        most = f"at most {model.max_images}" if model.max_images else "no"
        raise InvalidRequest.of(Issue((), f"{model.name} takes {most} images"))
    job = Job(str(model.name), state, questions, request.images, may_truncate)
    return Plan(model, job, routing, request.extras)


def find(store: Store, text: str) -> Model:
    """A `jev-*` name that is not in the store means the default model: it is the SDK's default."""
    name, default = store.settings.name(text), store.settings.default_model
    try:
        return store.model(name)
    except ModelNotFound as error:
        if not str(name).startswith("jev-") or "/" in str(name):
            raise
        if default:
            return store.model(store.settings.name(default))
        raise ModelNotFound(
            f"{error}; to answer this name with a local model, set OLLAYA_DEFAULT_MODEL or run "
            f"`ollaya cp MODEL {name.model}`"
        ) from None


def target(store: Store, router: Model, route: str) -> Model:
    try:
        model = store.model(router.targets[route])
    except ModelNotFound as error:
        raise ModelNotFound(f'{error} (routed from "{router.name}")') from None
    if model.router:
        raise damaged(router.name, f"it routes to {model.name}, which is a router too")
    return model


def answering_models(store: Store, model: Model, *, skip_missing: bool = False) -> list[Model]:
    """The model itself, or a router's targets."""
    if not model.router:
        return [model]
    missing = missing_targets(store, model) if skip_missing else []
    return [
        target(store, model, route) for route, name in model.targets.items() if name not in missing
    ]


def missing_targets(store: Store, model: Model) -> list[ModelName]:
    return [
        name
        for name in dict.fromkeys(model.targets.values())
        if not store.manifest_path(name).exists()
    ]
