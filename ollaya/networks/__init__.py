"""ONNX graphs, written straight from a checkpoint's tensors.

A network is a family (`families/`), which turns tokens into states, and a head (`heads/`), which
reads an output from those states. The daemon reads their fields, so those files import numpy only
inside the methods that build. The builder itself runs only in the process that writes a graph.
"""

# Part of every cached graph's key: raise it with any change to what the builder writes for all
# families. For a change to one family, raise that family's `revision`.
BUILDER_VERSION = 3

# The one kind of carried state that grows with the tokens. Its output holds only the new ones.
KEYS = "keys"
