"""What is read from a network."""
