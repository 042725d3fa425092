"""Finding a query in the stored text of steps, so that what is folded is found too."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from prefdesk.domain.steps import Step
from prefdesk.domain.thinking import leading_thought
from prefdesk_app.viewers.diff import TextSpan

_MARKS = "*_`~"


def find_matches(steps: Sequence[Step], query: str, *, raw: bool) -> Iterator[TextSpan]:
    """Unless `raw`, a match may run across Markdown's hidden marks, and is never a thinking tag."""
    pattern = re.compile(re.escape(query) if raw else _across_marks(query), re.IGNORECASE)
    for number, step in enumerate(steps if query else ()):
        for place, part in enumerate(step.parts):
            spans = [(0, len(part.text))]
            if not raw and part.kind == "text" and (found := leading_thought(part.text)):
                thought, answer = found
                spans = [thought] if answer is None else [thought, (answer, len(part.text))]
            for span in spans:
                for match in pattern.finditer(part.text, *span):
                    yield TextSpan(number, place, *match.span())


def _across_marks(query: str) -> str:
    """A pattern by which "is 143" also finds "is **143**"."""
    if any(mark in query for mark in _MARKS):
        return re.escape(query)
    pieces = [re.escape(query[:1])]
    for before, after in pairwise(query):
        is_in_a_word = (before + after).isascii() and (before + after).isalnum()
        pieces += ["" if is_in_a_word else f"[{_MARKS}]{{0,3}}", re.escape(after)]
    return "".join(pieces)
