"""Fits the weights of the library's entailment models; see `python -m tests.fitting --help`."""
