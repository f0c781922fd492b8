"""Layouts: a request to rows of tokens, and a network's outputs to one logit per option.

None of them does I/O or imports an engine. To add one, write its file and list it here.
"""

from ollaya.layouts.base import Layout
from ollaya.layouts.classifier import Classifier
from ollaya.layouts.cross_encoder import CrossEncoder
from ollaya.layouts.decider import DeciderSlots, DeciderVision
from ollaya.layouts.duo import Duo
from ollaya.layouts.embedding import Embedding
from ollaya.layouts.entailment import Entailment
from ollaya.layouts.flan import FlanLabels
from ollaya.layouts.gliclass import GliClass
from ollaya.layouts.laya import LayaMarkers
from ollaya.layouts.llm_logits import LlmLogits
from ollaya.layouts.llm_plain import LlmPlain
from ollaya.layouts.nli import NliPairs
from ollaya.layouts.shortlist import Shortlist
from ollaya.layouts.sight import Sight
from ollaya.layouts.smolvlm import SmolVlm
from ollaya.layouts.taught import TaughtHeads
from ollaya.layouts.taught_kernel import TaughtKernel
from ollaya.layouts.winnow import Winnow
from ollaya.validation import Fault, converter, expect

# By the decision layer's `layout`.
LAYOUTS: dict[str, type[Layout]] = {
    "nli-pairs-v1": NliPairs,
    "nli-evidence-v1": Entailment,
    "duo-v1": Duo,
    "duo-v2": Shortlist,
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
    "embedding-v1": Embedding,
    "image-embedding-v1": Sight,
    "smolvlm-labels-v1": SmolVlm,
    "taught-heads-v1": TaughtHeads,
    "taught-kernel-v1": TaughtKernel,
}


def _any_layout(raw: object, _: object) -> Layout:
    """For a layout that holds another model's whole decision layer."""
    if not (shape := LAYOUTS.get(str(expect(dict, raw).get("layout")))):
        raise Fault(f"expected one of the layouts {', '.join(LAYOUTS)}")
    return converter.structure(raw, shape)


converter.register_structure_hook_func(lambda shape: shape is Layout, _any_layout)
