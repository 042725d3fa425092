"""`Project`'s methods for tasks, labels and settings."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from prefdesk.api.base import PathLike, ProjectBase, expanded, with_its_plugins
from prefdesk.domain.content import Json
from prefdesk.formats.read import importing
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.write import exporting
from prefdesk.formats.write.exchange import exchange_line
from prefdesk.runs.audits.follow_up import sync_and_follow
from prefdesk.store.corrections.origins import set_origin
from prefdesk.store.queries.matching import TaskFilter
from prefdesk.store.withdrawals import withdraw_matching
from prefdesk.sync import erasing
from prefdesk.system.settings import default_annotator


@with_its_plugins
class DataMethods(ProjectBase):
    """Tasks and judgements go in and out as lines of the exchange format."""

    def add(
        self, lines: Json | Iterable[Json], *, include_erased: bool = False, replace: bool = False
    ) -> Json:
        """Adds one line or several, all or none, just as importing them from a file would."""
        lines = [lines] if isinstance(lines, dict | str) else lines
        return asdict(
            importing.import_lines(
                self._store, lines, "add()", include_erased=include_erased, replace=replace
            )
        )

    def import_file(
        self,
        path: PathLike,
        *,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        values: Mapping[str, str] | None = None,
        unlabeled: bool = False,
        skip_bad: bool = False,
        part: str | None = None,
        encoding: str | None = None,
        join: PathLike | None = None,
        on: str | None = None,
        fetch: bool = False,
        include_erased: bool = False,
        replace: bool = False,
        outside_media: bool = False,
        swap: bool = False,
        earlier: Literal["replace", "keep"] | None = None,
    ) -> Json:
        """As `prefdesk import`; `columns` is its `--map`."""
        mapping = ColumnMap.of(columns or {}, values or {})
        other = expanded(join) if join else None
        options = ReadOptions(
            mapping,
            unlabeled,
            skip_bad,
            part,
            encoding,
            other,
            on,
            fetch,
            include_erased=include_erased,
            outside_media=outside_media,
            replace=replace,
            swap=swap,
            earlier=earlier,
        )
        return asdict(importing.import_file(self._store, expanded(path), options))

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        history: bool = False,
        filters: Mapping[str, str] | None = None,
        consensus: bool = False,
        weighted: bool = False,
        test_share: float = 0,
        pseudonyms: bool = False,
        model_labels: bool = False,
        force: bool = False,
    ) -> Json:
        """As `prefdesk export`."""
        wanted = exporting.Filters.parse(filters or {})
        options = exporting.ExportOptions(
            history, wanted, consensus, test_share, pseudonyms, weighted, model_labels, force=force
        )
        return asdict(exporting.export(self._store, Path(path), format, options))

    def report(
        self,
        path: PathLike | None = None,
        *,
        hours: PathLike | None = None,
        names: bool = False,
        force: bool = False,
    ) -> Json:
        """As `prefdesk report`: `path` is the web page, and `hours` the CSV file."""
        from prefdesk.report.writing import ReportRequest, write_report

        page, table = (expanded(given) if given else None for given in (path, hours))
        return asdict(write_report(self._store, ReportRequest(page, table, names, force)))

    def tasks(self, *, history: bool = False) -> Iterator[Json]:
        """Each task, with its trajectories and judgements."""
        media = exporting.media_in_place(self._store)
        return (
            exchange_line(task_data, media)
            for task_data in self._store.all_task_data(history=history)
        )

    def judgements(self, *, history: bool = False) -> Iterator[Json]:
        return (judgement for t in self.tasks(history=history) for judgement in t["judgements"])

    def stats(self) -> Json:
        return self._store.stats()

    def sync(
        self,
        folder: PathLike,
        *,
        once: bool = False,
        merge: bool = False,
        move: bool = False,
        refill: bool = False,
    ) -> Json:
        """As `prefdesk sync`: with a shared folder, or from a bundle. Look at `partial`."""
        report = sync_and_follow(
            self._store, Path(folder), once=once, merge=merge, move=move, refill=refill
        )
        return report.as_json()

    def withdraw(self, filters: Mapping[str, str], *, undo: bool = False) -> Json:
        """As `prefdesk withdraw`."""
        wanted = TaskFilter.parse(filters)
        by = default_annotator()
        return asdict(withdraw_matching(self._store, wanted, not undo, by, lambda *_: None))

    def set_origin(
        self,
        name: PathLike,
        origin: str,
        *,
        current: str | None = None,
        judge: str | None = None,
    ) -> Json:
        """As `prefdesk set-origin`: `name` is the import's, and `current` is its `--from`."""
        by = default_annotator()
        return asdict(
            set_origin(self._store, os.fspath(name), origin, by, judge=judge, current=current)
        )

    def erase(self, filters: Mapping[str, str]) -> Json:
        """As `prefdesk erase --yes`: it does not ask, and cannot be undone."""
        plan = erasing.plan_erasure(self._store, TaskFilter.parse(filters))
        return asdict(erasing.erase(self._store, plan, default_annotator()))

    def settings(self, **changes: Any) -> Json:
        """What annotators are asked for, after any `changes`."""
        return self._store.change_project_settings(changes).dump()
