"""ONNX graphs, written straight from a checkpoint's tensors.

A network is a family (`families/`), which turns tokens into states, and a head (`heads/`), which
reads an output from those states. The daemon reads their fields, so those files import numpy only
inside the methods that build. The builder itself runs only in the process that writes a graph.

A plain export runs a padded batch through every layer. These graphs are faster and smaller because:

- All rows' tokens form one matrix, so linear layers see no padding. Only attention gathers them
  into rows, and that one gather also splits the heads.
- Last layers compute only the positions that are read.
- What depends only on the weights is computed once, and what depends only on a token's id, such as
  the first layer's queries, keys and values, once for each id.
- The token table stays in the checkpoint and is read by offset. Mapping it would add whole runs of
  pages to the process.
- Weights that came in 16 bits stay so in a mapped file, and are widened just before each use.
- Rows run in chunks, which bounds memory and keeps activations in the cache.

The runtime's own fusions are off: its fused skip-norm is several times slower than the two
operators, and its fused biases are no faster. Prepacked weights are not saved, which would double
the cache and tie it to one CPU for a tenth of a second at each load.

A change to an int8 graph should keep its output to the bit: rounding decides a few answers, and
taught models were fitted on it. For the same reason a taught model's heads take one dot product for
each pair, and not a matrix product, whose rounding depends on the batch.
"""

# Part of every cached graph's key: raise it with any change to what the builder writes for all
# families. For a change to one family, raise that family's `revision`.
BUILDER_VERSION = 3

# The one kind of carried state that grows with the tokens. Its output holds only the new ones.
KEYS = "keys"
