"""Models on ONNX Runtime: graphs that Ollaya builds, and graphs that a model brings."""
