"""Two sides' code, compared line by line."""
