"""The arithmetic of teaching, on feature matrices. `heads.py` is the way in."""
