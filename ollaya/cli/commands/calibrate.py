"""`ollaya calibrate`: fits a model's temperatures to labelled rows, in this process."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from attrs import asdict

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, note
from ollaya.datasets.dataset import require_options
from ollaya.evaluation import temperatures
from ollaya.evaluation.evaluate import Run
from ollaya.evaluation.outcomes import ask_stored
from ollaya.pipeline.local import find_or_pull
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput

EXAMPLE = "ollaya calibrate duo:en tickets.csv --column text --label team -o calibration.json"


def add_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    labelled.data_flags(parser)
    flags.overflow(parser)
    flags.text_mode(parser)
    parser.add_argument(
        "-o", "--out", "--output", type=Path, default=Path("calibration.json"), metavar="FILE"
    )


def run(arguments: Namespace) -> None:
    labelled.check_output(arguments.out, arguments.data)
    store = local_store(arguments.model)
    with Meter() as meter:
        # A calibration is of one model's logits.
        model = find_or_pull(store, arguments.model, labelled.progress_on(meter)).without_fallback()
    if model.router:
        raise InvalidInput(f"{model.name} is a router; calibrate each of its targets")
    dataset = labelled.read(store, arguments, model)
    require_options(examples := dataset.examples())
    with Meter() as meter:
        options = labelled.eval_options(arguments, None)
        run = Run(model, ask_stored(store, model, examples, labelled.progress_on(meter), options))
    fitted = temperatures.calibrate(model, run.outcomes)
    labelled.write_output(arguments.out, jsontext.indented(fitted.layer) + b"\n")
    types = {kind: asdict(each) for kind, each in fitted.by_type.items()}
    result = {"model": str(model.name), "calibration": fitted.layer, "types": types}
    labelled.show(arguments.format, result, [figures.calibration(fitted.by_type)])
    unfitted = [
        f"{kind} keeps its temperature: it has fewer than {temperatures.FEWEST_ROWS} labelled rows"
        for kind in fitted.unfitted
    ]
    labelled.tell([*dataset.notes, *unfitted], run.warnings)
    note(
        f"wrote {arguments.out}; use it in a Modelfile, under FROM {model.name}, "
        f"as CALIBRATION {arguments.out}"
    )
