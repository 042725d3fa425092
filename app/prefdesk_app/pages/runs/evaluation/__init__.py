"""Starting an evaluation, and reading its result."""
