"""Finding erased text where no task id comes with it: in logs, messages and rejected rows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from prefdesk.store.erasure.rewriting import is_plain_file
from prefdesk.store.search import searchable
from prefdesk.system.files import flush

PLACEHOLDER = "[erased]"
_PHRASE_WORDS = 4
_SHORTEST_TEXT = 6  # characters; shorter texts occur by chance
_LONG_WORD, _LONG_CODE = 12, 8  # from these lengths a word, or one with a digit, is a quote
_MOST_PHRASES = 2_000_000  # in memory at once
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0dff])+")
_CODE_SIGN = re.compile(r"[\d@]")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_FIELD_NAME = re.compile(r"[a-z_]*|[a-z]*(_[a-z0-9]+)+")
# Fields that hold ids, the format's own words, or names that other tasks share.
_NOT_CONTENT = frozenset(
    {
        *("id", "a", "b", "on", "shown", "order", "trajectories", "replaces", "request", "task"),
        *("kind", "origin", "role", "type", "choice", "verdict", "purpose", "split", "at", "by"),
        *("model", "run", "run_id", "rubric", "version", "parent", "criterion", "subject"),
        *("form", "batch", "answered"),
    }
)
_NAMING_FIELDS = ("source", "tag")  # which are content only if no other task has the same
_FREE_FIELDS = ("meta", "reference", "arguments")  # inside which every field is the user's

IsShared = Callable[[str, str], bool]  # whether a task that stays has this value in this field


class Quotes:
    """Phrases of erased text: four words in a row, a whole short text, or a rare word or code."""

    def __init__(self) -> None:
        self._phrases: set[int] = set()

    @classmethod
    def in_batches(cls, contents: Iterable[str], is_shared: IsShared) -> Iterator["Quotes"]:
        """Of stored JSON texts. There are several batches only if there is very much text."""
        batch = cls()
        for content in contents:
            for text in _texts(json.loads(content), is_shared):
                batch._add(text)
            if len(batch._phrases) >= _MOST_PHRASES:
                yield batch
                batch = cls()
        if batch._phrases:
            yield batch

    def occur_in(self, text: str) -> bool:
        words = _words(text)
        return any(
            hash(words[start : start + size]) in self._phrases
            for size in range(1, _PHRASE_WORDS + 1)
            for start in range(len(words) - size + 1)
        )

    def redacted(self, value: Any) -> Any:
        """A JSON value with a placeholder for each string that quotes. Field names stay."""
        if isinstance(value, str):
            is_quote = not _FIELD_NAME.fullmatch(value) and self.occur_in(value)
            return PLACEHOLDER if is_quote else value
        if isinstance(value, list):
            return [self.redacted(part) for part in value]
        if isinstance(value, dict):
            return {self.redacted(key): self.redacted(part) for key, part in value.items()}
        return value

    def redact_log(self, path: Path) -> None:
        """Overwrites each line that quotes. In place, since a process may be adding to the file."""
        if not is_plain_file(path):
            return
        spans = []
        start = 0
        with path.open("rb") as stream:
            for line in stream:
                if self.occur_in(line.decode("utf-8", "replace")):
                    spans.append((start, len(line.rstrip(b"\r\n"))))
                start += len(line)
        if spans:
            with path.open("r+b") as stream:
                for start, length in spans:
                    stream.seek(start)
                    stream.write(PLACEHOLDER.encode().ljust(length)[:length])
                flush(stream)

    def _add(self, text: str) -> None:
        words = _words(text)
        starts = range(len(words) - _PHRASE_WORDS + 1)
        self._phrases.update(hash(words[start : start + _PHRASE_WORDS]) for start in starts)
        self._phrases.update(hash((word,)) for word in words if _is_rare(word))
        self._phrases.update(hash(_words(code)) for code in text.split() if _is_code(code))
        if (
            words
            and len(words) < _PHRASE_WORDS
            and len(text.encode(errors="replace")) >= _SHORTEST_TEXT
        ):
            self._phrases.add(hash(words))


def _words(text: str) -> tuple[str, ...]:
    """The same for a text as for its JSON or its `repr`."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return tuple(_WORD.findall(searchable(plain).casefold()))


def _is_rare(word: str) -> bool:
    return len(word) >= (_LONG_WORD if word.isalpha() else _LONG_CODE)


def _is_code(word: str) -> bool:
    """Such as an address, a key or a phone number, whose parts are too short to be rare."""
    return len(word) >= _LONG_CODE and bool(_CODE_SIGN.search(word))


def _texts(value: Any, is_shared: IsShared, *, is_free: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, int) and is_free and not isinstance(value, bool):
        yield str(value)
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part, is_shared, is_free=is_free)
    elif isinstance(value, dict):
        for key, part in value.items():
            if not is_free and key in _NAMING_FIELDS and is_shared(key, str(part)):
                continue
            if is_free or key not in _NOT_CONTENT:
                yield from _texts(part, is_shared, is_free=is_free or key in _FREE_FIELDS)
