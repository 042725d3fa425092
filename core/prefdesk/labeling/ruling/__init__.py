"""A lead's ruling on grades and marks: its draft, and what is stored for it."""
