"""Where a monitor keeps its rounds and its state."""
