"""Layouts of networks that read a whole row at once, such as BERT."""
