"""Labelling a file: choosing the rows that teach most, and keeping the labels."""
