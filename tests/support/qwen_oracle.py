"""transformers' logits for a Qwen3.5 checkpoint, Qwen's vocabulary, and llama.cpp's converter."""

import json
import shutil
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import torch
import transformers
from decider import prompt
from safetensors.torch import load_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
from ollaya.util.validation import validate
from tests.support import qwen, real

_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_NORMAL, _UNUSED = 1, 5
_KEPT_ALIVE = []
# The converter knows a tokenizer by a hash of its output, which a rebuilt one does not have.
_CONVERT = """
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
import conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "qwen2"
runpy.run_path(sys.path[0] + "/convert_hf_to_gguf.py", run_name="__main__")
"""


def tokenizer_file():
    """An earlier Qwen's vocabulary, from llama.cpp's test files, split as decider's is."""

    def make(path):
        sys.path.append(str(real.llama_source() / "gguf-py"))
        from gguf import GGUFReader

        fields = GGUFReader(real.llama_source() / "models/ggml-vocab-qwen35.gguf").fields
        tokens, kinds, merges = (
            fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "token_type", "merges")
        )
        plain = {token: index for index, token in enumerate(tokens) if kinds[index] == _NORMAL}
        made = Tokenizer(models.BPE(plain, [tuple(merge.split(" ")) for merge in merges]))
        made.normalizer, made.decoder = normalizers.NFC(), decoders.ByteLevel()
        made.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_SPLIT), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        made.add_special_tokens(
            [
                token
                for token, kind in zip(tokens, kinds, strict=True)
                if kind not in (_NORMAL, _UNUSED)
            ]
        )
        made.save(str(path))
        return path

    return real.made_once("qwen-tokenizer.json", make)


@cache
def labels():
    """The label table that decider's authors' code makes of that vocabulary."""
    ours = FileTokenizer(tokenizer_file())
    theirs = SimpleNamespace(encode=lambda text, add_special_tokens: ours.encode(text))
    table = dict(
        zip(("strings", "ids", "open_ids"), map(list, prompt.label_table(theirs)), strict=True)
    )
    # Their code caches by the tokenizer's address, which must therefore stay in use.
    _KEPT_ALIVE.append(theirs)
    return table


def full_size_decider():
    """A random checkpoint of `decider:0.8b`'s size."""

    def make(folder):
        qwen.write_checkpoint(folder, "decider", qwen.FULL_SIZE, "BF16")
        shutil.copy(tokenizer_file(), folder / "tokenizer.json")
        return folder

    return real.made_once("qwen/full-size", make)


def expected_logits(oracle, layout, state, questions):
    job = Job("", state, validate(questions, Questions))
    rows = layout.encode(job, FileTokenizer(tokenizer_file())).rows
    return [
        layout.read(question, [[oracle.logits(row.ids)] for row in own]).values
        for question, own in zip(job.questions, rows, strict=True)
    ]


class Oracle:
    """A checkpoint in transformers, in fp32."""

    def __init__(self, folder, label_ids):
        config = transformers.AutoConfig.from_pretrained(folder, attn_implementation="eager")
        with torch.device("meta"):
            self.network = transformers.Qwen3_5TextModel(config.text_config).eval()
        stored = load_file(folder / "model.safetensors").items()
        own = {name.partition("language_model.")[2]: tensor.float() for name, tensor in stored}
        own.pop("", None)
        self.network.load_state_dict(own, assign=True)
        self.network.rotary_emb = type(self.network.rotary_emb)(config.text_config)
        self._sees_whole_row = (folder / "readout.safetensors").exists()
        if self._sees_whole_row:
            self._readout = load_file(folder / "readout.safetensors")["weight"]
        else:
            self._readout = own["embed_tokens.weight"][label_ids]

    @torch.no_grad()
    def logits(self, ids, causal=False):
        mask = None
        if self._sees_whole_row and not causal:
            mask = {
                "full_attention": torch.zeros(1, 1, len(ids), len(ids)),
                "linear_attention": None,
            }
        states = self.network(torch.tensor([ids]), attention_mask=mask, use_cache=False)
        return (self._readout @ states.last_hidden_state[0, -1]).tolist()


def convert(folder, path):
    """Write the checkpoint as a GGUF in F32."""
    tokenizer = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(tokenizer))
    options = ["--outfile", path, "--outtype", "f32"]
    if (folder / "readout.safetensors").exists():
        described = {
            "format_id": "d3-code-readout-v1",
            "prompt": "d3",
            "attention_mode": "noncausal_full_attention",
            "pooling": "last",
            "temperature": 1.5,
            "token_ids": labels()["ids"],
        }
        (folder / "decision_config.json").write_text(json.dumps(described))
    else:
        options.append("--no-mtp")
    command = [sys.executable, "-c", _CONVERT, real.llama_source(), folder, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-2000:]
    return path
