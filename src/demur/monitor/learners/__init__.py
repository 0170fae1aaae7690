"""Pure learners: each turns the labels so far into the cutoffs of the next round."""
