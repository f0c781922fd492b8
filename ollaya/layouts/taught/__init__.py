"""Layouts of the models that `teach` makes."""
