"""Child processes: the messages on their pipes, the child's end and the parent's."""
