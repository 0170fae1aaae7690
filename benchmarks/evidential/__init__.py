"""Evidential heads on real data, and their speed."""
