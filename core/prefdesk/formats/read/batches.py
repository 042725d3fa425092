"""Records made ready for the store, a transaction's worth at a time. It never opens the project."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from prefdesk.domain.content import content_id
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.steps import MediaMap
from prefdesk.errors import BadInput
from prefdesk.formats.read.conversions import VoteDigest
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.findings import Findings
from prefdesk.formats.read.incoming import media_from
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.own_votes import OwnTable
from prefdesk.formats.read.planning import ReadPlan
from prefdesk.formats.read.rater_files import NO_KEY, RaterFiles
from prefdesk.formats.read.reading import SourceReader, SourceRecord
from prefdesk.formats.read.sources.source import Source
from prefdesk.store.index_entries import IndexEntries, index_entries
from prefdesk.store.media import IncomingMedia
from prefdesk.store.sqlite.scratch import DiskCounter
from prefdesk.store.things import Thing, rubric_thing, task_things
from prefdesk.system.progress import Progress

# Small enough that a label never waits long for the lock.
_BATCH_THINGS = 4000
_BATCH_CHARACTERS = 2_500_000
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # more than a batch makes, all of which it frees itself

# The file, the place in it, the text for the file of rejects, and the things or the problem.
# What several rows give together has no place.
ParsedRow = tuple[str, str, str, list[list[Thing]] | str]


@dataclass(frozen=True)
class ImportJob:
    """All that reading an import needs. It can be sent to another process."""

    what: Path | Source
    options: ReadOptions
    rubrics: Sequence[Rubric]
    project: Path
    media: Path
    raters: RaterFiles | None = None  # without them, equal votes of different files are one


@dataclass(frozen=True)
class ReadSummary:
    """The reader's last message, which says what it found out about the whole import."""

    findings: Findings
    plans: list[tuple[str, str, str, ColumnMap]]  # each one's title, key, how and mapping
    votes: VoteDigest
    raters: RaterFiles | None = None  # with this import's files


class Batch(NamedTuple):
    """The rows of one transaction."""

    rows: list[ParsedRow]
    entries: IndexEntries

    @classmethod
    def of(cls, rows: list[ParsedRow]) -> Self:
        lines = (things for *_, items in rows if not isinstance(items, str) for things in items)
        return cls(rows, index_entries(lines))


Message = Batch | OwnTable | ReadSummary


def collect_garbage_rarely() -> None:
    """For a process that does nothing but import."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def batches(job: ImportJob, progress: Progress) -> Iterator[Message]:
    options = job.options
    incoming = IncomingMedia(job.media)
    done = 0.0

    def check_cancelled() -> None:
        progress(done)

    def media(source: Source) -> MediaMap:
        return media_from(
            source, incoming, reading.findings, check_cancelled if options.fetch else None
        )

    reading = SourceReader(
        options, media, job.rubrics, job.project, check_cancelled, job.raters, stores=True
    )
    votes = VoteDigest()
    with reading, closing(DiskCounter()) as seen:
        if isinstance(job.what, Path):
            records = reading.records(reading.sources(job.what))
        else:
            records = reading.records([job.what], ReadPlan("lines"))
        batch: list[ParsedRow] = []
        things = characters = 0
        own_tables = set()
        for record in records:
            if record.is_own_table and record.file not in own_tables:
                own_tables.add(record.file)
                yield OwnTable(record.file)
            row = _parsed_row(record, options.skip_bad, seen.count, votes)
            batch.append(row)
            done = record.done
            is_bad = isinstance(row[3], str)
            characters += record.row.size if record.row else 0
            things += 1 if is_bad else max(sum(map(len, row[3])), 1)
            is_full = things >= _BATCH_THINGS or characters >= _BATCH_CHARACTERS
            if is_full or (is_bad and not options.skip_bad):
                yield Batch.of(batch)
                batch = []
                things = 0
                characters = 0
            if is_full or (not isinstance(record.items, BadInput) and _is_slow(record.items)):
                check_cancelled()
        yield Batch.of(batch)
        check_cancelled()
    plans = [(plan.title, plan.key, plan.how, plan.mapping) for plan in reading.plans]
    yield ReadSummary(reading.findings, plans, votes, job.raters)


def _is_slow(items: Iterable[ExchangeLine | Rubric]) -> bool:
    all_task_data = (item.task_data for item in items if isinstance(item, ExchangeLine))
    return any(
        each.conversation is None for task_data in all_task_data for each in task_data.trajectories
    )


def _parsed_row(
    record: SourceRecord, keeps_text: bool, times_before: Callable[[str], int], votes: VoteDigest
) -> ParsedRow:
    row = record.row
    items = record.items
    text = row.as_text() if row and keeps_text else ""
    if isinstance(items, BadInput):
        return record.file, row.place_of(items) if row else "", text, str(items)
    name = partial(_judgement_id, record.file_key, times_before, votes)
    if record.pair:
        things = [record.pair.things(name)]
    else:
        things = [
            task_things(item.task_data, name)
            if isinstance(item, ExchangeLine)
            else [rubric_thing(item)]
            for item in items
        ]
    return record.file, row.place if row else "", text, things


def _judgement_id(
    file_key: Callable[[], str],
    times_before: Callable[[str], int],
    votes: VoteDigest,
    digest: str,
    judge: str | None,
) -> str:
    """Importing twice adds nothing, yet two equal votes stay two, in one file or in two."""
    if judge is None:
        votes.add(digest)
        key = file_key()
        digest = digest if key == NO_KEY else content_id(digest, key)
    return content_id(digest, times_before(digest))
