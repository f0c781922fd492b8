"""Network families, a file each. To add one, write its file and list it here."""

from ollaya.networks.families.base import Family
from ollaya.networks.families.bert import Bert
from ollaya.networks.families.deberta import Deberta
from ollaya.networks.families.dinov2 import Dinov2
from ollaya.networks.families.distilbert import DistilBert
from ollaya.networks.families.llama import Llama
from ollaya.networks.families.modernbert import ModernBert
from ollaya.networks.families.mpnet import MpNet
from ollaya.networks.families.qwen3_5 import Qwen35
from ollaya.networks.families.qwen3_5_vision import Qwen35Vision
from ollaya.networks.families.roberta import Roberta
from ollaya.networks.families.siglip import Siglip
from ollaya.networks.families.t5 import T5

# By the arch layer's `backbone.type`, which is the `model_type` of a checkpoint's config.json.
FAMILIES: dict[str, type[Family]] = {
    "bert": Bert,
    "deberta-v2": Deberta,
    "dinov2": Dinov2,
    "distilbert": DistilBert,
    "llama": Llama,
    "modernbert": ModernBert,
    "mpnet": MpNet,
    "qwen3-5": Qwen35,
    "qwen3-5-vision": Qwen35Vision,
    "roberta": Roberta,
    "siglip_vision_model": Siglip,
    "t5": T5,
}
