"""A file as a stream of JSON values, however it was saved."""

import codecs
import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from prefdesk.errors import BadInput, PrefdeskError

MAX_ROW_CHARACTERS = 64_000_000
MAX_DEPTH = 64

_TOO_LONG = f"is longer than the limit of {MAX_ROW_CHARACTERS:,} characters a record"
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_CHUNK = 1 << 16
_BLANK = " \t\r\n\ufeff\x1a"
_NOT_BLANK = re.compile(f"[^{_BLANK}]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


# pandas writes NaN for a missing value.
_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


@dataclass(frozen=True, slots=True)
class Row:
    place: str  # such as "line 12"
    value: Any  # a BadInput where the text could not be read
    text: str = ""
    done: float = 0.0  # the share of the file read so far


def read_rows(path: Path) -> Iterator[Row]:
    """JSON Lines or JSON, told apart by content, not by name; gzipped or not."""
    with path.open("rb") as raw:
        size = path.stat().st_size
        try:
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            # Bytes that are not UTF-8 are let through here, to be reported with their line.
            with io.TextIOWrapper(data, _encoding(data.peek(4)), "surrogateescape") as stream:
                for place, value, text in _values(stream):
                    yield Row(place, value, text, raw.tell() / size if size else 0.0)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise PrefdeskError(f"{path}: the gzip data is damaged or cut short") from error
        except UnicodeError as error:
            raise PrefdeskError(f"{path}: the text is damaged or cut short: {error}") from None
        except BadInput as error:
            raise PrefdeskError(f"{path}{error}") from None


def _encoding(start: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    if start[:2] in (b"{\0", b"[\0"):
        return "utf-16-le"
    return "utf-16-be" if start[:2] in (b"\0{", b"\0[") else "utf-8"


def _values(stream: TextIO) -> Iterator[tuple[str, Any, str]]:
    number = 1
    while (first := stream.readline(_CHUNK)) and not first.strip(_BLANK):
        number += first.count("\n")
    first = first.lstrip(_BLANK)
    if first.startswith("[") or first.strip() == "{":
        return _Document(stream, first, number).values()
    if first and not first.startswith("{"):
        raise BadInput(
            f", line {number}: not JSON or JSON Lines, which start with {{ or [. "
            f"It starts with {first[:30].strip()!a}"
        )
    if not first.endswith("\n"):
        first += stream.readline(MAX_ROW_CHARACTERS + 1)
    return _lines(stream, first, number)


def _lines(stream: TextIO, first: str, start: int) -> Iterator[tuple[str, Any, str]]:
    # readline splits at line ends alone, where splitlines() would also split at U+2028.
    rest = iter(lambda: stream.readline(MAX_ROW_CHARACTERS + 2), "")
    for number, line in enumerate(chain([first], rest), start):
        if len(line) > MAX_ROW_CHARACTERS + 1:
            raise BadInput(f", line {number}: {_TOO_LONG}")
        if not (text := line.strip(_BLANK)):
            continue
        try:
            value = _checked(_DECODER.decode(text), text)
        except json.JSONDecodeError as error:
            value = BadInput(f"not valid JSON: {_syntax(error)} at column {error.colno}")
        except RecursionError:
            value = BadInput(_TOO_DEEP)
        except ValueError:
            value = BadInput("holds a number with thousands of digits")
        yield f"line {number}", value, text


def _syntax(error: json.JSONDecodeError) -> str:
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def _checked(value: Any, text: str) -> Any:
    if not text.isascii() and (bad := _UNDECODED.search(text)):
        byte = ord(bad.group()) - 0xDC00
        return BadInput(f"not UTF-8 (byte 0x{byte:X}); save the file as UTF-8")
    if text.count("[") + text.count("{") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH):
            children = (v.values() if isinstance(v, dict) else v for v in level)
            level = [v for v in chain.from_iterable(children) if isinstance(v, dict | list)]
        if level:
            return BadInput(_TOO_DEEP)
    return value


class _Document:
    """The items of a JSON array, or indented objects one after another, a few in memory at once."""

    def __init__(self, stream: TextIO, start: str, line: int) -> None:
        self._stream = stream
        self._text = start
        self._at = 0
        self._line = line

    def values(self) -> Iterator[tuple[str, Any, str]]:
        if self._peek() == "{":
            while self._peek():
                yield f"line {self._line}", *self._value()
            return
        self._move(self._at + 1)
        number = 0
        while self._peek() != "]":
            number += 1
            yield f"line {self._line}, record {number}", *self._value()
            if self._peek() == ",":
                self._move(self._at + 1)
            elif self._peek() != "]":
                raise self._broken(
                    "expecting ',' or ']'" if self._peek() else "the file ends early"
                )
        self._move(self._at + 1)
        if self._peek():
            raise self._broken("more text follows the array")

    def _value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 12
                if len(self._text) - self._at > MAX_ROW_CHARACTERS:
                    raise BadInput(f", line {self._line}: {_TOO_LONG}") from None
                if not (cut_off and self._read_more()):
                    self._move(error.pos)
                    raise self._broken(_syntax(error)) from None
            except RecursionError:
                raise BadInput(f", line {self._line}: {_TOO_DEEP}") from None
            except ValueError:
                raise self._broken("a number has thousands of digits") from None
            else:
                text = self._text[self._at : end]
                self._move(end)
                return _checked(value, text), text.replace("\n", " ")

    def _peek(self) -> str:
        while not (found := _NOT_BLANK.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found.group()

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        more = self._stream.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _broken(self, why: str) -> BadInput:
        return BadInput(f", line {self._line}: not valid JSON: {why}")
