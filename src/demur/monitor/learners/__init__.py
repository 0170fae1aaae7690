"""Pure learners: each turns the labels so far into the threshold of the next set."""
