"""`eval`, `calibrate` and `teach`. They run models in this process, from this machine's store."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from ollaya import jsontext
from ollaya.cli import figures
from ollaya.cli.asking import note_state_columns, read_questions
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, note, print_json, print_table
from ollaya.deciding.local import LocalModel, find_or_pull
from ollaya.decision.questions import Questions
from ollaya.decision.requests import DecideRequest
from ollaya.errors import InvalidInput
from ollaya.jsontext import JsonObject
from ollaya.sources.create import Changes
from ollaya.store import files
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.progress import Progress
from ollaya.store.store import Store
from ollaya.tables.reading import is_json_lines
from ollaya.tuning import metrics, report, temperatures
from ollaya.tuning import teach as teaching
from ollaya.tuning.examples import Example, read_examples
from ollaya.tuning.outcomes import Outcome, ask, by_question
from ollaya.validation import validate


def evaluate(arguments: Namespace) -> None:
    if not 0 < arguments.precision <= 1:
        raise InvalidInput("--precision is a share above 0 and at most 1, such as 0.95")
    _check_output(arguments.report, arguments.data)
    store = local_store(arguments.model, arguments.against)
    models = [_find(store, name) for name in (arguments.model, arguments.against) if name]
    examples = _examples(store, arguments, models[0].questions, needs_labels=not arguments.against)
    runs = [_ask(store, model, examples) for model in models]
    labelled = [by_question(o for o in run if o.question.id in o.example.labels) for run in runs]
    first, *others = (
        {
            "model": str(model.name),
            "questions": {
                q: metrics.summary(group, arguments.precision) for q, group in groups.items()
            },
        }
        for model, groups in zip(models, labelled, strict=True)
    )
    result: JsonObject = first | {
        "rows": len(examples),
        "precision": arguments.precision,
        "against": None,
    }
    if others:
        ours, theirs = map(by_question, runs)
        result["against"] = others[0] | {
            "agreement": {q: metrics.agreement(ours[q], theirs[q]) for q in ours}
        }
    tables = figures.evaluation(result)
    if arguments.report:
        page = report.page(
            f"{result['model']} on {arguments.data.name}", tables, labelled[0], arguments.precision
        )
        files.write_atomically(arguments.report, page.encode(errors="replace"))
        note(f"wrote {arguments.report}")
    _show(arguments, result, *tables)
    if cut := len({o.example.line for o in runs[0] if o.state_truncated}):
        note(f"{cut} states were longer than the model reads, and were cut")


def calibrate(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.data)
    store = local_store(arguments.model)
    model = _find(store, arguments.model)
    if model.router:
        raise InvalidInput(f"{model.name} is a router; calibrate each of its targets")
    outcomes = _ask(store, model, _examples(store, arguments, model.questions))
    layer, by_type = temperatures.calibrate(model, outcomes)
    files.write_atomically(arguments.out, jsontext.indented(layer) + b"\n")
    _show(
        arguments,
        {"model": str(model.name), "calibration": layer, "types": by_type},
        figures.calibration(by_type),
    )
    for kind in {outcome.question.type for outcome in outcomes} - by_type.keys():
        note(
            f"{kind} keeps its temperature: "
            f"it has fewer than {temperatures.FEWEST_ROWS} labelled rows"
        )
    note(
        f"wrote {arguments.out}; use it in a Modelfile, under FROM {model.name}, "
        f"as CALIBRATION {arguments.out}"
    )


def teach(arguments: Namespace) -> None:
    store, teacher = local_store(arguments.encoder, arguments.teacher), arguments.teacher
    validate({"model": arguments.name}, Changes)
    examples = _examples(store, arguments, None, needs_labels=not teacher)
    teaching.questions_of(examples)
    encoder = _find(store, arguments.encoder)
    teaching.require_encoder(encoder)
    if teacher:
        examples = teaching.labelled_by(_ask(store, _find(store, teacher), examples))
    origin = f"{len(examples)} rows" + (f", model-labelled by {teacher}" if teacher else "")
    with closing(LocalModel(store, str(encoder.name))) as loaded, Meter() as meter:
        lessons = teaching.learn(loaded, examples, arguments.seed, partial(meter.show, "encoding"))
    changes = Changes(
        model=arguments.name, description=f"Taught on {origin}, with the encoder {encoder.name}"
    )
    name = store.settings.name(arguments.name)
    verb = "replaced" if store.manifest_path(name).exists() else "made"
    teaching.save(store, changes, encoder, lessons, Progress())

    word = "agreement" if teacher else "accuracy"
    result: JsonObject = {
        "model": str(name),
        "encoder": str(encoder.name),
        "rows": len(examples),
        "labels": f"model-labelled by {teacher}" if teacher else "given",
        "questions": {
            lesson.question.id: {
                key.replace("accuracy", word): value
                for key, value in metrics.quality(lesson.outcomes).items()
            }
            | {
                "commonest_share": lesson.commonest_share,
                "penalty": lesson.head.penalty,
                "temperature": lesson.head.temperature,
            }
            for lesson in lessons
        },
        "warnings": [warning for lesson in lessons for warning in lesson.warnings],
    }
    note(f"{verb} {name}, taught on {origin}; the figures are cross-validated")
    _show(arguments, result, figures.lessons(result["questions"], word))
    for warning in result["warnings"]:
        note(f"Warning: {warning}")


def _find(store: Store, name: str) -> Model:
    with Meter() as meter:
        return find_or_pull(store, name, Progress(meter.follow))


def _ask(store: Store, model: Model, examples: Sequence[Example]) -> list[Outcome]:
    if model.config.family == "taught":
        note(f"{model.name} is a taught model: its figures on the rows it learnt are far too good")
    with closing(LocalModel(store, str(model.name))) as loaded, Meter() as meter:
        return ask(loaded, examples, partial(meter.show, str(model.name)))


def _examples(
    store: Store, arguments: Namespace, own: Questions | None, *, needs_labels: bool = True
) -> list[Example]:
    given = {
        "preset": arguments.preset,
        "questions": arguments.questions and read_questions(arguments.questions),
    }
    request = validate({"model": "any", **given}, DecideRequest)
    questions = (
        Presets(store).get(request.preset).questions if request.preset else request.questions
    )
    examples = read_examples(
        arguments.data, questions or own, arguments.column, needs_labels=needs_labels
    )
    state = examples[0].state
    if isinstance(state, dict) and not (arguments.column or is_json_lines(arguments.data)):
        note_state_columns(state)
    asked = {question.id for example in examples for question in example.questions}
    if skipped := [question.id for question in questions or () if question.id not in asked]:
        note(f"left out, as no row has a label for them: {', '.join(skipped)}")
    return examples


def _check_output(path: Path | None, data: Path) -> None:
    """Before the rows are run, which may take an hour."""
    if path and (
        path.is_dir() or path.resolve() == data.resolve() or not path.absolute().parent.is_dir()
    ):
        raise InvalidInput(f"cannot write {path}; name a new file in a folder that exists")


def _show(arguments: Namespace, result: JsonObject, *tables: figures.Rows) -> None:
    if arguments.format == "json":
        print_json(result)
        return
    for place, table in enumerate(tables):
        print(end="\n" * bool(place))
        print_table(table)
