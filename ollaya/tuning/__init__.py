"""Measuring a model on labelled rows, calibrating it, and teaching a new one."""
