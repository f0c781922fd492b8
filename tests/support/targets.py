"""Marks a target that is missed. A floor beside it catches a regression."""

import pytest

from ollaya.util import machine


def missed(figure, *, only_with_vnni=False):
    """A strict `xfail`, so that the mark must go once the target is met."""
    applies = not only_with_vnni or not machine.sums_int8_pairs_narrowly()
    return pytest.mark.xfail(
        applies, reason=f"measured {figure}", strict=True, raises=AssertionError
    )
