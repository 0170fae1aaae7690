"""A monitor over HTTP. Needs the `serve` extra."""
