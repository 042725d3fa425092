"""Whether a layout reads a field, found by changing the field and reading the row again."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from enum import Enum, auto
from functools import cached_property
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.layouts.context import LayoutContext
from prefdesk.formats.read.unread.values import (
    GONE,
    Location,
    is_empty,
    opened,
    replaced,
    texts_in,
    without_meta,
)

ReadRow = Callable[[Any, LayoutContext], list[Json]]

_MARK = "\u2063probe"
_FAR = 1_000_003
# A changed row may be one that no file has, and a layout may fail on it in any of these ways.
_FAILURES = (
    BadInput, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError,
)  # fmt: skip


class FieldUse(Enum):
    """What a layout does with a field."""

    READ = auto()
    COPIED = auto()  # it is read, and stands word for word in a prompt or a reply
    IN_PART = auto()  # a list or an object, of which something is read
    LEFT_OUT = auto()  # it is dropped, and counted in the report
    UNREAD = auto()


@dataclass
class _ProbeContext(LayoutContext):
    """Notes the votes that it is asked about, which `--unlabeled` leaves out of the lines."""

    def __post_init__(self) -> None:
        self.asked: list[Any] = []

    def choice(self, column: str, value: Any, *more: Any, **named: Any) -> str | None:
        self.asked.append(value)
        if self.unlabeled and not is_empty(value):  # so that its judge and note count as read
            return "a"
        return super().choice(column, value, *more, **named)

    def verdict(self, column: str, value: Any, *more: Any, **named: Any) -> str | None:
        self.asked.append(value)
        if self.unlabeled and not is_empty(value):
            return "good"
        return super().verdict(column, value, *more, **named)

    def number(self, column: str, value: Any, *more: Any, **named: Any) -> float | None:
        self.asked.append(value)
        return super().number(column, value, *more, **named)


@dataclass(frozen=True)
class _Reread:
    lines: list[Json]  # without their metadata
    asked: list[Any]
    left_out: Counter[str]


class RowProbe:
    """Tests which fields of one row a layout reads."""

    def __init__(self, row: Any, read: ReadRow, context: LayoutContext) -> None:
        self._row = row
        self._read = read
        self._context = context
        self.readings = 0

    def use_of(self, location: Location, value: Any) -> FieldUse:
        inner = opened(value)
        if self._usual is None:  # nothing can be learned, so whatever the lines lack is kept
            return FieldUse.IN_PART if isinstance(inner, dict | list) else FieldUse.UNREAD
        if isinstance(inner, dict | list) and (inner is value or value not in self._texts):
            return self._use_of_holder(location, inner)
        changes = (self._with(location, other) for other in _others(value))
        if all(changed == self._usual for changed in changes):
            return FieldUse.UNREAD
        is_copied = isinstance(value, str) and " " in value and value in self._texts
        return FieldUse.COPIED if is_copied else FieldUse.READ

    def _use_of_holder(self, location: Location, value: Json | list[Any]) -> FieldUse:
        usual = self._usual
        changed = self._with(location, GONE)
        if changed == usual:
            # A message may be read, though the row has a copy of it to fall back on.
            is_copy = isinstance(location[-1], int) and not self._texts.isdisjoint(_prose_in(value))
            return FieldUse.IN_PART if is_copy else FieldUse.UNREAD
        if usual and changed and changed.lines == usual.lines and usual.left_out > changed.left_out:
            return FieldUse.LEFT_OUT
        is_field = isinstance(location[-1], str)
        if is_field and isinstance(value, dict) and self._is_taken_whole(location, value):
            return FieldUse.READ
        return FieldUse.IN_PART

    def _is_taken_whole(self, location: Location, value: Json) -> bool:
        """As a tool call's arguments are, whatever their keys."""
        wider = value | {_MARK: {_MARK: _MARK}}
        changed = self._with(location, wider)
        return changed is not None and _holds(changed.lines, wider)

    @cached_property
    def _usual(self) -> _Reread | None:
        return self._reread(self._row)

    @cached_property
    def _texts(self) -> set[str]:
        return texts_in(self._usual.lines) if self._usual else set()

    def _with(self, location: Location, value: Any) -> _Reread | None:
        return self._reread(replaced(self._row, location, value))

    def _reread(self, row: Any) -> _Reread | None:
        """None if it is refused."""
        self.readings += 1
        given = {each.name: getattr(self._context, each.name) for each in fields(LayoutContext)}
        given |= {"findings": Findings(), "cache": dict(self._context.cache), "probing": True}
        context = _ProbeContext(**given)
        try:
            lines = self._read(row, context)
        except _FAILURES:
            return None
        return _Reread(without_meta(lines), context.asked, context.findings.left_out)


def _others(value: Any) -> Iterator[Any]:
    """Values to try in its place. A score may have to pass its rivals before anything changes."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + _FAR, value - _FAR, 0 if value else 1)
    elif isinstance(value, bytes):
        yield value + b"\0"
    else:
        yield f"{value}{_MARK}"
        if str(value).lstrip("-").replace(".", "", 1).isdecimal():
            yield from (str(_FAR), "0")


def _prose_in(value: Json | list[Any]) -> list[str]:
    items = value.values() if isinstance(value, dict) else value
    return [item for item in items if isinstance(item, str) and " " in item]


def _holds(value: Any, wanted: Json) -> bool:
    if isinstance(value, dict):
        return value == wanted or any(_holds(item, wanted) for item in value.values())
    return isinstance(value, list) and any(_holds(item, wanted) for item in value)
