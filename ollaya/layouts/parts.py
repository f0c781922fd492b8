"""Runs one layout as a part of another, whose networks have other names."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from attrs import frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.long_states import decide_whole_state
from ollaya.layouts.passes import Steps, altered

T = TypeVar("T")
Inner = TypeVar("Inner", bound=Layout)


@frozen
class Part(Generic[Inner]):
    """A layout inside another."""

    layout: Inner
    # The whole model's name for each of the layout's own networks.
    networks: Mapping[str, str]

    @property
    def layouts(self) -> dict[str, Layout]:
        """Its share of the whole layout's `networks`."""
        return {self.networks[name]: each for name, each in self.layout.networks.items()}

    def run(self, work: Callable[[Tokenizers], Steps[T]], tokenizers: Tokenizers) -> Steps[T]:
        """Run one of the layout's generators, renaming its tokenizers and its passes."""
        own = {
            name: tokenizers[outer] for name, outer in self.networks.items() if outer in tokenizers
        }
        return altered(
            work(own), lambda asked: asked._replace(network=self.networks[asked.network])
        )

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        return self.run(lambda own: self.layout.decide(job, own), tokenizers)

    def decide_whole_state(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        """Decide, with a long state read as the job's `overflow` says."""
        return self.run(lambda own: decide_whole_state(self.layout, job, own), tokenizers)
