"""Qwen3.5's vision tower, which reads an image at its own shape."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import Family

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

_ROPE_THETA = 10_000


@frozen(kw_only=True)
class Qwen35Vision(Family):
    """Qwen3.5's vision tower. `backends/onnx/patches.py` makes its inputs."""

    embedding_suffix = "patch_embed.proj.weight"
    shares_checkpoint = True

    def most_scores(self, context_length: int) -> int:
        # With nothing to hide, the runtime's own attention never holds all scores at once.
        return 0

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        x = self._embedded(net)
        angles = self._angles(net)
        heads = self.num_attention_heads
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}blocks.{index}"
            normed = net.norm(x, f"{layer}.norm1", self.norm_eps)
            parts = net.project_parts([normed] * 3, *net.weights(f"{layer}.attn.qkv"))
            q, k, v = (part.unsqueeze(0) for part in parts)
            q, k = (part.op("RotaryEmbedding", [0], *angles, num_heads=heads) for part in (q, k))
            context = q.op("MultiHeadAttention", k, v, num_heads=heads)
            x = x + net.linear(context.reshape(-1, self.hidden_size), f"{layer}.attn.proj")
            normed = net.norm(x, f"{layer}.norm2", self.norm_eps)
            hidden = net.linear(normed, f"{layer}.mlp.linear_fc1").op("Gelu", approximate="tanh")
            x = x + net.linear(hidden, f"{layer}.mlp.linear_fc2")
        return x

    def _embedded(self, net: Layers) -> Value:
        """Return the patches, each with a blend of four lines of the table of positions."""
        import numpy as np

        patches = net.graph.input("patches", np.float32, "patches", "values")
        lines = net.graph.input("pos_idx", np.int64, "patches", 4)
        shares = net.graph.input("pos_w", np.float32, "patches", 4)
        table = net.graph.value(net.checkpoint[f"{self.prefix}pos_embed.weight"])
        positions = (shares.unsqueeze(1) @ table.take(lines)).reshape(-1, self.hidden_size)
        weight, bias = net.weights(self.embedding.removesuffix(".weight"))
        return net.project(patches, weight.reshape(len(weight), -1), bias, exact=True) + positions

    def _angles(self, net: Layers) -> list[Value]:
        """Return the cosines and sines: half for a patch's line, and half for its column."""
        import numpy as np

        count = self.hidden_size // self.num_attention_heads // 4
        frequencies = 1 / np.float32(_ROPE_THETA) ** (np.arange(count, dtype=np.float32) / count)
        places = net.graph.input("rot_ids", np.int64, "patches", 2).cast(np.float32)
        angles = (places.unsqueeze(2) * frequencies).reshape(0, -1)
        return [angles.op("Cos"), angles.op("Sin")]
