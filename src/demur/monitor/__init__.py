"""Coverage on a stream whose answers are never checked: pure learners, their store and replay."""
