"""Run decision models locally: typed questions in, calibrated probabilities out."""

__version__ = "0.1.0"
