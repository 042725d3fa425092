"""Importing into a project: all of a file or none of it, while labelling goes on."""

import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from prefdesk.domain.content import Json, to_json
from prefdesk.errors import BadInput, Cancelled, PrefdeskError
from prefdesk.formats.read.batches import Batch, ImportJob, Message, ParsedRow, ReadSummary, batches
from prefdesk.formats.read.containers.row import Row
from prefdesk.formats.read.conversions import UNNAMED_VOTES, converted_from
from prefdesk.formats.read.detail_notes import report_details
from prefdesk.formats.read.episodes.stored_videos import StoredVideos
from prefdesk.formats.read.guessing import memory
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.own_pseudonyms import OwnPseudonyms
from prefdesk.formats.read.own_votes import OwnTable, StoredVotes
from prefdesk.formats.read.rater_files import KEYED, RaterFiles
from prefdesk.formats.read.report import ImportReport
from prefdesk.formats.read.rereading.corrected_votes import with_stated_origins
from prefdesk.formats.read.rereading.earlier import import_name
from prefdesk.formats.read.rereading.rereading import NeedsSalt, Rereading
from prefdesk.formats.read.rereading.signature import content_hash
from prefdesk.formats.read.sources.hub import is_hub_name
from prefdesk.formats.read.sources.source import Source
from prefdesk.formats.read.unread.stored_tasks import check_stored_tasks
from prefdesk.store.corrections.origins import has_origin_corrections
from prefdesk.store.corrections.readings import as_if_withdrawn
from prefdesk.store.erasure.import_guard import Readmit
from prefdesk.store.folder.outputs import mark_as_input
from prefdesk.store.import_paths import note_import_path
from prefdesk.store.index_entries import IndexEntries
from prefdesk.store.schema import THINGS
from prefdesk.store.search import catch_up
from prefdesk.store.splits.conflict_notes import conflict_notes
from prefdesk.store.staged_import import StagedImport, staging_import
from prefdesk.store.store import Store
from prefdesk.store.things import Thing
from prefdesk.system.files import replacing, size_of
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.wording import count

_LARGE_BYTES = 5_000_000  # from here a second process repays its start
_PROBLEMS_KEPT = 20
_AGAIN = (
    "A file of this name was imported before, and its judgements still stand. If these correct "
    "them, withdraw that import on the Browse page"
)
_UNNAMED = (
    "Its judgements name no judge, and count beside an earlier file's as another judge's. If it is "
    "a copy of that file, withdraw this import. To name a file's judge, give it --map by==NAME"
)
_ERASED = (
    "Erased tasks are not imported again. If this is a cleaned version of them, import it with "
    "--include-erased"
)
_CONVERTED = (
    "Its judgements are exactly those of {}, in another kind of file, so they count once. If it is "
    "another judge's, import it with --map by==NAME"
)
_STARTED = 0.001  # 0 says that another import has the project
_READING_SHARE = 0.95  # of the time; the rest indexes the tasks that were there already


def import_file(
    store: Store, path: Path, options: ReadOptions | None = None, progress: Progress = no_progress
) -> ImportReport:
    """A file, a folder, or `hf://OWNER/NAME`."""
    options = options or ReadOptions()
    attempt = partial(_Import, store, str(path), options, progress)
    try:
        report = attempt().run(path)
    except _Converted as earlier:
        report = attempt(is_converted=True).run(path)
        report.notes.append(_CONVERTED.format(earlier))
    except NeedsSalt as needed:
        report = attempt(salt=needed.salt).run(path)
    mark_as_input(path, store.folder)
    if options.join:
        mark_as_input(options.join, store.folder)
    return report


def import_lines(
    store: Store,
    lines: Iterable[Any],
    name: str,
    *,
    include_erased: bool = False,
    replace: bool = False,
    progress: Progress = no_progress,
) -> ImportReport:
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

    job = _Import(
        store, name, ReadOptions(include_erased=include_erased, replace=replace), progress
    )
    return job.run(Source(name, Path.cwd(), rows))


def _is_large(what: Path | Source) -> bool:
    if not isinstance(what, Path):
        return False
    # Not a pipe, nor a name such as /dev/stdin that means another file in another process.
    is_plain = what.is_file() and what.absolute().parts[1] not in ("dev", "proc")
    return (what.stat().st_size if is_plain else size_of(what)) >= _LARGE_BYTES


class _Converted(Exception):
    """Ends an import that turned out to repeat another's votes. Its text is that one's name."""


class _Import:
    def __init__(
        self,
        store: Store,
        name: str,
        options: ReadOptions,
        progress: Progress,
        *,
        is_converted: bool = False,
        salt: str | None = None,
    ) -> None:
        """With `is_converted` or a `salt`, it is the second attempt."""
        self._store = store
        self._options = options
        self._progress = progress
        self._report = ImportReport(name)
        self._files = ExitStack()
        self._own_tables: dict[str, StoredVotes] = {}  # by file
        self._converted = StoredVotes(store) if is_converted else None
        self._pseudonyms = OwnPseudonyms(store)
        self._rejects: TextIO | None = None
        self._salt = "" if is_converted else salt
        self._rereading: Rereading | None = None
        self._has_corrected_origins = has_origin_corrections(store.db)
        self._videos: StoredVideos

    def run(self, what: Path | Source) -> ImportReport:
        store = self._store
        report = self._report
        given = self._options.columns
        name = import_name(Path(report.file))
        # A data set on the hub is one source, though each revision has its files in a new place.
        has_files = isinstance(what, Path) and not is_hub_name(what)
        about: Json = {"file": name, KEYED: has_files}
        readmit = self._readmit(what)
        with (
            staging_import(store, about, lambda: self._progress(0.0), readmit) as staged,
            self._files,
        ):
            self._videos = StoredVideos(store, staged.media)
            raters = RaterFiles.of(store, name) if has_files else None
            if raters:
                raters.salt = self._salt or ""
            self._rereading = self._find_earlier(what)
            job = ImportJob(what, self._options, store.rubrics(), store.folder, store.media, raters)
            for batch in self._files.enter_context(closing(self._batches(job))):
                if isinstance(batch, ReadSummary):
                    summary = batch
                elif isinstance(batch, OwnTable):
                    self._own_tables[batch.file] = StoredVotes(store)
                else:
                    self._add(batch, staged)
            if not report.records:
                raise PrefdeskError(f"{report.file} holds no records")
            if report.skipped == report.records:
                raise PrefdeskError(f"{report.problems[0]}. No record of the file could be read")
            with as_if_withdrawn(store.db, self._settle_earlier(summary, staged)):
                self._check_joined_tasks(summary, staged)
                self._compare_votes(summary, staged)
                self._finish_report(summary, staged, is_file=isinstance(what, Path))
            if summary.raters:
                summary.raters.remember(store)
        if isinstance(what, Path) and has_files and not self._is_outbox(what):
            with suppress(PrefdeskError):  # the import stands, and can be found by its name
                note_import_path(store, staged.record, what)
                for earlier in self._rereading.confirmed if self._rereading else ():
                    note_import_path(store, earlier.number, what)
        for _, key, _, mapping in summary.plans:
            if key and (given.columns or given.values) and not self._options.swap:
                memory.remember(key, mapping, store.folder)
        # The import stands by now, and the next search finishes whatever is left.
        with suppress(Cancelled, PrefdeskError):
            rest = 1 - _READING_SHARE
            catch_up(store.db, lambda done, _="": self._progress(_READING_SHARE + rest * done))
            self._progress(1.0)
        return report

    def _find_earlier(self, what: Path | Source) -> Rereading | None:
        if not isinstance(what, Path) or self._is_outbox(what):
            return None
        content = content_hash(what, self._options, lambda: self._progress(_STARTED))
        check_cancelled = partial(self._progress, _READING_SHARE)
        return (
            Rereading(self._store, what, content, self._options, check_cancelled)
            if content
            else None
        )

    def _settle_earlier(self, summary: ReadSummary, staged: StagedImport) -> list[int]:
        """Gives the numbers of the imports that this one replaces."""
        if self._rereading is None:
            return []
        mappings = [mapping for *_, mapping in summary.plans]
        may_need_salt = bool(summary.votes.total) and self._salt is None
        self._rereading.settle(staged, mappings, self._salt or "", may_need_salt=may_need_salt)
        self._report.replaced_imports = [each.id for each in self._rereading.replaced]
        return [each.number for each in self._rereading.replaced]

    def _readmit(self, what: Path | Source) -> Readmit:
        if self._options.include_erased:
            return Readmit.ALL
        return Readmit.PRESENT if self._is_outbox(what) else Readmit.NONE

    def _is_outbox(self, what: Path | Source) -> bool:
        return isinstance(what, Path) and self._store.folder / "runs" in what.resolve().parents

    def _batches(self, job: ImportJob) -> Generator[Message, None, None]:
        from prefdesk.formats.read.layouts.known import LAYOUTS
        from prefdesk.formats.read.reader_process import batches_elsewhere

        # The other process answers in pickles, so it must not run a plugin's layout.
        is_elsewhere = _is_large(job.what) and not any(map(LAYOUTS.plugin_of, LAYOUTS))
        read = batches_elsewhere if is_elsewhere else batches
        yield from read(
            job, lambda done, _="": self._progress(max(done * _READING_SHARE, _STARTED))
        )

    def _add(self, batch: Batch, staged: StagedImport) -> None:
        report = self._report
        rows = [self._with_stored_votes(self._unless_pseudonymous(each)) for each in batch.rows]
        records = [things for *_, things in rows if not isinstance(things, str)]
        records = [list(map(self._videos.joined, items)) for items in records]
        outcomes = iter(self._stored(records, batch.entries, staged))
        for file, place, text, things in rows:
            outcome = things if isinstance(things, str) else next(outcomes)
            if not isinstance(outcome, bool):
                self._reject(file, place, text, str(outcome))
            elif place:
                report.new_records += outcome
                report.joined_records += not outcome
            report.records += bool(place)

    def _stored(
        self, records: list[list[list[Thing]]], entries: IndexEntries, staged: StagedImport
    ) -> list[bool | BadInput]:
        """A new reading may give other judgements the ids that the earlier one gave."""
        db = self._store.db
        rereading = self._rereading
        if self._has_corrected_origins and "origin" not in self._options.columns.columns:
            records = [[with_stated_origins(db, things) for things in each] for each in records]
        outcomes = staged.add(records, entries)
        refused = [place for place, each in enumerate(outcomes) if isinstance(each, BadInput)]
        if refused and rereading and (earlier := rereading.replaceable()):
            with as_if_withdrawn(db, earlier):
                retried = staged.add([records[place] for place in refused], entries)
            for place, outcome in zip(refused, retried, strict=True):
                outcomes[place] = outcome
                rereading.has_id_clash |= not isinstance(outcome, BadInput)
        return outcomes

    def _unless_pseudonymous(self, row: ParsedRow) -> ParsedRow:
        file, place, text, items = row
        if isinstance(items, str):
            return row
        problem = self._pseudonyms.problem(thing for things in items for thing in things)
        return (file, place, text, problem) if problem else row

    def _with_stored_votes(self, row: ParsedRow) -> ParsedRow:
        file, place, text, items = row
        stored = self._converted or self._own_tables.get(file)
        if stored is None or isinstance(items, str):
            return row
        return file, place, text, list(map(stored.joined, items))

    def _reject(self, file: str, place: str, text: str, problem: str) -> None:
        report = self._report
        message = f"{file}, {place}: {problem}" if place else problem
        if not self._options.skip_bad or not place:
            raise BadInput(message)
        if self._rejects is None:
            path = self._store.folder / "rejected" / f"{datetime.now():%Y%m%d-%H%M%S-%f}.jsonl"
            self._rejects = self._files.enter_context(replacing(path))
            report.rejects = str(path)
        rejected = {"file": file, "place": place, "problem": problem, "text": text}
        self._rejects.write(to_json(rejected) + "\n")
        report.skipped += 1
        if len(report.problems) < _PROBLEMS_KEPT:
            report.problems.append(message)

    def _finish_report(self, summary: ReadSummary, staged: StagedImport, *, is_file: bool) -> None:
        report = self._report
        notes = self._report.notes
        report.formats = list(dict.fromkeys(title for title, *_ in summary.plans if title))
        report.added = {table: staged.added[table] for table in THINGS}
        report.joined = {table: staged.joined[table] for table in THINGS}
        report.left_out = dict(+summary.findings.left_out)
        chosen = ((how, mapping.as_options()) for _, _, how, mapping in summary.plans if how)
        notes += dict.fromkeys(f"The mapping was {how}: {typed}" for how, typed in chosen)
        notes += summary.findings.notes()
        notes += self._videos.finish()
        has_namesake = staged.has_namesake()
        report_details(
            report,
            self._store.details,
            staged,
            partial(self._progress, _READING_SHARE),
            is_again=has_namesake,
            replaces=self._options.replace,
        )
        if self._rereading and self._rereading.has_earlier:
            notes += self._rereading.notes
        elif has_namesake:
            if is_file and report.added["judgements"] and report.joined["trajectories"]:
                notes.append(_AGAIN)
        elif summary.raters and staged.adds_to_unnamed():
            notes.append(_UNNAMED)
        if withdrawn := staged.withdrawn_tasks():
            tasks = count(withdrawn, "task")
            notes.append(f"{tasks} of the file stayed withdrawn; Browse restores them")
        report.erased = len(staged.erased.refused)
        if report.erased:
            notes.append(_ERASED)
        if unmatched := staged.unmatched_retractions():
            notes.append(
                f"{count(unmatched, 'retraction')} named no judgement that the project has"
            )
        assignment = staged.assign_splits(lambda: self._progress(_READING_SHARE))
        report.split_conflicts = assignment.conflicts.total()
        notes += conflict_notes(assignment.conflicts)
        if report.rejects:
            notes.append(f"The skipped records are in {report.rejects}")

    def _check_joined_tasks(self, summary: ReadSummary, staged: StagedImport) -> None:
        if staged.joined["tasks"] and not self._options.replace:
            details = self._store.details
            check_cancelled = partial(self._progress, _READING_SHARE)
            check_stored_tasks(
                details, staged.record, summary.findings, self._report.file, check_cancelled
            )

    def _compare_votes(self, summary: ReadSummary, staged: StagedImport) -> None:
        """Raises `_Converted` if the unnamed votes came before in another kind of file."""
        if not summary.votes.total or self._converted:
            return
        votes = summary.votes.recorded(summary.raters.kinds if summary.raters else set())
        may_repeat = summary.raters and staged.added["judgements"] and staged.joined["tasks"]
        if may_repeat and (earlier := converted_from(self._store, votes)):
            raise _Converted(earlier)
        staged.describe(UNNAMED_VOTES, votes)
