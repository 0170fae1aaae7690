"""The audit as users call it: read, tally, judge, present."""
