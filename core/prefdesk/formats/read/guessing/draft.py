"""A mapping while it is being guessed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from prefdesk.formats.read.guessing.sample import ColumnSample
from prefdesk.formats.read.names import without_scale


@dataclass(frozen=True)
class Doubt:
    """A field that some columns may hold. It is left to the user, since a guess could be wrong."""

    field: str
    sentence: str


class MappingDraft:
    """The fields that have their columns so far, and the columns that are still free."""

    def __init__(self, sample: ColumnSample, only_meta: Collection[str] = ()) -> None:
        self.sample = sample
        prefixes = tuple(f"{path}." for path in only_meta)
        self.free = [name for name in sample.names if not f"{name}.".startswith(prefixes)]
        self.columns: dict[str, tuple[str, ...]] = {}
        self.is_sure = True
        self.doubts: list[Doubt] = []

    @property
    def free_at_top(self) -> list[str]:
        return [name for name in self.free if name in self.sample.top]

    def take(self, field: str, columns: Sequence[str]) -> list[str]:
        if columns:
            self.columns[field] = tuple(columns)
            self.free = [name for name in self.free if name not in columns]
        return list(columns)

    def named(self, pattern: str, under: str = "") -> list[str]:
        """Free columns whose names match: at the top, or nested directly `under` another."""
        return [
            name
            for name in self.free
            if (name in self.sample.top or (under and name.rpartition(".")[0] == under))
            and re.fullmatch(pattern, without_scale(name).rpartition(".")[2])
        ]
