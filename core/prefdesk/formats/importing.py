"""Importing into a project: all of a file or none of it, while labelling goes on."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from prefdesk.errors import BadInput, Cancelled, PrefdeskError
from prefdesk.files import replacing
from prefdesk.formats.exchange_reader import Line
from prefdesk.formats.fields import inside
from prefdesk.formats.reading import ReadOptions, read_lines
from prefdesk.formats.rows import Row, read_rows
from prefdesk.formats.selection import Progress, no_progress
from prefdesk.model.case import Case
from prefdesk.model.content import to_json
from prefdesk.model.rubric import Rubric
from prefdesk.model.task import MediaMap
from prefdesk.store.draft import Draft, drafting
from prefdesk.store.media import IncomingMedia, is_remote
from prefdesk.store.schema import THINGS
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.wording import count

# A transaction's worth: small enough that a label never waits long for the lock.
_BATCH_THINGS = 600
_BATCH_CHARACTERS = 2_000_000
_PROBLEMS_KEPT = 20
_READING_SHARE = 0.85  # of the time; the rest goes to the search index

_Item = tuple[Row, Line | Rubric | BadInput]


@dataclass
class ImportReport:
    file: str
    records: int = 0
    added: dict[str, int] = field(default_factory=dict)
    skipped: int = 0
    problems: list[str] = field(default_factory=list)  # the first few
    notes: list[str] = field(default_factory=list)

    def summary(self) -> str:
        singular = {table: table[:-1] for table in THINGS} | {"trajectories": "trajectory"}
        added = [count(n, singular[table], table) for table, n in self.added.items() if n]
        text = f"added {', '.join(added)}" if added else "nothing new"
        return f"{text}; skipped {count(self.skipped, 'bad record')}" if self.skipped else text


def import_file(
    store: Store, path: Path, options: ReadOptions | None = None, progress: Progress = no_progress
) -> ImportReport:
    if path.exists() and not path.is_file():
        raise PrefdeskError(f"{path} is not a file")
    options = options or ReadOptions()
    return _import(store, str(path), lambda: read_rows(path), path.parent, options, progress)


def import_lines(store: Store, lines: Iterable[Any], name: str) -> ImportReport:
    """Lines that a program made. Their paths are relative to the current folder."""
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            value = json.loads(json.dumps(line), parse_constant=lambda _: None)
        except (TypeError, ValueError, RecursionError) as error:
            value = BadInput(f"cannot be written as JSON: {error}")
        rows.append(Row(f"line {number}", value))
    if not rows:
        return ImportReport(name, added=dict.fromkeys(THINGS, 0))
    return _import(store, name, lambda: rows, Path.cwd(), ReadOptions(), no_progress)


def _import(
    store: Store,
    name: str,
    rows: Callable[[], Iterable[Row]],
    base: Path,
    options: ReadOptions,
    progress: Progress,
) -> ImportReport:
    report = ImportReport(name)
    folded: set[str] = set()
    rejects_path = store.folder / "rejected" / f"{datetime.now():%Y%m%d-%H%M%S-%f}.jsonl"
    rejects: TextIO | None = None
    about = {"file": Path(name).name}
    with drafting(store, about, lambda: progress(0.0)) as draft, ExitStack() as closing:
        media = _media_from(base, draft.media)
        for batch in _batches(read_lines(rows, options, media, store.rubrics(), folded)):
            bad = [(row, item) for row, item in batch if isinstance(item, BadInput)]
            good = [(row, item) for row, item in batch if not isinstance(item, BadInput)]
            if options.skip_bad or not bad:
                refused = draft.add([_stored(item) for _, item in good])
                bad += [(good[position][0], error) for position, error in refused.items()]
            for row, error in bad:
                problem = f"{name}, {row.place}: {error}"
                if not options.skip_bad:
                    raise BadInput(problem)
                rejects = rejects or closing.enter_context(replacing(rejects_path))
                rejected = {"place": row.place, "problem": str(error), "text": row.text}
                rejects.write(to_json(rejected) + "\n")
                report.skipped += 1
                if len(report.problems) < _PROBLEMS_KEPT:
                    report.problems.append(problem)
            report.records += len(batch)
            progress(batch[-1][0].done * _READING_SHARE)
        if not report.records:
            raise PrefdeskError(f"{name} holds no records")
        if report.skipped == report.records:
            raise PrefdeskError(f"{report.problems[0]}. No record of the file could be read")
        report.added = {table: draft.added[table] for table in THINGS}
        report.notes = _notes(folded, draft, rejects_path if rejects else None)
    # The import stands by now, and the next search finishes whatever is left.
    with suppress(Cancelled, PrefdeskError):
        catch_up(store.db, lambda done: progress(_READING_SHARE + (1 - _READING_SHARE) * done))
        progress(1.0)
    return report


def _stored(item: Line | Rubric) -> Case | Rubric:
    return item.case if isinstance(item, Line) else item


def _batches(items: Iterable[_Item]) -> Iterator[Sequence[_Item]]:
    batch: list[_Item] = []
    things = characters = 0
    for row, item in items:
        batch.append((row, item))
        characters += len(row.text)
        things += 1
        if isinstance(item, Line):
            things += len(item.case.trajectories) + len(item.case.judgements)
        if things >= _BATCH_THINGS or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, things, characters = [], 0, 0
    if batch:
        yield batch


def _notes(folded: set[str], draft: Draft, rejects: Path | None) -> list[str]:
    notes = []
    if folded:
        notes.append(
            f"Kept as metadata, not as replies or labels: {', '.join(sorted(folded)):.300}"
        )
    if withdrawn := draft.withdrawn_tasks():
        notes.append(
            f"{count(withdrawn, 'task')} of the file stayed withdrawn; Browse restores them"
        )
    if unmatched := draft.unmatched_retractions():
        notes.append(f"{count(unmatched, 'retraction')} named no judgement that the project has")
    if rejects:
        notes.append(f"The skipped records are in {rejects}")
    return notes


def _media_from(base: Path, incoming: IncomingMedia) -> MediaMap:
    @lru_cache(maxsize=1024)
    def from_file(kind: str, address: str) -> str:
        # Files written on Windows part their folders with backslashes.
        for path in (base / address, base / address.replace("\\", "/")):
            try:
                if kind == "video" and path.is_dir():
                    with inside(f"{kind} {address!r}"):
                        return incoming.add_frames(path)
                if not path.is_file():
                    continue
                source = path.open("rb")
            except OSError as error:
                raise BadInput(f"{kind} {address!r:.200}: {error.strerror}") from None
            with source, inside(f"{kind} {address!r}"):
                return incoming.add(kind, source)
        raise BadInput(f"{kind} {address!r:.200} was not found, looking from {base.resolve()}")

    def stored_name(kind: str, address: str) -> str:
        if is_remote(address):
            return address
        if not address.startswith("data:"):
            return from_file(kind, address)
        with inside(f"the embedded {kind}"):
            try:
                data = base64.b64decode(address.partition(",")[2])
            except ValueError:
                raise BadInput("is not valid base64") from None
            return incoming.add(kind, io.BytesIO(data))

    return stored_name
