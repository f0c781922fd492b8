"""Questions about the labelled photos of clothes, and a model's outcomes on them."""

import base64

from tests.support import real, tasks

FIVE = ["dress", "hat", "pants", "shoes", "t-shirt"]
# Wordings and temperatures are chosen on these, and reported on the five above.
OTHERS = ["longsleeve", "outwear", "shirt", "shorts", "skirt"]


def photos(split, labels, most=None):
    for label in labels:
        for path in sorted(real.shared(f"photos/{split}/{label}").iterdir())[:most]:
            yield label, base64.b64encode(path.read_bytes()).decode()


def both_orders(labels):
    asked = {"type": "choice", "instructions": "What kind of clothing is this?"}
    return {"forward": asked | {"criteria": labels}, "reverse": asked | {"criteria": labels[::-1]}}


def outcomes(server, model, split, labels, most=None, *, nouls=True):
    """By type: the choice in both orders, and a true and a false noul."""
    found = {}
    for place, (label, image) in enumerate(photos(split, labels, most)):
        questions, truths = both_orders(labels), {"forward": label, "reverse": label}
        others = [other for other in labels if other != label]
        for name in (label, others[place % len(others)]) if nouls else ():
            text = ["Is this a photo of {}?", "The photo shows {}."][place // 2 % 2]
            thing = name if name.endswith(("ts", "es")) else f"a {name}"
            questions[name] = {"type": "noul", "instructions": text.format(thing)}
            truths[name] = name == label
        row = {"state": "", "questions": questions, "labels": truths, "images": [image]}
        for outcome in tasks.outcomes(server, model, [row]):
            found.setdefault(outcome.question.type, []).append(outcome)
    return found
