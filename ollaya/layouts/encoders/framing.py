"""The special tokens around one text, or around a pair of them."""

from attrs import frozen

from ollaya.layouts.passes import Row


@frozen
class PairFrame:
    """The special tokens before, between and after a pair of texts."""

    before: list[int]
    between: list[int]
    after: list[int]
    # Whether the second text's tokens have a type of their own.
    has_types: bool = True

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)

    def row(self, first: list[int], second: list[int], truncated: bool) -> Row:
        opening = [*self.before, *first, *self.between]
        return Row(
            [*opening, *second, *self.after],
            truncated,
            second_text=len(opening) if self.has_types else None,
        )


@frozen
class SpecialTokens:
    """The tokens that open, close and pad a row."""

    cls: int
    sep: int
    pad: int

    @property
    def pair_frame(self) -> PairFrame:
        return PairFrame([self.cls], [self.sep], [self.sep])

    def row(self, text: list[int], truncated: bool) -> Row:
        return Row([self.cls, *text, self.sep], truncated)
