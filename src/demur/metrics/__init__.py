"""Figures and verdicts, as pure functions of a tally."""
