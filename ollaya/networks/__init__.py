"""ONNX graphs, written straight from a checkpoint's tensors.

`architecture` and `tensors` import nothing heavy, so the daemon may read them. The other modules
run only in the process that builds a graph.
"""

# Part of every cached graph's key: raise it with any change to what the builder writes.
BUILDER_VERSION = 2
