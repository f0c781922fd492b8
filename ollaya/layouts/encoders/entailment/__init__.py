"""Layouts that ask an NLI model whether the state bears out hypotheses."""
