"""One module for each form that a table arrives in."""
