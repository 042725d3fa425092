"""`evaluate-reward`: any reward or judge, tested on a file or on the project's test split.

`items.py` reads the labels, `subject.py` scores them, and `evaluating.py` makes the result.
"""
