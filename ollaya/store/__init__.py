"""The content-addressed store, and everything that reads or changes it. All of it blocks."""
