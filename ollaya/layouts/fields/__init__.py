"""Has a model read the parts of a structured request that each question is about.

`deciding.py` is the way in. A question may name fields (`core/paths.py`), relate two of them
(`relations.py`, `pairs.py`), come as an object (`objects.py`), or be about a short text beside a
long list (`records.py`). `reading.py` says which of these it is.
"""
