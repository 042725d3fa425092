"""Sweeps: a run for each combination of some keys' values, and their results side by side."""
