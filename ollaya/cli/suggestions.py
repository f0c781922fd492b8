"""Names the model that a mistyped name was probably meant for."""

from collections.abc import Iterable

from ollaya.cli.output import note


def suggest_near_match(name: str, stored: Iterable[str]) -> None:
    """Print a note if a name that is not in the store is close to a known one."""
    import difflib
    import re

    from ollaya.sources import library

    typed = name.lower().removesuffix(":latest")
    offered = [each.removesuffix(":latest") for each in library.names()]
    if "/" in typed or re.sub(r"-(int8|fp16|fp32)$", "", typed) in offered:
        return
    known = [*(each.removesuffix(":latest") for each in stored), *offered]
    if near := difflib.get_close_matches(typed, known, 1, 0.7):
        note(f"there is no {name} here; did you mean {near[0]}? Looking in the registry")
