"""`ollaya calibrate`: fits a model's temperatures to labelled rows, in this process."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, note
from ollaya.datasets.dataset import require_options
from ollaya.evaluation import evaluate as evaluating
from ollaya.evaluation import temperatures
from ollaya.evaluation.outcomes import ask_stored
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
    # A calibration is of one model's logits.
    model = labelled.find(store, arguments.model).without_fallback()
    if model.router:
        raise InvalidInput(f"{model.name} is a router; calibrate each of its targets")
    dataset = labelled.read(store, arguments, model)
    require_options(examples := dataset.examples())
    with Meter() as meter:
        options = labelled.eval_options(arguments, None)
        run = evaluating.Run(model, ask_stored(store, model, examples, meter.show, options))
    fitted = temperatures.calibrate(model, run.outcomes)
    labelled.write_output(arguments.out, jsontext.indented(fitted.layer) + b"\n")
    result = {"model": str(model.name), "calibration": fitted.layer, "types": fitted.by_type}
    labelled.show(arguments, result, [figures.calibration(fitted.by_type)])
    unfitted = [
        f"{kind} keeps its temperature: it has fewer than {temperatures.FEWEST_ROWS} labelled rows"
        for kind in fitted.unfitted
    ]
    labelled.tell([*dataset.notes, *unfitted], run.warnings)
    note(
        f"wrote {arguments.out}; use it in a Modelfile, under FROM {model.name}, "
        f"as CALIBRATION {arguments.out}"
    )
