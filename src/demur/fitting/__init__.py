"""Policies as users call them."""
