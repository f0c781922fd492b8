"""Rewords English questions as claims that an entailment model can judge."""
