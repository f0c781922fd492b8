"""Tokenizers for ONNX models, and the bound on any tokenizer's work."""
