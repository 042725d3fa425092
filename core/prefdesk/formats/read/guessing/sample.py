"""What the columns hold in the first rows of a file."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.formats.read.containers.table import decoded, is_chat, is_message
from prefdesk.formats.read.fields import is_number
from prefdesk.formats.read.layouts.answered import as_items
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.columns import column_names, find_columns, is_file
from prefdesk.formats.read.mapping.media import media_kind

_FIGURE = re.compile(r"\s*[-+\u2212]?[\d.,][\d.,\seE+%-]*")
_CLOCK = re.compile(r".{0,24}\b\d{1,2}:\d\d\b.{0,24}")
_LABEL = re.compile(r"([A-Za-z0-9][A-Za-z0-9_.:/+-]{0,78})?[A-Za-z0-9]")
_SHORTEST_PROSE = 12
_LONGEST_NAME = 100


class ColumnSample:
    """The values of each column, by its name, and what kind of thing they are."""

    def __init__(self, rows: Sequence[Json]) -> None:
        self.rows = rows
        self.names = sorted(column_names(rows), key=lambda name: name.count("."))
        self.top = {key for row in rows for key in row}
        self.cells = cache(self._cells)

    def _cells(self, name: str) -> list[Any]:
        """One for each row, empty ones too."""
        found = find_columns(name, self.rows)[:1]
        return [column.get(row) for column in found for row in self.rows]

    def values(self, name: str) -> list[Any]:
        return [value for value in self.cells(name) if value not in (None, "", [])]

    def items(self, name: str) -> list[Any]:
        """The values, with each list taken apart."""
        return [item for value in self.values(name) for item in as_items(value) if item is not None]

    def words(self, name: str) -> set[str]:
        spelt = {votes.spelt(value) for value in self.values(name)}
        return {word for word in spelt if not votes.is_absent(word)}

    def length(self, name: str) -> float:
        values = self.values(name)
        return sum(len(str(value)) for value in values) / max(len(values), 1)

    def is_text(self, name: str) -> bool:
        values = self.values(name)
        return bool(values) and all(isinstance(value, str) for value in values)

    def is_content(self, name: str) -> bool:
        """Whether it could be a prompt or a reply."""
        values = self.values(name)
        fitting = [isinstance(value, str) or is_chat(value) or is_file(value) for value in values]
        return sum(fitting) > len(fitting) / 2

    def is_prose(self, name: str) -> bool:
        """Whether it holds sentences, as opposed to names, times or files."""
        if not self.is_content(name) or self.medium(name):
            return False
        texts = [str(value) for value in self.values(name)]
        if all(_CLOCK.fullmatch(text) for text in texts):
            return False
        is_worded = any(" " in text or not text.isascii() for text in texts)
        return is_worded and self.length(name) > _SHORTEST_PROSE

    def is_listed(self, name: str) -> bool:
        """Whether it holds lists that are no conversations. A table spells those out."""
        values = self.values(name)
        if name.endswith("s") and values and self.is_text(name):
            return all(isinstance(decoded(value), list) for value in values)
        return any(isinstance(value, list) and not is_chat(value) for value in values)

    def holds_objects(self, name: str) -> bool:
        return any(isinstance(value, dict) for value in self.values(name))

    def is_constant(self, name: str) -> bool:
        values = self.values(name)
        return len(values) > 2 and all(value == values[0] for value in values)

    def is_name(self, name: str) -> bool:
        return all(len(str(item)) < _LONGEST_NAME for item in self.items(name))

    def holds_labels(self, name: str) -> bool:
        """Whether it holds short names without spaces, such as models have."""
        return self.is_text(name) and all(map(_LABEL.fullmatch, self.values(name)))

    def is_by_name(self, name: str) -> bool:
        """Whether it holds several texts, each under a name."""
        values = self.values(name)
        return bool(values) and all(
            isinstance(value, dict)
            and len(value) > 1
            and not is_message(value)
            and all(isinstance(each, str | None) for each in value.values())
            for value in values
        )

    def has_numbers_by_name(self, name: str) -> bool:
        values = self.values(name)
        return bool(values) and all(
            isinstance(value, dict) and any(map(is_number, value.values())) for value in values
        )

    def is_numeric(self, name: str) -> bool:
        items = self.items(name)
        figures = [is_number(item) or bool(_FIGURE.fullmatch(str(item))) for item in items]
        return sum(figures) + sum(map(votes.is_rating, items)) > len(items) / 2

    def medium(self, name: str) -> str | None:
        """The kind of file that it embeds or names, if it does."""
        kinds = [media_kind(item) for item in self.items(name)]
        named = [kind for kind in kinds if kind]
        return named[0] if len(named) > 0.8 * len(kinds) else None

    def is_embedded(self, name: str) -> bool:
        return any(is_file(item) or str(item).startswith("data:") for item in self.items(name))
