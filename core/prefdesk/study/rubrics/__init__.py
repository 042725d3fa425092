"""Rubrics that are submitted and reviewed. Only acceptance stores a `Rubric`."""
