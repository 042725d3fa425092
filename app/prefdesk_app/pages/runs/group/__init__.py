"""A sweep, or all runs, side by side: a table of their results, and their curves."""
