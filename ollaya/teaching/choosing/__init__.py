"""Chooses a model's readers: the cheapest set that is within noise of the best."""
