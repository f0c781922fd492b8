"""The daemon. It imports no engine: models run in child processes."""
