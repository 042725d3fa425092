"""JSON and JSON Lines, told apart by content, as a stream of values."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from prefdesk.errors import BadInput
from prefdesk.formats import limits
from prefdesk.formats.containers.row import BadPlace, Row
from prefdesk.formats.containers.text import TextFile, undecoded
from prefdesk.model.content import Json
from prefdesk.model.source_split import loosely_names_test, named_split

BLANK = " \t\r\n\ufeff\x1a"
_CHUNK = 1 << 16
_NOT_BLANK = re.compile(f"[^{BLANK}]")
_WRAPPERS = ("data", "rows", "records", "items", "examples", "samples", "pairs", "results", "train")
_OF_A_MESSAGE = {
    "role", "content", "name", "tool_calls", "tool_call_id", "function_call", "thinking",
    "reasoning_content", "refusal", "annotations", "audio", "id", "type", "model", "stop_reason",
    "stop_sequence", "usage",
}  # fmt: skip
_END_OF_ARRAY = object()

_Found = tuple[str, Any, str]  # the place, the value and its text


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


# pandas writes NaN for a missing value.
_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def parse_json(text: str) -> Any:
    """For JSON inside a cell or a field. None if it is not JSON, or passes a limit."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return None if limits.is_too_deep(value) else value


def json_rows(file: TextFile) -> Iterator[Row]:
    with file.open() as (stream, done):
        for place, value, text in _unwrapped(_conversations(_values(stream))):
            yield Row(place, value, text, done())


def _conversations(found: Iterator[_Found]) -> Iterator[_Found]:
    """Where the records are single messages, each array of them is one conversation."""
    start, messages, size = "", [], 0
    for place, value, text in chain(found, [("", _END_OF_ARRAY, "")]):
        if isinstance(value, dict) and "role" in value and value.keys() <= _OF_A_MESSAGE:
            start = start or place
            messages.append(value)
            if (size := size + len(text)) > limits.MAX_ROW_CHARACTERS:
                raise BadPlace(start, limits.too_long())
            continue
        if messages:
            yield start, {"messages": messages}, ""
            start, messages, size = "", [], 0
        if value is not _END_OF_ARRAY:
            yield place, value, text


def _unwrapped(found: Iterator[_Found]) -> Iterator[_Found]:
    first = list(islice(found, 2))
    if len(first) == 1 and (records := _held_by(first[0][1])):
        return ((f"record {number}", value, "") for number, value in enumerate(records, 1))
    return chain(first, found)


def _held_by(whole: Any) -> list[Any]:
    """The records of a file that is one object: under a key, by their ids, or column by column."""
    if (
        not isinstance(whole, dict)
        or not whole
        or ("prompt" in whole and _is_text(whole["prompt"]))
    ):
        return []
    if whole.keys() - {"index"} == {"columns", "data"}:  # pandas' "split" form
        with suppress(TypeError, ValueError):
            return [dict(zip(map(str, whole["columns"]), r, strict=True)) for r in whole["data"]]
    if by_split := _by_split(whole):
        return by_split
    if lists := [whole[key] for key in _WRAPPERS if isinstance(whole.get(key), list)]:
        records: list[Any] = lists[0]
        return records if len(lists) == 1 and all(isinstance(r, dict) for r in records) else []
    first = next(iter(whole.values()))
    if not all(isinstance(v, dict) and v and v.keys() == first.keys() for v in whole.values()):
        return []
    if all(key.isdecimal() for key in first):  # as pandas saves a table unless told otherwise
        return [{name: column[key] for name, column in whole.items()} for key in first]
    return [{"id": key} | record for key, record in whole.items()] if len(whole) > 2 else []


def _by_split(whole: Json) -> list[Json]:
    """The records of `{"train": [...], "test": [...]}`, each with the name of its list."""
    lists = {
        key: value
        for key, value in whole.items()
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value)
    }
    known = [key for key in lists if key in _WRAPPERS or named_split(key)]
    # Among other fields, a lone `test` list is more likely one record's test cases.
    has_rest = any(key in _WRAPPERS or named_split(key) == "train" for key in known)
    if not any(map(named_split, known)) or not (has_rest or len(known) == len(whole)):
        return []
    columns = lists[known[0]][0].keys()
    names = {
        key: "test" if key not in known and loosely_names_test(key) else key
        for key, records in lists.items()
        if key in known or records[0].keys() == columns
    }
    if list(names) == ["train"]:
        return lists["train"]
    return [record | {"source_split": name} for key, name in names.items() for record in lists[key]]


def _is_text(prompt: Any) -> bool:
    return isinstance(prompt, str | list)


def _values(stream: TextIO) -> Iterator[_Found]:
    number = 1
    while (first := stream.readline(_CHUNK)) and not first.strip(BLANK):
        number += first.count("\n")
    first = first.lstrip(BLANK)
    if not first.startswith("[") and not first.endswith("\n"):
        first += stream.readline(limits.MAX_ROW_CHARACTERS + 1)
    if first.startswith("[") or first.rstrip().endswith(("{", "[", ",")):
        return _Document(stream, first, number).values()
    return _lines(stream, first, number)


def _lines(stream: TextIO, first: str, start: int) -> Iterator[_Found]:
    # readline splits at line ends alone, where splitlines() would also split at U+2028.
    rest = iter(lambda: stream.readline(limits.MAX_ROW_CHARACTERS + 2), "")
    for number, line in enumerate(chain([first], rest), start):
        if len(line) > limits.MAX_ROW_CHARACTERS + 1:
            raise BadPlace(f"line {number}", limits.too_long())
        if not (text := line.strip(BLANK)):
            continue
        try:
            value = _checked(_DECODER.decode(text), text)
        except json.JSONDecodeError as error:
            value = BadInput(f"not valid JSON: {_syntax(error)} at column {error.colno}")
        except RecursionError:
            value = limits.too_deep()
        except ValueError:
            value = BadInput("holds a number with thousands of digits")
        yield f"line {number}", value, text


def _syntax(error: json.JSONDecodeError) -> str:
    return error.msg[0].lower() + error.msg[1:].removesuffix(" at")


def _checked(value: Any, text: str) -> Any:
    if text.count("[") + text.count("{") > limits.MAX_DEPTH and limits.is_too_deep(value):
        return limits.too_deep()
    return undecoded(text) or value


class _Document:
    """The items of a JSON array, or indented objects one after another, a few in memory at once."""

    def __init__(self, stream: TextIO, start: str, line: int) -> None:
        self._stream = stream
        self._text = start
        self._at = 0
        self._line = line

    def values(self) -> Iterator[_Found]:
        while start := self._peek():
            if start == "[":
                yield from self._items()
            elif start == "{":
                yield f"line {self._line}", *self._value()
            elif start == ",":
                self._move(self._at + 1)
            else:
                raise self._broken("more text follows the records")

    def _items(self) -> Iterator[_Found]:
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
        yield "", _END_OF_ARRAY, ""

    def _value(self) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 12
                if len(self._text) - self._at > limits.MAX_ROW_CHARACTERS:
                    raise BadPlace(f"line {self._line}", limits.too_long()) from None
                if not (cut_off and self._read_more()):
                    self._move(error.pos)
                    raise self._broken(_syntax(error)) from None
            except RecursionError:
                raise BadPlace(f"line {self._line}", limits.too_deep()) from None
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
        return BadPlace(f"line {self._line}", f"not valid JSON: {why}")
