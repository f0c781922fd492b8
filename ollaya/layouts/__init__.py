"""Layouts: a request to rows of tokens, and a network's outputs to one logit per option.

None of them does I/O or imports an engine. To add one, write its file and list it here.
"""

from ollaya.layouts.base import Layout
from ollaya.layouts.composite.duo import Duo
from ollaya.layouts.composite.smolvlm import SmolVlm
from ollaya.layouts.decoders.d3 import D3, D3Gguf
from ollaya.layouts.decoders.decider import DeciderGguf, DeciderSlots
from ollaya.layouts.decoders.decider_vision import DeciderVision, DeciderWithTower
from ollaya.layouts.decoders.flan import FlanLabels
from ollaya.layouts.decoders.llm_logits import LlmLogits
from ollaya.layouts.decoders.llm_plain import LlmPlain
from ollaya.layouts.decoders.winnow import Winnow
from ollaya.layouts.encoders.classifier import Classifier
from ollaya.layouts.encoders.cross_encoder import CrossEncoder
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.encoders.entailment.weighing import Entailment
from ollaya.layouts.encoders.gliclass import GliClass
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.layouts.encoders.laya import LayaMarkers
from ollaya.layouts.retired.duo_v1 import DuoV1
from ollaya.layouts.retired.nli_pairs import NliPairs
from ollaya.layouts.retired.taught_kernel_v1 import TaughtKernelV1
from ollaya.layouts.retired.taught_linear import TaughtHeads
from ollaya.layouts.taught.kernel import TaughtKernel
from ollaya.util.validation import Fault, converter, expect

# By the decision layer's `layout`.
LAYOUTS: dict[str, type[Layout]] = {
    "nli-pairs-v1": NliPairs,
    "nli-evidence-v1": Entailment,
    "duo-v1": DuoV1,
    "duo-v2": Duo,
    "laya-markers-v1": LayaMarkers,
    "gliclass-uni-v1": GliClass,
    "classifier-v1": Classifier,
    "cross-encoder-v1": CrossEncoder,
    "flan-labels-v1": FlanLabels,
    "winnow-v1": Winnow,
    "llm-logits-v1": LlmLogits,
    "llm-plain-v1": LlmPlain,
    "decider-slots-v1": DeciderSlots,
    "decider-vision-v1": DeciderVision,
    "decider-tower-v1": DeciderWithTower,
    "decider-gguf-v1": DeciderGguf,
    "d3-code-readout-v1": D3,
    "d3-gguf-v1": D3Gguf,
    "embedding-v1": Embedding,
    "image-embedding-v1": ImageEncoder,
    "smolvlm-labels-v1": SmolVlm,
    "taught-heads-v1": TaughtHeads,
    "taught-kernel-v1": TaughtKernelV1,
    "taught-kernel-v2": TaughtKernel,
}


def _any_layout(raw: object, _: object) -> Layout:
    """Parse a decision layer of any layout, for a layout that holds another model's."""
    if not (shape := LAYOUTS.get(str(expect(dict, raw).get("layout")))):
        raise Fault(f"expected one of the layouts {', '.join(LAYOUTS)}")
    return converter.structure(raw, shape)


converter.register_structure_hook_func(lambda shape: shape is Layout, _any_layout)
