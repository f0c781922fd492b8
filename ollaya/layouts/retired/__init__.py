"""Layouts that Ollaya no longer writes. Stores and registries hold models that name them."""
