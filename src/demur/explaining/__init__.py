"""Evidential heads as users call them."""
