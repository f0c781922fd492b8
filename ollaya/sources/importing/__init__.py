"""Recognises a checkpoint or a GGUF file, and describes it as a model. See `checkpoints.py`."""
