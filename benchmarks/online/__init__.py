"""The monitor on simulated and real streams."""
