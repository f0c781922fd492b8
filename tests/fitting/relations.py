"""Fit the weights for questions about two fields on `duo:en`'s networks, and write them.

Each printed figure is of wordings whose verb, or of rows whose source, the fit did not see.
"""

import itertools
import json
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

import ollaya
from ollaya.core.jobs import Job
from ollaya.layouts.fields.pairs import EVIDENCE, NEEDS_ENCODER, Pair, PairScorer, weights_name
from ollaya.layouts.fields.relations import wording_evidence
from ollaya.layouts.passes import side_by_side
from ollaya.layouts.state import as_lines
from tests.fitting.gathering import open_model, run_steps
from tests.support import fields, real

# The inverse of the penalty, for wordings and for pairs.
_WORDING_C = 10
_PAIR_C = 1
# Smaller weights of words are dropped, which keeps the decision layer small.
_LEAST_WEIGHT = 0.15
_FOLDS = 10
_ADVERBS = ("actually", "clearly", "directly", "really", "truly", "in fact", "reasonably")


def labelled_pairs():
    """Yield the relation, the rows' source, the pair, and whether the relation holds."""
    rows = fields.rows("pairs")
    for index, row in enumerate(rows):
        text, topic = row["text"], row["topic"]
        for key in "entailed", "contradicted", "unsaid", "paraphrase":
            yield "support", topic, Pair(row[key], text), key in ("entailed", "paraphrase")
            yield "contradiction", topic, Pair(row[key], text), key == "contradicted"
            yield "sameness", topic, Pair(row[key], text), key == "paraphrase"
        document = " ".join(each["text"] for each in rows if each["topic"] == topic)
        for key in "entailed", ("contradicted", "unsaid")[index % 2]:
            yield "support", f"long {topic}", Pair(row[key], document), key == "entailed"
        # Hard negatives are rare in use, so one is of the same topic and one of any.
        yield "relevance", topic, Pair(text, row["query"]), True
        yield "relevance", topic, Pair(row["paraphrase"], row["query"]), True
        for step in 1, 11:
            yield "relevance", topic, Pair(rows[index - step]["text"], row["query"]), False
    for row in real.shared_rows("structured/support.jsonl"):
        pair = Pair(row["state"]["claim"], as_lines(row["state"]["sources"]))
        yield "support", "WiCE", pair, row["labels"]["q"]
    for row in real.shared_rows("structured/relevance.jsonl"):
        place = int(row["questions"]["q"]["instructions"].partition("[")[2][0])
        pair = Pair(row["state"]["passages"][place], row["state"]["query"])
        yield "relevance", "TREC", pair, row["labels"]["q"]


def fit(name, evidence, labels, groups, inverse_penalty):
    """Print each group's accuracy under a fit on the others, and return the weights by class."""
    vectoriser = DictVectorizer(sparse=False)
    values, labels, groups = vectoriser.fit_transform(evidence), np.array(labels), np.array(groups)
    names = vectoriser.get_feature_names_out()
    # A cosine is small beside a margin, and would bear all of the penalty.
    scale = np.array([10 if each.endswith(("cosine", "bias")) else 1 for each in names])

    def fitted(rows):
        model = LogisticRegression(C=inverse_penalty, fit_intercept=False, max_iter=5000)
        return model.fit(values[rows] * scale, labels[rows])

    right = {
        group: fitted(groups != group).predict(values[groups == group] * scale)
        == labels[groups == group]
        for group in dict.fromkeys(groups.tolist())
    }
    figures = "  ".join(f"{group} {marks.mean():.2f}" for group, marks in right.items())
    print(f"{name}: {np.concatenate(list(right.values())).mean():.3f}  ({figures})", flush=True)
    model = fitted(slice(None))
    classes = model.classes_.tolist() if len(model.coef_) > 1 else [name]
    return {
        label: dict(zip(names, np.round(own * scale, 3).tolist(), strict=True))
        for label, own in zip(classes, model.coef_, strict=True)
    }


def fit_wordings(evidence_of):
    rows = fields.rows("wordings")
    # An adverb changes no relation, which the fit can only learn from examples.
    plain = [row for row in rows if row["wording"].startswith(("Is X ", "Does X "))]
    rows += [
        row | {"wording": row["wording"].replace("X ", f"X {adverb} ", 1)}
        for row, adverb in zip(plain, itertools.cycle(_ADVERBS))
    ]
    evidence = evidence_of([fields.marked(row["wording"]) for row in rows])
    folds = [zlib.crc32(row["family"].encode()) % _FOLDS for row in rows]
    fitted = fit("wordings", evidence, [row["relation"] for row in rows], folds, _WORDING_C)
    return {
        label: {name: weight for name, weight in own.items() if abs(weight) >= _LEAST_WEIGHT}
        for label, own in fitted.items()
    }


def fit_pairs(evidence_of):
    rows = list(labelled_pairs())
    by_name = {}
    for (kind, source, _, holds), evidence in zip(rows, evidence_of(rows), strict=True):
        by_name.setdefault(weights_name(kind, evidence), []).append((evidence, holds, source))
        if evidence.keys() & NEEDS_ENCODER:
            without = {name: value for name, value in evidence.items() if name not in NEEDS_ENCODER}
            by_name.setdefault(kind, []).append((without, holds, source))
    weights = {}
    for name, own in by_name.items():
        weights |= fit(name, *zip(*own, strict=True), _PAIR_C)
    return weights


def main():
    local, engines = open_model("duo:en")
    tokenizers = {key: engine.tokenizer for key, engine in engines.items()}
    job, layout = Job("duo:en", "", []), local.model.layout
    scorer = PairScorer(
        layout,
        job,
        tokenizers,
        lambda text: max(len(t.encode_plain(text)) for t in tokenizers.values()),
    )

    def of_wordings(wordings):
        steps = [wording_evidence(layout, job, tokenizers, each) for each in wordings]
        return run_steps(side_by_side(steps), engines)

    def of_pairs(rows):
        steps = [EVIDENCE[kind](scorer, pair) for kind, _, pair, _ in rows]
        return run_steps(side_by_side(steps), engines)

    with closing(local):
        weights = fit_wordings(of_wordings) | fit_pairs(of_pairs)
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(own)}" for key, own in weights.items())
    (Path(ollaya.__file__).parent / "models/fitted_relations.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
