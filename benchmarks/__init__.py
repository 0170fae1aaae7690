"""Measurements that are too slow for the test suite. Run each with `python -m`."""
