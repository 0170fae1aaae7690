"""Files, frames and arrays in; validated predictions and saved files out."""
