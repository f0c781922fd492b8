"""The `ollaya` command. Each command is imported only when it is run."""
