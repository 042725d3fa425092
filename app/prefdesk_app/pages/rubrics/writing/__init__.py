"""Writing, trying and reviewing rubrics, for annotators and leads."""
