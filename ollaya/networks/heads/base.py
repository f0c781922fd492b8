"""What every head offers to the builder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


class Head(ABC):
    """What is read from a family's states. Its fields are those of the arch layer's `head`."""

    @abstractmethod
    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        """Return the graph's outputs by name, each with one line for each row."""
