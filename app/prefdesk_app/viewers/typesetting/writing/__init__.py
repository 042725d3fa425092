"""The writers behind `typesetter.py`, one for each kind of block."""
