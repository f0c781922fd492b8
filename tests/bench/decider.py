"""A random network of `decider:0.8b`'s size: five nouls against one, and against transformers."""

from contextlib import closing
from functools import partial

import torch

from ollaya.backends.tokenizers.from_file import FileTokenizer
from tests.bench.common import Caller, print_table, race
from tests.support import qwen, qwen_oracle, real
from tests.support.servers import Server
from tests.support.stores import add_recipe, store_at

ASKED = [
    "Is a refund requested?",
    "Is the customer angry?",
    "Is this about a payment?",
    "Will the customer leave?",
    "Is it urgent?",
]


def run(home):
    folder, store = qwen_oracle.full_size_decider(), store_at(home / "models")
    for precision in "fp32", "int8":
        add_recipe(store, precision, partial(qwen.recipe, store, folder, "decider:0.8b", precision))
    tokenizer = FileTokenizer(qwen_oracle.tokenizer_file())
    state = tokenizer.decode(tokenizer.encode(f"{real.DOUBLE_CHARGE} " * 20)[:300])
    five = {text: {"type": "noul", "instructions": text} for text in ASKED}
    one = {ASKED[0]: five[ASKED[0]]}
    torch.set_num_threads(store.settings.threads)
    layout = store.model(store.settings.name("fp32")).layout
    oracle = qwen_oracle.Oracle(folder, layout.label_ids)
    with Server(home, log="warning") as server, closing(Caller(server.port)) as caller:
        contenders = {
            (model, len(asked)): partial(
                caller.post, {"model": model, "state": state, "questions": asked}
            )
            for model in ("fp32", "int8")
            for asked in (one, five)
        }
        contenders["theirs"] = partial(qwen_oracle.expected_logits, oracle, layout, state, five)
        times = race(contenders, 3)
    print_table(
        ["`decider:0.8b`'s size", "Five nouls", "Over one", "Over transformers' five rows"],
        [
            [
                name,
                f"{times[model, 5]:.2f} s",
                f"{times[model, 5] / times[model, 1]:.2f}",
                f"{times[model, 5] / times['theirs']:.2f}",
            ]
            for model, name in (("fp32", "16-bit weights"), ("int8", "int8"))
        ],
    )
