"""Simulations of the audit's promises."""
