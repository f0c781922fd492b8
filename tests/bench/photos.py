"""The models of photos against transformers, on the same threads and input size."""

import base64
import io
from contextlib import closing
from functools import partial

import torch
import transformers
from PIL import Image

import ollaya
from ollaya.util import machine
from tests.bench.common import Caller, print_table, race
from tests.support import clothes, real
from tests.support.servers import Server

_PROMPT = (
    "<|im_start|>User:<image>Question: What kind of clothing is this?\nChoices:\nA. dress\nB. hat\n"
    "C. pants\nD. shoes\nE. t-shirt\nAnswer with the letter.<end_of_utterance>\nAssistant: Answer:"
)


def run(home):
    store = real.library_store("smolvlm:256m-int8")
    ollaya.teach("bench-clothes", real.shared("photos/train"), models=store.root)
    torch.set_num_threads(store.settings.threads)
    path = min(real.shared("photos/test/hat").iterdir())
    wide = Image.open(path).resize((1920, 1080))
    wide.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    wide.save(lossless := io.BytesIO(), "PNG")
    small, large, png = (
        base64.b64encode(data).decode()
        for data in (path.read_bytes(), jpeg.getvalue(), lossless.getvalue())
    )
    one = {"kind": clothes.both_orders(clothes.FIVE)["forward"]}
    five = {
        name: {"type": "noul", "instructions": f"Is this a {name}?"} for name in clothes.FIVE[1:]
    }
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
        torch.no_grad(),
    ):

        def ask(model, image, questions=None):
            body = {"model": model, "state": "", "images": [image], "questions": questions}
            return partial(caller.post, body)

        asking = partial(ask, "smolvlm:256m-int8", small)
        vlm = race({"one": asking(one), "five": asking(one | five), "theirs": _smolvlm(path)}, 5)
        (first,) = server.runners
        asking = partial(ask, "bench-clothes")
        taught = race({"small": asking(small), "large": asking(large), "theirs": _dinov2(path)}, 40)
        (second,) = set(server.runners) - {first}
        peaks = [f"{machine.process_memory(pid).peak / 1e6:.0f} MB" for pid in (first, second)]
        formats = race({"png": asking(png), "jpeg": asking(large)}, 30)

    def against(ours, theirs):
        return f"{1000 * ours:,.0f} ms against {1000 * theirs:,.0f} ms, {theirs / ours:.1f}×"

    print_table(
        ["One photo", "Result"],
        [
            ["`smolvlm:256m-int8`, against transformers", against(vlm["one"], vlm["theirs"])],
            ["Five questions over one", f"{vlm['five'] / vlm['one']:.2f}"],
            ["Runner's peak memory", peaks[0]],
            ["A taught model, against transformers", against(taught["small"], taught["theirs"])],
            [
                "A JPEG of 1920 by 1080 over one of 400 by 534",
                f"{taught['large'] / taught['small']:.2f}",
            ],
            ["Runner's peak memory", peaks[1]],
            [
                "A PNG of 1920 by 1080 over the same picture as a JPEG",
                f"{1000 * formats['png']:.0f} ms / {1000 * formats['jpeg']:.0f} ms = "
                f"{formats['png'] / formats['jpeg']:.2f}",
            ],
        ],
    )


def _smolvlm(path):
    folder = real.hub_files(real.INSTRUCT)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    process = transformers.AutoProcessor.from_pretrained(folder)
    options = {"do_image_splitting": False, "do_resize": False, "return_tensors": "pt"}
    return lambda: model(**process(text=_PROMPT, images=[Image.open(path)], **options))


def _dinov2(path):
    folder = real.hub_files("facebook/dinov2-small")
    model = transformers.AutoModel.from_pretrained(folder)
    process = transformers.AutoImageProcessor.from_pretrained(folder)
    return lambda: model(**process(Image.open(path), return_tensors="pt"))
