"""The first records of a file as an import would read them, with nothing added to the project."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.guessing.guess import guess_mapping
from prefdesk.formats.read.guessing.public_sets import public_set
from prefdesk.formats.read.incoming import media_from
from prefdesk.formats.read.layouts.forms.answers import form_advice
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.mapping.columns import column_names, find_columns, is_file
from prefdesk.formats.read.mapping.vote_listing import VoteListing, list_votes
from prefdesk.formats.read.mapping.votes import MISSING, TEXT, VERDICTS
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.planning import NeedsMapping, ReadPlan
from prefdesk.formats.read.reading import SourceReader
from prefdesk.formats.read.scores import LONE_SCORES
from prefdesk.formats.read.sources.finding import in_file
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.unread.rows import GivenColumns
from prefdesk.store.media import IncomingMedia
from prefdesk.system.progress import CancelCheck

_ROWS = 50
_EPISODES = 4
_ROWS_FOR_VOTES = 5000
_WHICH_COLUMNS = (
    "Nothing shows for sure which columns hold what. "
    "Choose --map prompt=COLUMN --map a=COLUMN --map b=COLUMN, or other fields"
)


@dataclass
class Preview:
    """What an import would make of a file's first records, and what it would ask."""

    plan: ReadPlan = field(default_factory=lambda: ReadPlan(""))
    columns: Sequence[str] = ()
    examples: dict[str, str] = field(default_factory=dict)  # each column's first value
    guess: ColumnMap = field(default_factory=ColumnMap)  # for reading a known layout another way
    is_public_set: bool = False  # whose mapping is known, and no mere guess
    files: int = 0
    parts: Sequence[str] = ()
    # Each value that the votes and thumbs hold, with its meaning. That is empty if it is not plain,
    # and None where the layout has its own rules for it.
    values: dict[str, str | None] = field(default_factory=dict)
    all_task_data: dict[str, TaskData] = field(default_factory=dict)
    is_whole: bool = False  # whether `all_task_data` are all of the file's
    problems: list[str] = field(default_factory=list)  # of single records
    notes: list[str] = field(default_factory=list)
    refusal: str = ""  # why it cannot be imported as it is
    asks: bool = False  # whether the refusal is a question that options can answer


class Previewer:
    """Reads the start of a file for the import dialog.

    Previews of one file, one at a time. Its images and clips are put in the folder `media`.
    """

    def __init__(
        self,
        path: Path,
        media: Path,
        rubrics: Sequence[Rubric] = (),
        check_cancelled: CancelCheck = lambda: None,
        *,
        lists_all_votes: bool = False,
    ) -> None:
        self._path = path
        self._media = media
        self._rubrics = rubrics
        self._check_cancelled = check_cancelled
        self._rows_for_votes = None if lists_all_votes else _ROWS_FOR_VOTES
        self._listings: dict[str, VoteListing] = {}  # since meanings change more often than columns

    def preview(self, options: ReadOptions) -> Preview:
        made = Preview()
        incoming = IncomingMedia(self._media)
        reading: SourceReader = SourceReader(
            options,
            lambda source: media_from(source, incoming, reading.findings),
            self._rubrics,
            None,
            self._check_cancelled,
        )
        with reading:
            try:
                self._fill(made, reading, options)
            except (PrefdeskError, OSError) as error:
                made.refusal, made.asks = describe(error), isinstance(error, NeedsMapping)
            incoming.keep()
        if made.asks and made.values and not options.unlabeled:  # the replies help to answer
            made.all_task_data = self.preview(replace(options, unlabeled=True)).all_task_data
        given = made.plan.mapping.values
        answered = {word for word, meaning in given.items() if meaning in (MISSING, TEXT)}
        for word in sorted(reading.findings.markers | answered):
            made.values.setdefault(word, given.get(word))
        _open_values_in_question(made)
        made.notes = list(reading.findings.notes())
        del reading.findings.left_out[LONE_SCORES]  # their rivals may come later in the file
        if reading.findings.left_out:
            made.notes.append(f"Will be left out: {'; '.join(reading.findings.left_out)}")
        return made

    def _fill(self, made: Preview, reading: SourceReader, options: ReadOptions) -> None:
        sources = reading.sources(self._path)
        source = sources[0]
        made.files = len(sources)
        made.parts = source.parts
        most = _EPISODES if source.title and not source.mapping.columns else _ROWS
        first = replace(source, rows=lambda: islice(source.rows(), most))
        with in_file(source.name):
            has_more = next(islice(source.rows(), most, None), None) if most == _ROWS else True
        made.is_whole = len(sources) == 1 and not has_more
        if most == _ROWS:
            with in_file(source.name):
                rows = [row.value for row in first.rows() if isinstance(row.value, dict)]
            made.columns = column_names(rows)
            made.examples = {name: _example(name, rows) for name in made.columns}
            made.is_public_set = bool(public_set(rows))
            made.guess = guess_mapping(rows).mapping if rows else ColumnMap()
        made.plan = plan = reading.plan(source)
        if not plan.is_sure and not plan.layout and not plan.usual:
            raise NeedsMapping(form_advice(source, "") or _WHICH_COLUMNS)
        if most == _ROWS and not options.unlabeled:
            with in_file(source.name):
                made.values = self._values(source, plan, options)
        # The first rows alone might give a value another meaning than the whole file does.
        # That is not so for a thumb, which would then pass for one that the user has explained.
        meanings = {w: each for w, each in made.values.items() if each and each not in VERDICTS}
        mapping = ColumnMap(plan.mapping.columns, meanings | dict(plan.mapping.values))
        self._read(made, reading, first, replace(plan, is_sure=True, mapping=mapping))

    def _values(
        self, source: Source, plan: ReadPlan, options: ReadOptions
    ) -> dict[str, str | None]:
        source = GivenColumns(source, options.columns).source()
        columns = plan.mapping.columns, sorted(source.only_meta)
        key = repr((columns, options.part, options.encoding, options.join, options.on))
        if key not in self._listings:
            self._listings[key] = list_votes(
                source, plan, self._rows_for_votes, self._check_cancelled
            )
        listing = self._listings[key]
        given_values = plan.mapping.values
        values: dict[str, str | None] = dict(listing.meanings(given_values))
        for word in sorted(listing.others - values.keys()):
            values[word] = given_values.get(word)
        return values

    def _read(self, made: Preview, reading: SourceReader, first: Source, plan: ReadPlan) -> None:
        for record in reading.records([first], plan):
            self._check_cancelled()
            if isinstance(record.items, BadInput):
                made.problems.append(record.problem(record.items))
                continue
            for task_data in (
                item.task_data for item in record.items if isinstance(item, ExchangeLine)
            ):
                earlier = made.all_task_data.get(task_data.task.id, TaskData(task_data.task))
                sides = tuple((earlier.by_id | task_data.by_id).values())
                judgements = earlier.judgements + task_data.judgements
                made.all_task_data[task_data.task.id] = TaskData(earlier.task, sides, judgements)


def _example(name: str, rows: Sequence[Json]) -> str:
    values = (column.get(row) for column in find_columns(name, rows) for row in rows)
    value = next((each for each in values if each not in (None, "")), "")
    return "(an embedded file)" if is_file(value) else " ".join(f"{value!s:.300}".split())


def _open_values_in_question(made: Preview) -> None:
    """A value that a layout asks about has no meaning by its own rules."""
    if made.asks and "--values" in made.refusal:
        unknown = [word for word, meaning in made.values.items() if meaning in (None, *VERDICTS)]
        for word in set(unknown) - made.plan.mapping.values.keys():
            if not re.search(rf"[ ,']{re.escape(word)}=|{re.escape(repr(word))}", made.refusal):
                continue
            made.values[word] = ""
