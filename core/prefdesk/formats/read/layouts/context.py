"""What a layout is, and what it may ask of the import that it serves."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadInput
from prefdesk.formats.read.containers.row import BadCell
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.mapping import votes
from prefdesk.formats.read.mapping.column_map import JUDGEMENTS, ColumnMap
from prefdesk.formats.read.mapping.vote_advice import VoteWords
from prefdesk.formats.read.sources.source import Source
from prefdesk.store.sqlite.scratch import Scratch

_NO_VOTES = (votes.MISSING, votes.TEXT)
MOST_WORDS = 50  # of a column of votes, that are remembered
# Under these names the survey has the words of all columns of votes, and of all of thumbs.
_ALL_VOTES = "\0votes"
_ALL_THUMBS = "\0thumbs"

# Beside the exchange format's own fields, a layout's line may have these.
# They are no JSON keys, so no file can give them.
SCORES: Any = object()  # each `on` a trajectory, whose `value` ranks it among other rows'
OWN_CRITERIA: Any = object()  # for a rubric of this task alone


class Unclear(BadInput):
    """A row is ambiguous.

    Only the user can say how to read it, so skipping the row would be no answer.
    """


class UnclearCell(BadCell):
    """A vote that means nothing, among others that do."""


@dataclass(frozen=True)
class Layout:
    """One way in which a tool or a data set arranges a row: how to recognise and read it."""

    title: str
    matches: Callable[[Json], bool]
    read: Callable[[Json, "LayoutContext"], Iterable[Json]]
    reads_the_map: bool = False  # `a`, `b` and `reply` name fields inside its records
    reads_too: tuple[str, ...] = ()  # the fields of judgements in a mapping that it reads itself

    def takes(self, given: ColumnMap) -> bool:
        """Whether it reads a file under this mapping, which otherwise takes its place."""
        return self.reads_the_map and given.columns.keys() & JUDGEMENTS <= set(self.reads_too)


@dataclass
class FileSurvey:
    """What the whole file holds, from a pass of its own that is made only if a layout asks."""

    make: Callable[[], None]
    files: ExitStack
    is_made: bool = False
    words: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    bounds: dict[str, tuple[int, int]] = field(default_factory=dict)
    _kept: Scratch | None = None

    @property
    def kept(self) -> Scratch:
        self._kept = self._kept or self.files.enter_context(closing(Scratch()))
        return self._kept


@dataclass
class LayoutContext:
    """What a layout gets beside each row: the source, the user's mapping and the notes."""

    source: Source
    given: ColumnMap
    findings: Findings
    survey: FileSurvey
    has_rubric: Callable[[str, str], bool]  # by name and version
    unlabeled: bool = False
    surveying: bool = False
    probing: bool = False  # the row is a changed copy, read only to see which fields count
    cache: dict[object, Any] = field(default_factory=dict)

    def surveyed(self) -> FileSurvey:
        if not self.survey.is_made:
            self.survey.is_made = True
            self.survey.make()
        return self.survey

    def words_of(self, column: str, *words: str) -> Sequence[str]:
        """All that the file has in a column, of which these are some."""
        known = self.surveyed().words[column]
        if self.surveying:
            known.update(dict.fromkeys(words[: MOST_WORDS - len(known)]))
        return list(known)

    def scale_of(self, column: str, value: float | None = None) -> list[int]:
        """The whole numbers between which the file has a column."""
        bounds = self.surveyed().bounds
        if self.surveying and value is not None:
            ends = (*bounds.get(column, ()), math.floor(value), math.ceil(value))
            bounds[column] = min(ends), max(ends)
        low, high = bounds.get(column, (0, 1))
        return [low, high] if low < high else [min(low, 0), max(high, 1)]

    def choice(self, column: str, value: Any, replies: Sequence[str] = ()) -> str | None:
        """A letter or one of `votes.CHOICES`. None for no vote."""
        return self._meaning(column, value, replies)

    def verdict(self, column: str, value: Any) -> str | None:
        if isinstance(value, bool) and not self.given.values and not self.surveying:
            return "good" if value else "bad"
        return self._meaning(column, value, None)

    def number(self, column: str, value: Any) -> float | None:
        if self.given.values and self.given.values.get(votes.spelt(value)) == votes.NONE:
            self._leave_out(column, value)
            return None
        top = votes.top_of_scale(value)
        if top and len(tops := self.words_of(f"(scales of {column})", top)) > 1:
            raise BadCell(column, f"has ratings out of {' and of '.join(tops)}. Use one scale")
        try:
            return votes.as_number(value)
        except BadInput as error:
            raise BadCell(column, str(error)) from None

    def _leave_out(self, column: str, value: Any) -> None:
        self.findings.leave_out(f"values {votes.spelt(value)!r} of {column}")

    def _meaning(self, column: str, value: Any, replies: Sequence[str] | None) -> str | None:
        """Of a vote among `replies`, or without them of a thumb."""
        word = votes.spelt(value)
        has_meaning = word in self.given.values and self.given.values[word] not in _NO_VOTES
        if self.unlabeled or (votes.is_absent(word) and not has_meaning):
            return None
        others = self.words_of(column, word)
        kind = _ALL_THUMBS if replies is None else _ALL_VOTES
        if self.surveying:
            self.words_of(kind, word)
            return None
        if self.given.typed:
            self._check_values(kind, column, replies)
        found = votes.meaning_of(word, others, replies, self.given.values)
        if found == votes.NONE:
            self._leave_out(column, value)
            return None
        if found:
            return found
        words = VoteWords.of(column, [word, *self.words_of(kind)], replies, self.given)
        why = f"whose meaning is not plain. {words.advice()}"
        undecided = ("", "tie", "both_bad", "skip", votes.NONE)
        if any(words.meanings.get(other, "") not in undecided for other in others):
            raise UnclearCell(column, f"holds {value!r:.60}, {why}")
        listed = ", ".join(map(repr, words.unclear[:8] or [word]))
        raise Unclear(f"column {column!r} holds {listed:.200}, {why}")

    def _check_values(self, kind: str, column: str, replies: Sequence[str] | None) -> None:
        """Stops or warns if the values that the user gave do not fit the file's votes."""
        if kind not in self.cache:
            in_file = self.words_of(kind)
            words = VoteWords.of(column, in_file, replies, self.given)
            is_whole = len(in_file) < MOST_WORDS
            self.cache[kind] = (words.contradiction(), words.warnings()) if is_whole else ("", [])
        contradiction, warnings = self.cache[kind]
        if contradiction:
            raise Unclear(f"column {column!r} {contradiction}")
        for warning in warnings:
            self.findings.note(warning)
