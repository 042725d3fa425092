"""A reasoning model's thought, told apart from its answer in the text of a reply."""

import re
from typing import NamedTuple

OPEN, CLOSE = "<think>", "</think>"  # as Prefdesk stores a thought, whatever the model wrote

# What opens and what closes a thought, as patterns, in the texts that models and servers give.
_MARKS = (
    (OPEN, CLOSE),
    ("<thinking>", "</thinking>"),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"<\|channel>thought", r"<channel\|>"),
    (
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"<\|channel\|>final<\|message\|>",
    ),
)
# A text that has none of these has no thought. Looking for them is far quicker than the patterns.
_PIECES = ("think>", "<thinking>", "[THINK]", "<|channel", "assistantfinal")
_HARMONY_END = "<|end|><|start|>assistant"
_THOUGHTS = [
    re.compile(rf"(?:\A\s*|^[ \t]*){start}(?P<thought>.*?)(?:(?P<end>{end})|\Z)", re.S | re.M)
    for start, end in _MARKS
]
# The template wrote the opening tag, or decoding dropped gpt-oss's special tokens.
_UNOPENED = (
    re.compile(rf"\A(?P<thought>(?:(?!{OPEN}).)*?)(?<!`)(?P<end>{CLOSE})", re.S),
    re.compile(r"\Aanalysis(?P<thought>.*?)(?P<end>assistantfinal)", re.S),
)


class ParsedReply(NamedTuple):
    """A reply's text, split into the thought and the answer."""

    thought: str | None  # None if it did not think
    answer: str
    unfinished: bool  # it ends inside a thought


def split_thinking(text: str) -> ParsedReply:
    """A thought opens at the start of a line. A tag inside a sentence or a code block is text."""
    thoughts = []
    answer = ""
    unfinished = False
    found = _opening_thought(text)
    while found:
        thoughts.append(found["thought"].removesuffix(_HARMONY_END).strip())
        answer = answer + text[: found.start()]
        text = text[found.end() :].lstrip()
        unfinished = not found["end"]
        found = _first_thought(text)
    return ParsedReply("\n\n".join(thoughts) if thoughts else None, answer + text, unfinished)


def leading_thought(text: str) -> tuple[tuple[int, int], int | None] | None:
    """Where a text's opening thought lies, and where its answer starts, if it has one."""
    found = _opening_thought(text)
    if not found or text[: found.start()].strip():
        return None
    thought = found["thought"].removesuffix(_HARMONY_END)
    start = found.start("thought") + len(thought) - len(thought.lstrip())
    answer = len(text) - len(text[found.end() :].lstrip())
    return (start, start + len(thought.strip())), answer if found["end"] else None


def _opening_thought(text: str) -> re.Match[str] | None:
    if not any(piece in text for piece in _PIECES):
        return None
    unopened = (match for pattern in _UNOPENED if (match := pattern.match(text)))
    return next(unopened, None) or _first_thought(text)


def _first_thought(text: str) -> re.Match[str] | None:
    found = (match for pattern in _THOUGHTS if (match := pattern.search(text)))
    outside_code = (match for match in found if text.count("```", 0, match.start()) % 2 == 0)
    return min(outside_code, key=re.Match.start, default=None)
