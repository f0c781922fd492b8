"""Layouts that join several networks."""
