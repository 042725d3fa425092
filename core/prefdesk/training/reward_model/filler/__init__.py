"""A text reward's defence against filler: words that make a reply longer and no better.

`detector.py` finds such words, and `penalty.py` makes them earn nothing and cost a little. The
detector is a small network (`tagger.py`) on a frozen sentence encoder (`features.py`). It learns
from the project's own replies, into which `examples.py` puts filler. `words.py` splits a text, and
takes words out of it. `favoured.py` spares what the labels pay for. A run calls `fitting.py`.
"""
