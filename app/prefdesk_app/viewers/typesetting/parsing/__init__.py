"""The parsers behind `markup.py`, one for each kind of markup. None of them uses Qt."""
