"""SigLIP's vision transformer, which is the eye of many vision-language models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.vit import VisionTransformer

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Siglip(VisionTransformer):
    """SigLIP's vision transformer."""

    embedding_suffix = "embeddings.patch_embedding.weight"
    layer_name = "encoder.layers"
    norms = ("layer_norm1", "layer_norm2")
    attention = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.out_proj")
    final_norm = "post_layernorm"
    gelu_approximation = "tanh"

    def with_positions(self, net: Layers, patches: Value) -> Value:
        return patches + net.checkpoint[f"{self.prefix}embeddings.position_embedding.weight"]
