"""Users' files and rows in memory, as typed rows with their questions and labels."""
