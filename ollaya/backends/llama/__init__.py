"""GGUF models, on the low-level bindings of llama-cpp-python."""
