"""Layouts of language models, which are read at the token that they would write next."""
