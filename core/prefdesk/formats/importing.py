"""Importing into a project: all of a file or none of it, while labelling goes on."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from prefdesk.errors import BadInput, Cancelled, PrefdeskError
from prefdesk.files import replacing
from prefdesk.formats.containers.row import Row
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.incoming import media_from
from prefdesk.formats.mapping import memory
from prefdesk.formats.options import ReadOptions
from prefdesk.formats.planning import Plan
from prefdesk.formats.progress import Progress, no_progress
from prefdesk.formats.reading import Reading, Record
from prefdesk.formats.report import ImportReport
from prefdesk.formats.sources.source import Source
from prefdesk.model.content import to_json
from prefdesk.model.task import MediaMap
from prefdesk.store.draft import Draft, drafting
from prefdesk.store.schema import THINGS
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.wording import count

# A transaction's worth: small enough that a label never waits long for the lock.
_BATCH_THINGS = 600
_BATCH_CHARACTERS = 2_000_000
_PROBLEMS_KEPT = 20
_STARTED = 0.001  # 0 says that another import has the project
_READING_SHARE = 0.85  # of the time; the rest goes to the search index

_Records = Callable[[Reading], Iterable[Record]]


def import_file(
    store: Store, path: Path, options: ReadOptions | None = None, progress: Progress = no_progress
) -> ImportReport:
    """A file, a folder, or `hf://OWNER/NAME`."""
    job = _Import(store, str(path), options or ReadOptions(), progress)
    return job.run(lambda reading: reading.records(reading.sources(path)))


def import_lines(store: Store, lines: Iterable[Any], name: str) -> ImportReport:
    """Lines that a program made. Their paths are relative to the current folder."""
    texts: list[str | BadInput] = []
    for line in lines:
        try:
            texts.append(json.dumps(line))
        except (TypeError, ValueError, RecursionError) as error:
            texts.append(BadInput(f"cannot be written as JSON: {error}"))
    if not texts:
        return ImportReport(name)

    def rows() -> Iterator[Row]:
        for number, text in enumerate(texts, 1):
            if isinstance(text, BadInput):
                yield Row(f"line {number}", text)
            else:
                yield Row(f"line {number}", json.loads(text, parse_constant=lambda _: None), text)

    job = _Import(store, name, ReadOptions(), no_progress)
    return job.run(lambda reading: reading.records([Source(name, Path.cwd(), rows)], Plan("lines")))


class _Import:
    def __init__(self, store: Store, name: str, options: ReadOptions, progress: Progress) -> None:
        self._store, self._options, self._progress = store, options, progress
        self._report = ImportReport(name)
        self._files = ExitStack()
        self._rejects: TextIO | None = None
        self._done = _STARTED

    def run(self, records: _Records) -> ImportReport:
        store, report = self._store, self._report
        about = {"file": Path(report.file).name or Path(report.file).resolve().name}
        with drafting(store, about, lambda: self._progress(0.0)) as draft, self._files:

            def media(folder: Path) -> MediaMap:
                fetching = self._pulse if self._options.fetch else None
                return media_from(folder, draft.media, reading.findings, fetching)

            reading = Reading(self._options, media, store.rubrics(), store.folder, self._pulse)
            for batch in self._batches(records(self._files.enter_context(reading))):
                self._add(batch, draft)
            if not report.records:
                raise PrefdeskError(f"{report.file} holds no records")
            if report.skipped == report.records:
                raise PrefdeskError(f"{report.problems[0]}. No record of the file could be read")
            self._finish_report(reading, draft)
        for plan in reading.plans:
            if plan.is_mapped and (self._options.columns.columns or self._options.columns.values):
                memory.remember(plan.key, plan.mapping, store.folder)
        # The import stands by now, and the next search finishes whatever is left.
        with suppress(Cancelled, PrefdeskError):
            rest = 1 - _READING_SHARE
            catch_up(store.db, lambda done: self._progress(_READING_SHARE + rest * done))
            self._progress(1.0)
        return report

    def _pulse(self) -> None:
        self._progress(self._done)

    def _batches(self, records: Iterable[Record]) -> Iterator[Sequence[Record]]:
        batch: list[Record] = []
        things = characters = 0
        for record in records:
            batch.append(record)
            characters += record.row.size if record.row else 0
            is_slow = False
            for item in () if isinstance(record.items, BadInput) else record.items:
                if isinstance(item, Line):
                    things += len(item.case.trajectories) + len(item.case.judgements)
                    is_slow |= any(each.conversation is None for each in item.case.trajectories)
            things += 1
            self._done = max(record.done * _READING_SHARE, _STARTED)
            is_full = things >= _BATCH_THINGS or characters >= _BATCH_CHARACTERS
            if is_full or (isinstance(record.items, BadInput) and not self._options.skip_bad):
                yield batch
                batch, things, characters = [], 0, 0
            if is_full or is_slow:
                self._pulse()
        if batch:
            yield batch
            self._pulse()

    def _add(self, batch: Sequence[Record], draft: Draft) -> None:
        report = self._report
        good = [
            [item.case if isinstance(item, Line) else item for item in record.items]
            for record in batch
            if not isinstance(record.items, BadInput)
        ]
        outcomes = iter(draft.add(good))
        for record in batch:
            outcome = record.items if isinstance(record.items, BadInput) else next(outcomes)
            if isinstance(outcome, BadInput):
                self._reject(record, outcome)
            elif record.row:
                report.new_records += outcome
                report.joined_records += not outcome
            report.records += record.row is not None

    def _reject(self, record: Record, error: BadInput) -> None:
        report = self._report
        if not self._options.skip_bad or not record.row:
            raise BadInput(record.problem(error))
        if self._rejects is None:
            path = self._store.folder / "rejected" / f"{datetime.now():%Y%m%d-%H%M%S-%f}.jsonl"
            self._rejects, report.rejects = self._files.enter_context(replacing(path)), str(path)
        where = {"file": record.file, "place": record.row.place_of(error)}
        rejected = where | {"problem": str(error), "text": record.row.as_text()}
        self._rejects.write(to_json(rejected) + "\n")
        report.skipped += 1
        if len(report.problems) < _PROBLEMS_KEPT:
            report.problems.append(record.problem(error))

    def _finish_report(self, reading: Reading, draft: Draft) -> None:
        report, notes = self._report, self._report.notes
        report.formats = list(dict.fromkeys(plan.title for plan in reading.plans if plan.title))
        report.added = {table: draft.added[table] for table in THINGS}
        report.joined = {table: draft.joined[table] for table in THINGS}
        report.left_out = dict(+reading.findings.left_out)
        chosen = (plan for plan in reading.plans if plan.how)
        notes += dict.fromkeys(f"The mapping was {p.how}: {p.mapping.as_options()}" for p in chosen)
        notes += reading.findings.notes()
        if withdrawn := draft.withdrawn_tasks():
            tasks = count(withdrawn, "task")
            notes.append(f"{tasks} of the file stayed withdrawn; Browse restores them")
        if unmatched := draft.unmatched_retractions():
            notes.append(
                f"{count(unmatched, 'retraction')} named no judgement that the project has"
            )
        if report.rejects:
            notes.append(f"The skipped records are in {report.rejects}")
