"""The inputs that every built graph shares: all rows' tokens in one matrix, without padding.

`Packing` is the graph's side, and `backends.onnx` fills the inputs in.
"""

from functools import cached_property

import numpy as np

from ollaya.networks.graph import Graph, Value

_MASKED = -1e9


class Packing:
    """A graph's packed inputs and the operations on them.

    Each is declared when it is first used.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # One for each token id, however often it occurs: every row repeats the state.
        self.embeddings = graph.input("embeddings", np.float32, "ids", "width")
        self._embedding_of_token = graph.input("embedding_of_token", np.int64, "tokens")
        # For each place of the padded [rows, length] grid, the token there; any token if none.
        self.slots = graph.input("slots", np.int64, "rows", "length")
        self.mask = graph.input("mask", np.float32, "rows", "length")
        self.length = self.slots.size(1)
        # By number of heads, so that the layers share them.
        self._split_indices: dict[tuple[int, int], list[Value]] = {}
        self._merge_indices: dict[int, Value] = {}

    @cached_property
    def positions(self) -> Value:
        """Each token's position in its row."""
        return self._graph.input("positions", np.int64, "tokens")

    @cached_property
    def row_of_token(self) -> Value:
        return self._graph.input("row_of_token", np.int64, "tokens")

    @cached_property
    def token_types(self) -> Value:
        """0 for a row's first text, and 1 for its second."""
        return self._graph.input("token_types", np.int64, "tokens")

    @cached_property
    def markers(self) -> Value:
        """The tokens at which each row's options are scored."""
        return self._graph.input("markers", np.int64, "rows", "options")

    @cached_property
    def marker_mask(self) -> Value:
        return self._graph.input("marker_mask", np.float32, "rows", "options")

    @cached_property
    def kinds(self) -> Value:
        """Each row's question type."""
        return self._graph.input("kinds", np.int64, "rows")

    @cached_property
    def first(self) -> Value:
        """[rows, 1]: each row's first token."""
        return self.slots.slice(1, 0, 1)

    @cached_property
    def last(self) -> Value:
        """[rows]: each row's last token."""
        return self._graph.input("last", np.int64, "rows")

    @cached_property
    def key_bias(self) -> Value:
        """[rows, 1, length]: added to attention scores, it hides the padding."""
        return ((self.mask - 1.0) * -_MASKED).unsqueeze(1)

    @cached_property
    def distances(self) -> Value:
        """[length, length]: the key's position minus the query's."""
        in_grid = self._graph.op("Range", 0, self.length.op("Squeeze"), 1)
        return in_grid.unsqueeze(0) - in_grid.unsqueeze(1)

    def rotary_angles(
        self, head_width: int, theta: float, max_length: int, start: Value | None = None
    ) -> list[Value]:
        """Return each token's cosines and sines.

        The packed tokens then rotate as one long sequence.
        """
        exponents = np.arange(0, head_width, 2, dtype=np.float32) / head_width
        frequencies = 1 / np.float32(theta) ** exponents
        angles = np.arange(max_length, dtype=np.float32)[:, None] * frequencies
        positions = self.positions + start if start else self.positions
        return [self._graph.value(wave(angles)).take(positions) for wave in (np.cos, np.sin)]

    def per_token(self, per_id: Value) -> Value:
        """Turn [ids, width] into [tokens, width]. Before the first attention, only ids matter."""
        return per_id.take(self._embedding_of_token)

    def to_grid(self, tokens: Value) -> Value:
        """Turn [tokens, width] into [rows, length, width], padded on the right."""
        return tokens.take(self.slots)

    def from_grid(self, padded: Value, width: int) -> Value:
        return padded.reshape(-1, width).take(self.row_of_token * self.length + self.positions)

    def split_heads(self, tokens: Value, heads: int, width: int) -> Value:
        """Turn [tokens, width] into [heads, rows, length, width / heads], padded by one gather."""
        return self.split_parts(tokens, heads, width, 1)[0]

    def split_parts(self, tokens: Value, heads: int, width: int, parts: int) -> list[Value]:
        """Return `split_heads` of each part of [tokens, parts × width], without cutting it up."""
        if (heads, parts) not in self._split_indices:
            starts = self.slots * (parts * heads)
            offsets = np.arange(parts * heads).reshape(parts, heads, 1, 1)
            self._split_indices[heads, parts] = [starts + each for each in offsets]
        by_head = tokens.reshape(-1, width // heads)
        return [by_head.take(indices) for indices in self._split_indices[heads, parts]]

    def merge_heads(self, padded: Value, heads: int, width: int) -> Value:
        """Undo `split_heads`, which drops the padding again."""
        if heads not in self._merge_indices:
            in_grid = (self.row_of_token * self.length + self.positions).unsqueeze(1)
            offsets = self.slots.op("Size") * np.arange(heads)
            self._merge_indices[heads] = in_grid + offsets
        indices = self._merge_indices[heads]
        return padded.reshape(-1, width // heads).take(indices).reshape(-1, width)

    def mean(self, tokens: Value) -> Value:
        """Return [rows, width]: the mean over each row's tokens."""
        shares = (self.mask / self.mask.sum(1)).unsqueeze(1)
        return (shares @ tokens.take(self.slots)).op("Squeeze", [1])

    def attend(self, scores: Value, values: Value, bias: Value | None = None) -> Value:
        """Return the values weighted by the scores.

        A `bias` must include `key_bias`, the default.
        """
        return (scores + (bias or self.key_bias)).op("Softmax") @ values

    def hiding(self, pairs: Value) -> Value:
        """Return a bias that also hides the keys where [length, length] `pairs` is true."""
        return self.key_bias + pairs.cast("float32") * _MASKED

    @staticmethod
    def queries_to_heads(queries: Value, rows: Value, heads: int, width: int) -> Value:
        """Turn the queries that are read, [rows × n, width], into [heads, rows, n, head width]."""
        return queries.reshape(rows, -1, heads, width // heads).transpose(2, 0, 1, 3)

    @staticmethod
    def heads_to_queries(padded: Value, width: int) -> Value:
        return padded.transpose(1, 2, 0, 3).reshape(-1, width)
