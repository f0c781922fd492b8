"""From labelled rows to a stored model. `teach.py` has the steps in order."""
