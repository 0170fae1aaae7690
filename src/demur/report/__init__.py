"""Results, laid out for people: `sections` build `blocks`, which `terminal` and `html` render."""
