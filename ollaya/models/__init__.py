"""What a model is: its layers parsed, its networks, and the targets of a router."""
