"""Erasing tasks: finding them, writing their tombstone, and reaching every place that has them."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from prefdesk.domain.task import Task
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.store.backup.listing import LAST_RECORD, backup_files, peek
from prefdesk.store.erasure.backups import damaged_remains
from prefdesk.store.erasure.purge import Purged, is_purge_due, purge
from prefdesk.store.erasure.rejected import RejectedRow, delete_rows, matching_rows
from prefdesk.store.erasure.rows import media_named, task_contents
from prefdesk.store.erasure.tombstones import Tombstone, apply_tombstone
from prefdesk.store.import_paths import NoSuchImport, find_import
from prefdesk.store.queries import matching
from prefdesk.store.queries.known_filters import require_known
from prefdesk.store.queries.matching import TaskFilter
from prefdesk.store.records import Record
from prefdesk.store.replication import record_number
from prefdesk.store.staged_import import import_lock
from prefdesk.store.store import Store
from prefdesk.sync.exchange import exchange, shared_folder
from prefdesk.system.progress import Progress, in_stage, no_progress
from prefdesk.system.wording import count, counted_things

_GIVEN = "(SELECT value FROM json_each(?))"
_NUMBERS = f"(SELECT n FROM tasks WHERE id IN {_GIVEN})"
_EXAMPLES = 5
_EXAMPLE_LENGTH = 70


@dataclass
class ErasurePlan:
    """What an erasure would destroy."""

    tasks: list[str] = field(default_factory=list)  # ids
    imports: list[str] = field(default_factory=list)  # the id of one that is erased whole
    trajectories: int = 0
    judgements: int = 0
    examples: list[str] = field(default_factory=list)  # how the first few prompts start
    unlisted: int = 0  # tasks that match the query only in text that Browse does not search
    damaged_backups: int = 0
    query: str = ""
    longer_words: Counter[str] = field(default_factory=Counter)  # the tasks that match by each
    rejected: list[RejectedRow] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not self.tasks and not self.rejected

    @property
    def subject(self) -> str:
        if self.tasks:
            return count(len(self.tasks), "task")
        return count(len(self.rejected), "rejected row")

    @property
    def counts(self) -> dict[str, int]:
        return {
            "tasks": len(self.tasks),
            "trajectories": self.trajectories,
            "judgements": self.judgements,
        }

    def warning(self) -> str:
        rows = count(len(self.rejected), "rejected row")
        if self.rejected and not self.tasks:
            return f"No task matches. This destroys {rows} in this project. It cannot be undone."
        text = (
            f"This destroys {counted_things(self.counts)}: in this project, its backups, its runs "
            "and the shared folder, and on each other workstation at its next sync. "
            "It cannot be undone."
        )
        if self.unlisted:
            text += (
                f" In {count(self.unlisted, 'task')}, the words are only in text that a search "
                "passes over, such as a reference, metadata or something withdrawn."
            )
        if self.longer_words:
            text += (
                f" In {count(self.longer_words.total(), 'task')}, the query is only inside a "
                "longer word. Put it in double quotes to match whole words only."
            )
        if self.rejected:
            text += f" It also deletes {rows} that the query matches."
        if self.damaged_backups:
            text += f" It also deletes {count(self.damaged_backups, 'damaged backup')}."
        return text

    def listed_examples(self) -> list[str]:
        words = [
            f"Inside a longer word, in {count(tasks, 'task')}: {word}"
            for word, tasks in self.longer_words.most_common(_EXAMPLES)
        ]
        rows = [f"Rejected row: {row.excerpt(self.query)}" for row in self.rejected[:_EXAMPLES]]
        return [
            *_with_rest(self.examples, len(self.tasks)),
            *_with_rest(words, len(self.longer_words)),
            *_with_rest(rows, len(self.rejected)),
        ]


def _with_rest(shown: list[str], total: int) -> list[str]:
    more = total - len(shown)
    return [*shown, f"and {more:,} more"] if more else shown


@dataclass
class EraseReport:
    """What an erasure removed, and the places that it could not reach."""

    tasks: int = 0
    trajectories: int = 0
    judgements: int = 0
    media: int = 0  # files
    rejected_rows: int = 0  # that the query matched
    trained_runs: list[str] = field(default_factory=list)
    paused_runs: list[str] = field(default_factory=list)
    out_of_reach: list[str] = field(default_factory=list)  # sentences, as are the next two
    problems: list[str] = field(default_factory=list)  # places that it should have reached
    notes: list[str] = field(default_factory=list)

    def summary(self) -> str:
        things = {name: getattr(self, name) for name in ("tasks", "trajectories", "judgements")}
        rows = count(self.rejected_rows, "rejected row")
        if self.rejected_rows and not self.tasks:
            return f"Erased {rows}. No task matches"
        if not self.tasks:
            return "No task matches. An earlier erasure was taken up again"
        erased = f"Erased {counted_things(things | {'media files': self.media})}"
        return f"{erased}. The query also matched {rows}" if self.rejected_rows else erased

    def remarks(self) -> list[str]:
        if not self.paused_runs:
            return self.notes
        names = ", ".join(self.paused_runs)
        return [f"Paused {names}. A resumed run goes on without the erased tasks", *self.notes]


def plan_erasure(store: Store, wanted: TaskFilter, progress: Progress = no_progress) -> ErasurePlan:
    """Finds withdrawn tasks too, and those that a restore has left only in a backup."""

    progress = in_stage(progress, "Searching")
    query = wanted.filters.query
    plan = ErasurePlan(damaged_backups=len(damaged_remains(store.folder)), query=query)
    if wanted.is_query_alone:  # a rejected row has nothing that another filter could pass
        plan.rejected = list(matching_rows(store, query, progress))
    refusal = None
    try:
        shown = matching.shown_matches(store, wanted, progress)
        hidden = matching.hidden_matches(store, wanted, progress) - shown
        _add_tasks(plan, store, wanted, shown | hidden)
        plan.longer_words.update(matching.longer_words(store, query, hidden, progress))
        plan.unlisted = len(hidden) - plan.longer_words.total() if query else 0
    except NoSuchImport as error:
        refusal = error
    for backup in _undone_backups(store):
        with suppress(PrefdeskError):  # it is damaged, or lacks the import
            numbers = _numbers_only_in(backup, store)
            found = matching.scanned_matches(backup, wanted, numbers, progress, unindexed=True)
            _add_tasks(plan, backup, wanted, found)
            plan.longer_words.update(matching.longer_words(backup, query, found, progress))
    if refusal and not plan.tasks:
        raise refusal
    if plan.is_empty and not is_purge_due(store):
        require_known(store, wanted.filters, lambda: progress(1))
    _refuse_shared_rubrics(store, plan.tasks)
    return plan


def erase(
    store: Store, plan: ErasurePlan, by: str, progress: Progress = no_progress
) -> EraseReport:
    """Once its tombstone is written the tasks are gone, and a cancel only puts off the purge.

    With an empty plan, it finishes an earlier erasure, or else refuses.
    """
    missed: list[str] = []
    if not plan.is_empty:
        with import_lock(store, lambda: progress(0, "Waiting for an import")):
            progress(0, "Erasing")
            if plan.tasks:
                _write_tombstone(store, plan, by)
            try:
                delete_rows(plan.rejected)
            except (PrefdeskError, OSError) as error:
                missed.append(f"The rejected rows may still be there: {describe(error)}")
    elif not is_purge_due(store):
        raise PrefdeskError("No task matches, withdrawn or not. Nothing was erased")
    purged = purge(store, progress)
    report = EraseReport(
        len(plan.tasks),
        plan.trajectories,
        plan.judgements,
        media=purged.media,
        trained_runs=purged.trained_runs,
        paused_runs=purged.paused_runs,
        rejected_rows=0 if missed else len(plan.rejected),
        problems=[*missed, *purged.problems],
        notes=purged.notes,
    )
    _reach_shared_folder(store, report, progress)
    report.out_of_reach = list(_out_of_reach(store, purged))
    if plan.rejected and shared_folder(store):
        report.out_of_reach.append("Rejected rows on other workstations: repeat the query there")
    return report


def _write_tombstone(store: Store, plan: ErasurePlan, by: str) -> None:
    db = store.db
    numbers = [n for (n,) in db.rows(f"SELECT * FROM {_NUMBERS}", (json.dumps(plan.tasks),))]
    leaked = store.placements.leaked_relatives(numbers)
    with db.writing():
        media = sorted(media_named(task_contents(db, plan.tasks)))
        body = {"by": by, "tasks": plan.tasks, "media": media, "imports": plan.imports}
        body["leaked"] = leaked
        record = Record(db, "erase", body)
        record.seal()
        apply_tombstone(db, record.n, Tombstone.parse(body))


def _add_tasks(
    plan: ErasurePlan, store: Store, wanted: TaskFilter, numbers: Collection[int]
) -> None:
    planned = set(plan.tasks)
    tasks = [task for task in matching.task_ids(store, numbers) if task not in planned]
    given = (json.dumps(tasks),)
    plan.tasks += tasks
    counting = "SELECT count(*) FROM {} WHERE task IN " + _NUMBERS
    plan.trajectories += store.db.value(counting.format("trajectories"), given)
    plan.judgements += store.db.value(counting.format("judgements"), given)
    for task in tasks[: _EXAMPLES - len(plan.examples)]:
        body = store.db.value("SELECT body FROM tasks WHERE id = ?", (task,))
        words = " ".join(Task(**json.loads(body)).steps[-1].text.split())
        is_long = len(words) > _EXAMPLE_LENGTH
        plan.examples.append(f"{words[:_EXAMPLE_LENGTH]}…" if is_long else words or "(no text)")
    if wanted.is_whole_import and not plan.imports:
        plan.imports = [find_import(store, wanted.import_name)]


def _undone_backups(store: Store) -> Iterator[Store]:
    """The backups with work that the project lacks. Each is open until the next is asked for."""
    for named in backup_files(store.folder):
        last = peek(named.path, LAST_RECORD)
        sql = "SELECT 1 FROM records WHERE clock = ? AND id = ?"
        if last and not store.db.value(sql, last):
            with suppress(PrefdeskError), Store(store.folder, backup=named.path) as backup:
                yield backup


def _numbers_only_in(backup: Store, store: Store) -> set[int]:
    """Of the backup's tasks that have something from a record which the project lacks."""
    rows = backup.db.rows("SELECT n, id FROM records WHERE clock NOT NULL")
    lacking = json.dumps([n for n, name in rows if record_number(store.db, name) is None])
    sql = """SELECT thing FROM entries WHERE +kind = 'tasks' AND record IN {0}
             UNION SELECT task FROM judgements WHERE record IN {0}"""
    return {n for (n,) in backup.db.rows(sql.format(_GIVEN), (lacking, lacking))}


def _refuse_shared_rubrics(store: Store, tasks: list[str]) -> None:
    """A task's own rubric goes with it, and a grade cannot be read without its rubric."""
    given = json.dumps(tasks)
    others = store.db.rows(
        f"""SELECT DISTINCT t.id FROM rubrics AS r CROSS JOIN judgements AS j ON j.rubric = r.name
            CROSS JOIN tasks AS t ON t.n = j.task
            WHERE r.task IN {_GIVEN} AND json_extract(j.body, '$.version') = r.id
            AND t.id NOT IN {_GIVEN}""",
        (given, given),
    )
    if others:
        together = ",".join([*tasks, *(task for (task,) in others)])
        raise BadInput(
            f"The own rubric of one of these tasks also grades {count(len(others), 'other task')}. "
            f"Erase them together, with the filter task={together}"
        )


def _reach_shared_folder(store: Store, report: EraseReport, progress: Progress) -> None:
    if folder := shared_folder(store):
        try:
            synced = exchange(store, folder, progress)
        except (PrefdeskError, OSError) as error:
            report.problems.append(
                "The shared folder was not reached, and neither were the other workstations. "
                f"The next sync does that. {describe(error)}"
            )
        else:
            report.problems += [each for each in synced.not_erased if each not in report.problems]


def _out_of_reach(store: Store, purged: Purged) -> Iterator[str]:
    if purged.trained_runs:
        names = ", ".join(purged.trained_runs)
        yield f"The weights and checkpoints of these runs, which may have learned them: {names}"
    if purged.server_runs:
        yield f"What these runs may have sent to a server: {', '.join(purged.server_runs)}"
    yield "Exports, exported models and bundle files made earlier, and the files that were imported"
    shared = shared_folder(store)
    for (folder,) in store.db.rows("SELECT DISTINCT folder FROM bundles ORDER BY 1"):
        if folder != str(shared):
            yield f"The folder {folder}, until you sync with it again"
    has_peers = store.db.value("SELECT count(DISTINCT copy) > 1 FROM records")
    if has_peers or store.db.value("SELECT 1 FROM bundles LIMIT 1"):
        yield "Each other workstation, until its next sync"
