"""What annotators see before they label: the guidelines, worked examples, and practice."""
