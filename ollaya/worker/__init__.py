"""The child process in which the server labels and teaches, so that it needs no numpy itself."""
