"""A reasoning model's thought, told apart from its answer in the text of a reply."""

import re
from typing import NamedTuple

OPEN, CLOSE = "<think>", "</think>"  # as Prefdesk stores a thought, whatever the model wrote

# The marks in the texts that models and servers give: a piece of the opening one, which is far
# quicker to look for than a pattern, and the patterns that open and close a thought.
_MARKS = (
    (OPEN, OPEN, CLOSE),
    ("<thinking>", "<thinking>", "</thinking>"),
    ("[THINK]", r"\[THINK\]", r"\[/THINK\]"),
    ("<|channel>", r"<\|channel>thought", r"<channel\|>"),
    (
        "<|channel|>",
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>",
        r"<\|channel\|>final<\|message\|>",
    ),
)
# A text that has none of these has no thought.
_PIECES = ("think>", "<thinking>", "[THINK]", "<|channel", "assistantfinal")
_HARMONY_END = "<|end|><|start|>assistant"
_THOUGHTS = {
    piece: re.compile(
        rf"(?:\A\s*|^[ \t]*){start}(?P<thought>.*?)(?:(?P<end>{end})|\Z)", re.S | re.M
    )
    for piece, start, end in _MARKS
}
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
    patterns = (pattern for piece, pattern in _THOUGHTS.items() if piece in text)
    found = (match for pattern in patterns if (match := pattern.search(text)))
    outside_code = (match for match in found if text.count("```", 0, match.start()) % 2 == 0)
    return min(outside_code, key=re.Match.start, default=None)
