"""Fitted, frozen maps from a model's scores to better probabilities. No input or output."""
