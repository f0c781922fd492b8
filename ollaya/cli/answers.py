"""A decision as lines for a person."""

import sys

from ollaya.cli.output import bar, note, print_table
from ollaya.util.jsontext import JsonObject


def print_answers(response: JsonObject, verbose: bool) -> None:
    def row(name: str, text: str, probability: float, abstain: str | None = None) -> list[str]:
        remark = f"abstains: {abstain.replace('_', ' ')}" if abstain else ""
        return [name, text, bar(probability, sys.stdout.isatty()), f"{probability:.2f}", remark]

    rows = []
    for question, answer in response["answers"].items():
        shares = _shares(answer)
        # A noul is yes only above one half.
        in_order = shares[::-1] if answer["type"] == "noul" else shares
        text, probability = max(in_order, key=lambda share: share[1])
        if answer["type"] == "score":
            level = shares.index((text, probability))
            text = f"{level}/{len(shares) - 1} {_short(text, 32)} (mean {answer['score']:.1f})"
        else:
            text = _short(text)
        if answer.get("abstain") == "unanswerable":
            rows.append([question, "-", "", "", "abstains: unanswerable"])
            continue
        shown = _short(answer["choice"]) if "choice" in answer else text
        rows.append(row(question, shown, probability, answer.get("abstain")))
        if verbose:
            if answer["type"] == "choice":
                shares.sort(key=lambda share: -share[1])
            rows += [row("", f"  {_short(text)}", probability) for text, probability in shares]
    print_table(rows)
    if response["state_truncated"]:
        note(
            "the state was longer than the model reads, so part was left out; "
            "--overflow select reads what bears on the question"
        )
    if verbose:
        routing = response["routing"]
        print()
        print_table(
            [
                [
                    "model",
                    response["model"]
                    + (f" (route {routing['route']}: {routing['reason']})" if routing else ""),
                ],
                ["input tokens", response["usage"]["input_tokens"]],
                *(
                    [part, f"{response[f'{part}_duration'] / 1e6:.1f} ms"]
                    for part in ("load", "eval", "total")
                ),
            ]
        )


def _shares(answer: JsonObject) -> list[tuple[str, float]]:
    if answer["type"] == "noul":
        return [("yes", answer["noul"]), ("no", 1 - answer["noul"])]
    legend = answer.get("legend", {})
    return [(str(legend.get(key, key)), share) for key, share in answer["probabilities"].items()]


def _short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."
