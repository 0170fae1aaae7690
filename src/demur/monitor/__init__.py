"""Coverage on a stream whose answers are never checked.

Start with `step.py`, the pure step, which uses a learner, the coins, the bounds and the alarm.
`monitor.py` takes that step against a store, and `replay.py` takes it over a labelled history.
"""
