"""Types and arithmetic that every other layer stands on. No input or output."""
