"""Selecting in viewers: the units of text, and what the pointer and the keys do with them."""
