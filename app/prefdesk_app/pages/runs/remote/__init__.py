"""Runs of other machines, and what those see of this one's."""
