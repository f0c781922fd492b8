"""Groups a model's kept states by its own encoder, so that a new subject stands out."""

from contextlib import closing

import numpy as np

from ollaya.datasets import stored_labels
from ollaya.datasets.examples import cleaned
from ollaya.layouts.taught.kernel import TaughtKernel
from ollaya.layouts.taught.landmarks import Floats
from ollaya.store.rows.kept_states import KeptStates
from ollaya.teaching import texts
from ollaya.teaching.features import Extractor
from ollaya.teaching.fitting.kernel import mean_distance
from ollaya.teaching.readers import encoder_reader
from ollaya.util.jsontext import JsonObject
from ollaya.worker.context import Context
from ollaya.worker.orders import GroupStates

# Within a group, states are at most this far apart on average, beside the taught rows among
# themselves. The encoder's own scale then does not matter.
_NEARNESS = 0.85
_FEWEST_IN_A_GROUP = 3


def group_states(context: Context, order: GroupStates) -> JsonObject:
    """Return the `groups` of the states without a label, those with most declined states first."""
    store = context.store
    model = store.model(store.settings.name(order.model))
    owner = store.rows_owner(model.name)
    with store.rows.reading(owner) as collection:
        states = KeptStates(collection, owner).to_review(model.digest, ())
        states = [each for each in states if not each.row.values]
        examples = [
            stored_labels.example_of(collection, s.row, n, ()) for n, s in enumerate(states)
        ]
    layout = model.layout
    if len(states) < _FEWEST_IN_A_GROUP or not isinstance(layout, TaughtKernel):
        return {"groups": []}
    reader = encoder_reader(model.without_fallback(), bool(model.max_images))
    with closing(Extractor(store, context.progress)) as extractor:
        features = extractor.features([reader], texts.of_rows(cleaned(examples, model.text_mode)))
    declined = {
        each.row.key
        for each in states
        if any(answer.get("abstain") == "out_of_scope" for answer in each.answers.values())
    }
    groups = []
    for members in clusters(features.embeddings, _NEARNESS * mean_distance(layout.sharpness)):
        keys = [row.where for index in members for row in features.texts[index].rows]
        if len(keys) >= _FEWEST_IN_A_GROUP:
            groups.append((len(declined.intersection(keys)), keys))
    groups.sort(key=lambda group: (-group[0], -len(group[1])))
    return {"groups": [{"ids": keys, "declined": count} for count, keys in groups]}


def clusters(vectors: Floats, most_distance: float) -> list[list[int]]:
    """Return the vectors' indexes in groups, by average linkage, the most typical of each first."""
    cosines = vectors @ vectors.T
    distances = 1 - cosines.astype(np.float64)
    np.fill_diagonal(distances, np.inf)
    members = {index: [index] for index in range(len(vectors))}
    while len(members) > 1 and distances.min() <= most_distance:
        kept, joined = map(int, np.unravel_index(distances.argmin(), distances.shape))
        sizes = len(members[kept]), len(members[joined])
        mean = np.average(distances[[kept, joined]], axis=0, weights=sizes)
        distances[kept] = mean
        distances[:, kept] = mean
        distances[joined] = np.inf
        distances[:, joined] = np.inf
        members[kept] += members.pop(joined)
    return [sorted(own, key=lambda i: -cosines[i, own].sum()) for own in members.values()]
