"""Training data for other tools. Each format is one module with a `write` and a `finish`."""
