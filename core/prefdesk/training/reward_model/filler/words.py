"""A reply as passages, sentences and words, and the same reply with some of its words taken out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Self

from prefdesk.domain.content import Json, printable
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.thinking import CLOSE, OPEN

Span = tuple[int, int]

_DENSE = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{_DENSE}]+(?:['’][^\W_{_DENSE}]+)*|\S")
_OPENERS = (
    "A|After|All|An|And|Any|As|At|But|Do|Each|Every|Few|For|He|Here|How|If|In|It|It's|Its|Let|Many"
    "|Most|My|No|Of|On|One|Our|Please|She|So|Some|Such|Thank|Thanks|That|That's|The|There|These"
    "|They|This|To|We|What|When|While|With|You|You're|Your"
)
_SENTENCE_END = re.compile(
    r"[.!?…][\"')\]’”]*(?=\s)|[。！？\n]"
    r"|(?<=[a-z]{2})[.!?](?=[A-Z][a-z '])"  # with no space after it
    rf"|(?<=[^\s:,\"'(“=])(?= +(?:{_OPENERS}) [a-z])"  # with no full stop
)
_NOT_AN_END = re.compile(r"(?:^\s*\d{1,3}\.\s*|\b(?:[A-Z]|Mrs?|Ms|Dr|St|Jr|vs|e\.g|i\.e)\.)\Z")
_LIST_NUMBER = re.compile(r"(?:\A|\n *)\d{1,3}\.\Z")  # which stays on the line of its item
_MIN_REPEATED = 5  # words
_MAX_WORDS = 64  # of a sentence
_IDLE_ADVERBS = (
    "absolutely|actually|admittedly|arguably|basically|certainly|clearly|definitely|essentially"
    "|evidently|extremely|frankly|fundamentally|genuinely|honestly|importantly|incredibly|indeed"
    "|interestingly|just|literally|naturally|notably|obviously|quite|really|remarkably|seriously"
    "|simply|surely|totally|truly|ultimately|undeniably|undoubtedly|utterly|very"
)
_DECORATION = re.compile(
    r"(?P<code>```(?s:.*?)(?:```|\Z))"
    r"|^[ \t]*(?P<rule>[-*_=~#+·•–—─━═])(?:[ \t]*(?P=rule)){2,}[ \t]*$"  # a horizontal rule
    r"|(?<!\w)\*\*(?P<bold>[^\s*](?:.*?\S)??)\*\*(?!\w)"
    r"|^[ \t]*#{2,6} [^\W\d]+(?: [^\W\d]+){0,2} *(?=\n\s*\S)"  # a short title goes whole
    r"|^[ \t]*(?:#{2,6} (?!\d)|[-*•] )"  # "#### 18" is how GSM8K gives an answer
    rf"|(?<=\S),? (?:{_IDLE_ADVERBS})(?![\w-]),?|(?<=[.!?])[!?]+",
    re.M,
)
_THOUGHT_TAGS = re.compile(f"{OPEN}|{CLOSE}")


@dataclass(frozen=True)
class Sentence:
    """A sentence, a line, or a stretch of a very long one. A punctuation mark counts as a word."""

    words: tuple[str, ...]
    spans: tuple[Span, ...]  # of each word in the text

    def only(self, kept: Sequence[bool]) -> Self:
        return type(self)(tuple(compress(self.words, kept)), tuple(compress(self.spans, kept)))


@dataclass(frozen=True)
class Passage:
    """A thought or an answer of the assistant's, and all that was said before its step."""

    step: int
    part: int
    start: int  # in the part's text
    text: str
    context: str


def sentences_of(text: str) -> list[Sentence]:
    """Markdown's marks and short titles, idle adverbs and doubled marks are not in them."""
    text = _DECORATION.sub(_blanked, printable(text))
    sentences = []
    start = 0
    for end in (*(found.end() for found in _SENTENCE_END.finditer(text)), len(text)):
        if end < len(text) and _NOT_AN_END.search(text[start:end]):
            continue
        found = list(_WORD.finditer(text, start, end))
        for first in range(0, len(found), _MAX_WORDS):
            some = found[first : first + _MAX_WORDS]
            sentences.append(Sentence(tuple(w[0] for w in some), tuple(w.span() for w in some)))
        start = end
    return sentences


def _blanked(found: re.Match[str]) -> str:
    """With spaces in the place of the marks, so that offsets hold."""
    return found["code"] or (found["bold"] or "").center(len(found[0]))


def bold_marks(text: str) -> int:
    return 2 * sum(bool(found["bold"]) for found in _DECORATION.finditer(text))


def only_words(text: str, kept: Iterable[Span]) -> str:
    """Those words of a text, with single spaces or their own line breaks and indentation."""
    pieces: list[str] = []
    at = 0
    for start, end in kept:
        word = text[start:end]
        gap = _gap(text[at:start], word) if pieces else ""
        if gap and _LIST_NUMBER.search("".join(pieces[-4:])):
            gap = " "
        pieces += [gap, word]
        at = end
    return "".join(pieces)


def _gap(between: str, word: str) -> str:
    if "\n" in between:
        indent = between.rpartition("\n")[2]
        has_blank_line = any(not line.strip() for line in between.split("\n")[1:-1])
        return "\n" * (1 + has_blank_line) + (indent if indent.isspace() else "")
    has_space = any(map(str.isspace, between))
    return " " if has_space and (between.isspace() or word not in ".,;:!?") else ""


def repeats_of_start(words: Sequence[str]) -> slice:
    """The longest stretch, if any, that says all the words before it again, once or more."""
    shared = [0] * len(words)  # of each place, how many words from it are those at the start
    left = right = 0
    best = slice(0, 0)
    for place in range(1, len(words)):  # the Z algorithm
        size = min(shared[place - left], right - place) if place < right else 0
        while place + size < len(words) and words[size] == words[place + size]:
            size += 1
        shared[place] = size
        if place + size > right:
            left, right = place, place + size
        if size and size >= place - (not words[place - 1].isalnum()) and place + size > best.stop:
            # A few words may be doubled by right, as in "1 1 2 3" and "Bora Bora is an island".
            is_all = place + size == len(words) and any(map(str.isalpha, words[:place]))
            if is_all or place >= _MIN_REPEATED:
                best = slice(min(size, place), place + size)  # with a mark that lies between
    return best


def passages_of(task: Task, side: Trajectory) -> Iterator[Passage]:
    """Tool calls, tools' results and other speakers' turns are none."""
    for number in side.own_steps:
        context = "\n".join(step.text for step in (*task.steps, *side.steps[:number]))
        for place, part in enumerate(side.steps[number].parts):
            if part.kind not in ("text", "thinking"):
                continue
            start = 0
            tags = [tag.span() for tag in _THOUGHT_TAGS.finditer(part.text)]
            for end, following in (*tags, (len(part.text), 0)):
                if end > start:
                    yield Passage(number, place, start, part.text[start:end], context)
                start = following


def rewritten(side: Trajectory, changes: Sequence[tuple[Passage, str]]) -> Trajectory:
    """With a new text in the place of each passage. They come in the order of `passages_of`."""
    body = side.body
    for (step, place), group in groupby(changes, lambda change: (change[0].step, change[0].part)):
        part = side.steps[step].parts[place]
        text = part.text
        for passage, new in reversed(list(group)):
            end = passage.start + len(passage.text)
            # A template's own line breaks around a thought's tags stay.
            lead = _breaks(passage.text) if passage.start else ""
            tail = _breaks(passage.text[::-1]) if end < len(part.text) and new else ""
            text = text[: passage.start] + lead + new + tail + text[end:]
        if "text" in body:
            body = body | {"text": text}
        else:
            messages = list(body["messages"])
            messages[step] = _with_text(messages[step], part.kind, place, text)
            body = body | {"messages": messages}
    return replace(side, body=body)


def _breaks(text: str) -> str:
    return "\n" * min(len(text) - len(text.lstrip("\n")), 2)


def _with_text(message: Json, kind: str, place: int, text: str) -> Json:
    if kind == "thinking":
        return message | {"thinking" if message.get("thinking") else "reasoning_content": text}
    content = message["content"]
    if not isinstance(content, list):
        return message | {"content": text}
    part = {"type": "text", "text": text}
    return message | {"content": [*content[:place], part, *content[place + 1 :]]}
