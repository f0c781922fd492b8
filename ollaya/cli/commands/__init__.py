"""One module for each command, with its `EXAMPLE`, `add_flags` and `run`."""
