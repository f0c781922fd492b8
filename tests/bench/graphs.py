"""Our graphs against a plain torch.onnx export and against PyTorch, through HTTP."""

import statistics
import time
from contextlib import closing
from functools import partial

import torch
import transformers

from ollaya.backends.engine import WholeRows
from ollaya.backends.onnx.built_graph import BuiltGraph
from ollaya.backends.onnx.peak import matrix_peak
from ollaya.backends.onnx.session import padded
from ollaya.networks.tensors import index_tensors
from ollaya.store.manifest import Kind
from ollaya.util import machine
from tests.bench.common import (
    Caller,
    bench_store,
    calls_for,
    each_fresh,
    has,
    print_table,
    race,
    request_bodies,
    timed,
)
from tests.support import exports, real, released
from tests.support.servers import Server
from tests.support.stores import add_recipe

NETWORKS = {
    "`nli:small`": {"export": "bench-nli:plain", "fp32": "nli:small", "int8": "nli:small-int8"},
    "Laya, base": {
        "export": "bench-laya:export",
        "fp32": "bench-laya:fp32",
        "int8": "bench-laya:int8",
    },
}


def run(home):
    store = bench_store()
    checkpoints = real.library_checkpoint("nli:small"), real.laya_on_modernbert_base()
    rows, peak = [], matrix_peak(store.settings.threads, 3)
    for (label, names), checkpoint in zip(NETWORKS.items(), checkpoints, strict=True):
        if not has(store, names["export"]):
            exported = real.made_once(
                f"export-{checkpoint.name}", partial(exports.export, checkpoint)
            )
            add_recipe(
                store,
                names["export"],
                partial(_plain_recipe, store, names["fp32"], exported),
            )
        with (
            Server(home, models=store.root, log="warning") as server,
            closing(Caller(server.port)) as caller,
        ):
            rows += [
                [label, *row] for row in _measure(store, server, caller, names, checkpoint, peak)
            ]
    print_table(["Network", "Measure", "Export", "fp32", "int8", "PyTorch"], rows)
    print(
        f"Matrix-multiply peak: {peak / 1e9:.0f} GFLOP/s in fp32 on "
        f"{store.settings.threads} threads\n"
    )


def _plain_recipe(store, like, exported):
    """An NLI export is asked as the original asks it, with one row for each option."""
    recipe = exports.published_recipe(store, like, exported)
    if like.startswith("nli"):
        recipe.made[Kind.DECISION] = released.earlier_decision(like)
    return recipe


def _measure(store, server, caller, names, checkpoint, peak):
    bodies, runners = request_bodies(), {}
    for kind, name in names.items():
        caller.post({"model": name})
        (runners[kind],) = set(server.runners) - set(runners.values())
    model = store.model(store.settings.name(names["fp32"]))
    in_pytorch = _pytorch(store, model, checkpoint)
    for length, body in bodies.items():
        contenders = {
            kind: each_fresh(caller, body | {"model": name}) for kind, name in names.items()
        }
        # PyTorch's threads spin for a while after its turn, so nobody is timed until they stop.
        contenders |= {"pytorch": partial(in_pytorch, body), "pause": partial(time.sleep, 0.25)}
        times = race(contenders, 15 if length == "short" else 7)
        faster = (
            f"{times[k] * 1e3:.0f} ms, {times['export'] / times[k]:.2f}×"
            for k in ("fp32", "int8", "pytorch")
        )
        yield [f"{length.title()} state", f"{times['export'] * 1e3:.0f} ms", *faster]
        work = _linear_flops(store, model, contenders["fp32"]()["usage"]["input_tokens"])
        yield [
            f"{length.title()} state, share of peak",
            "",
            f"{work / times['fp32'] / peak:.0%}",
            "",
            "",
        ]

    peaks = {kind: machine.process_memory(pid).peak for kind, pid in runners.items()}
    smaller = (
        f"{peaks[k] / 1e6:.0f} MB, {peaks[k] / peaks['export']:.2f}" for k in ("fp32", "int8")
    )
    yield ["Peak memory", f"{peaks['export'] / 1e6:.0f} MB", *smaller, ""]

    samples = {kind: [] for kind in names}
    for _ in range(3):
        for kind, name in names.items():
            caller.post({"model": name, "keep_alive": 0})
            samples[kind].append(timed(partial(caller.post, bodies["short"] | {"model": name})))
    cold = {kind: statistics.median(times) for kind, times in samples.items()}
    sooner = (f"{cold[k]:.2f} s, {cold[k] / cold['export']:.2f}" for k in ("fp32", "int8"))
    yield ["Unloaded to first answer", f"{cold['export']:.2f} s", *sooner, ""]


def _pytorch(store, model, checkpoint):
    """In this process, without HTTP: the `laya` package, or transformers on our token rows."""
    torch.set_num_threads(store.settings.threads)
    if model.config.family == "laya":
        import laya

        agent = laya.Agent(str(checkpoint), device="cpu")
        return lambda body: agent.system_one(body["state"], body["questions"])
    network = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint)
    calls = {
        body["state"]: calls_for(store, body | {"model": str(model.name)}, BuiltGraph)
        for body in request_bodies().values()
    }

    def answer(body):
        lines = [row.ids for passes, _ in calls[body["state"]] for row in WholeRows(passes).rows]
        ids = torch.from_numpy(padded(lines, max(map(len, lines))))
        with torch.inference_mode():
            network(input_ids=ids, attention_mask=ids > 0)

    return answer


def _linear_flops(store, model, tokens):
    """Of the products applied to every token. Laya's last layer applies only keys and values."""
    tensors = index_tensors([store.blob_path(model.manifest.first(Kind.WEIGHTS))])
    backbone = model.networks["main"].architecture.backbone
    last = (
        "head.layers.1."
        if model.config.family == "laya"
        else f".layer.{backbone.num_hidden_layers - 1}."
    )
    inner = sum(
        t.count
        for name, t in tensors.items()
        if ".layer" in name and last not in name and len(t.shape) == 2
    )
    return 2 * tokens * (inner + (model.config.family == "laya") * 2 * backbone.hidden_size**2)
