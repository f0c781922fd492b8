"""`ollaya bench`: a model's load time, latency and memory on the machine that serves it."""

import math
import statistics
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from ollaya.cli import flags
from ollaya.cli.output import Meter, print_json, print_table, size_text
from ollaya.cli.run_context import RunContext
from ollaya.client import Reply
from ollaya.util.jsontext import JsonObject

EXAMPLE = "ollaya bench duo:en --preset triage"
_TICKET = (
    "My card was billed two times for the March plan. Send the extra payment back by Friday, "
    "or I am leaving."
)
_STATES = {"short": _TICKET, "long": " ".join([_TICKET] * 6)}


def add_flags(parser: ArgumentParser) -> None:
    parser.set_defaults(asked=[], keepalive="5m", overflow=None, text=None, min_confidence=None)
    flags.model(parser)
    flags.questions(parser)
    flags.images(parser)
    parser.add_argument(
        "--runs",
        type=flags.count,
        default=10,
        metavar="N",
        help="timed requests a state; default 10",
    )
    flags.output_format(parser)


def run(arguments: Namespace) -> None:
    context = RunContext(arguments)
    context.choose_questions()
    with _unloaded_first(context), Meter() as meter:
        first_seconds, first = _timed(context, _TICKET)
        states = {name: _latency(context, name, arguments.runs, meter) for name in _STATES}
        running = context.client.call("GET", "/api/ps")["models"]
    loaded = next((model for model in running if model["name"] == first.decision.model), None)
    result: JsonObject = {
        "model": first.decision.model,
        "questions": len(first.decision.answers),
        "device": loaded and loaded["device"],
        "precision": loaded and loaded["details"]["quantization_level"],
        "memory_bytes": loaded and loaded["size"],
        "load_seconds": first.load_duration / 1e9,
        "first_answer_seconds": first_seconds,
        "states": states,
        "machine": _machine(context, first.decision.model, states["long"]),
    }
    if arguments.format == "json":
        return print_json(result)
    return print_table(
        [
            [
                "model",
                f"{result['model']}, {result['questions']} questions, "
                f"{result['precision']} on {result['device']}",
            ],
            ["load", f"{result['load_seconds']:.2f} s; first answer after {first_seconds:.2f} s"],
            [
                "memory",
                size_text(loaded["size"]) if loaded else "unloaded before it could be measured",
            ],
            *(
                [
                    f"{name} state",
                    f"{s['median_ms']:.1f} ms median, {s['p95_ms']:.1f} ms p95, "
                    f"{s['input_tokens']} tokens",
                ]
                for name, s in states.items()
            ),
            *_machine_rows(result["machine"]),
        ]
    )


def _machine(context: RunContext, model: str, latency: JsonObject) -> JsonObject | None:
    """Return what is known of this machine, unless the model ran on another."""
    if context.has_remote or not context.client.address.is_loopback:
        return None
    from ollaya.cli import hardware

    return hardware.describe(model, 1000 * latency["input_tokens"] / latency["median_ms"])


def _machine_rows(machine: JsonObject | None) -> list[list[str]]:
    if not machine:
        return []
    peak = f"{machine['peak_gflops']:.1f} GFLOP/s in fp32 on {machine['threads']} threads"
    if ratio := machine["ratio_to_peak"]:
        peak += f"; the long state ran at {ratio:.2f} times that"
    return [
        ["cpu", " ".join([f"{machine['cpu']}:", *machine["features"]]).rstrip(":")],
        ["matrix peak", peak],
    ]


@contextmanager
def _unloaded_first(context: RunContext) -> Iterator[None]:
    """Unload the model so that its load can be timed, and afterwards keep again what was kept."""
    client = context.client
    digests = {shown["digest"] for shown in context.shown}
    kept = [
        model["name"]
        for model in client.call("GET", "/api/ps")["models"]
        if model["digest"] in digests and model["expires_at"] is None
    ]
    try:
        client.keep_loaded(context.request["model"], 0)
        yield
    finally:
        for name in kept:
            client.keep_loaded(name, -1)


def _latency(context: RunContext, name: str, runs: int, meter: Meter) -> JsonObject:
    times = []
    for run in range(runs):
        # A new start each time, or llama.cpp would reuse the last state's prefix.
        seconds, response = _timed(context, f"{run}. {_STATES[name]}")
        times.append(seconds * 1000)
        meter.show(f"{name} state", run + 1, runs)
    return {
        "input_tokens": response.decision.usage.input_tokens,
        "median_ms": statistics.median(times),
        "p95_ms": sorted(times)[math.ceil(0.95 * runs) - 1],
    }


def _timed(context: RunContext, state: str) -> tuple[float, Reply]:
    started = time.perf_counter()
    response = context.decide(state)
    return time.perf_counter() - started, response
