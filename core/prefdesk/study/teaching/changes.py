"""The difference between two versions of the guidelines, word by word."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

_MOST_WORDS = 2_000  # in a passage that is compared word by word, which takes quadratic time


class ChangedText(NamedTuple):
    """A stretch of a passage, and what happened to it."""

    change: Literal["kept", "removed", "added"]
    text: str


class ChangedPassage(NamedTuple):
    """Neighbouring lines that changed, with the Markdown heading that they stand under."""

    heading: str
    stretches: list[ChangedText]


def changed_passages(before: str, after: str) -> list[ChangedPassage]:
    old, new = (_lines(text) for text in (before, after))
    matcher = SequenceMatcher(None, old, new, autojunk=False)
    return [
        ChangedPassage(_heading(new[:start]), _stretches(old[a:b], new[start:end]))
        for change, a, b, start, end in matcher.get_opcodes()
        if change != "equal"
    ]


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _heading(above: list[str]) -> str:
    headings = (line for line in reversed(above) if re.match("#{1,6} ", line))
    return next(headings, "").strip("# ")


def _stretches(old_lines: list[str], new_lines: list[str]) -> list[ChangedText]:
    old, new = (re.findall(r"\w+|\W", "\n".join(lines)) for lines in (old_lines, new_lines))
    matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
    is_reworded = max(len(old), len(new)) <= 2 * _MOST_WORDS and matcher.ratio() > 0.4
    if not is_reworded:  # a few words in common would only chop up both
        whole = [ChangedText("removed", "".join(old)), ChangedText("added", "".join(new))]
        if old and new:
            whole.insert(1, ChangedText("kept", "\n"))
        return [stretch for stretch in whole if stretch.text]
    found = []
    for change, a, b, start, end in matcher.get_opcodes():
        if change == "equal":
            found.append(ChangedText("kept", "".join(old[a:b])))
        else:
            found.append(ChangedText("removed", "".join(old[a:b])))
            found.append(ChangedText("added", "".join(new[start:end])))
    return [stretch for stretch in found if stretch.text]
