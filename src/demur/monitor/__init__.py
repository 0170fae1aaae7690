"""A promise kept on a stream whose answers are never checked.

Settings and a policy give the `goals`, and those a `plan`. `step.py` decides rounds by it, and
`learning.py` takes their labels; both are pure. The `ledger` sums them for the `estimates`.
`monitor.py` does all that against a store, and `replay.py` over a labelled history.
"""
