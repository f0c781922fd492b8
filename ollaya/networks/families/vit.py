"""What vision transformers share. Their rows are images, one at a time, given as patches."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from ollaya.networks.families.base import Family

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class VisionTransformer(Family):
    """A pre-norm transformer over an image's patches."""

    # The names of a layer, then within it of the norms, the attention and the branches' scales.
    layer_name: ClassVar[str]
    norms: ClassVar[tuple[str, str]]
    attention: ClassVar[tuple[str, str, str, str]]
    scales: ClassVar[tuple[str, str] | None] = None
    final_norm: ClassVar[str]
    gelu_approximation: ClassVar = "none"

    @abstractmethod
    def with_positions(self, net: Layers, patches: Value) -> Value:
        """Return [tokens, width]: any class token, then the patches with their positions."""

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return self._encode(net, only_first=False)

    def first_states(self, net: Layers) -> Value:
        return self._encode(net, only_first=True)

    def _encode(self, net: Layers, only_first: bool) -> Value:
        import numpy as np

        weight, bias = net.weights(self.embedding.removesuffix(".weight"))
        patches = net.graph.input("patches", np.float32, "patches", "values")
        x = self.with_positions(
            net, net.project(patches, weight.reshape(len(weight), -1), bias, exact=True)
        )
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}{self.layer_name}.{index}"
            asking = normed = net.norm(x, f"{layer}.{self.norms[0]}", self.norm_eps)
            if only_first and index == self.num_hidden_layers - 1:
                x = x.slice(0, 0, 1)
                asking = normed.slice(0, 0, 1)
            q, k, v = (
                net.linear(given, f"{layer}.{name}").unsqueeze(0)
                for given, name in zip((asking, normed, normed), self.attention, strict=False)
            )
            # With nothing to hide, the runtime's own attention never holds all scores at once.
            context = q.op("MultiHeadAttention", k, v, num_heads=self.num_attention_heads)
            context = context.reshape(-1, self.hidden_size)
            x = x + self._branch(net, context, layer, self.attention[3], 0)
            normed = net.norm(x, f"{layer}.{self.norms[1]}", self.norm_eps)
            hidden = net.linear(normed, f"{layer}.mlp.fc1")
            hidden = hidden.op("Gelu", approximate=self.gelu_approximation)
            x = x + self._branch(net, hidden, layer, "mlp.fc2", 1)
        return net.norm(x, f"{self.prefix}{self.final_norm}", self.norm_eps)

    def _branch(self, net: Layers, x: Value, layer: str, name: str, which: int) -> Value:
        """Return a branch's last product, with its scale folded into the weights."""
        weight, bias = net.weights(f"{layer}.{name}")
        if self.scales:
            scale = net.checkpoint[f"{layer}.{self.scales[which]}"]
            weight = weight * scale[:, None]
            bias = None if bias is None else bias * scale
        return net.project(x, weight, bias)
