"""The Python API, which `ollaya` itself exports."""
