"""The public functions, and the results that print and save themselves."""
