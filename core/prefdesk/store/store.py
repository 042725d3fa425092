"""An open project folder."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.judgement import KINDS, Grade, Judgement, Preference, Response
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.request import Request
from prefdesk.domain.roles import is_repeat
from prefdesk.domain.roster import Roster
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.splits.placement import Placement
from prefdesk.domain.study.batch import BATCH_EVENTS, Batches
from prefdesk.domain.study.event import Event
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadInput, PrefdeskError, suggest
from prefdesk.store import settings_history
from prefdesk.store.bodies import stored_task, stored_trajectory
from prefdesk.store.details import Details
from prefdesk.store.erasure.rows import without_erased_drafts
from prefdesk.store.events import Events
from prefdesk.store.folder.foreign_links import refuse_foreign_links
from prefdesk.store.folder.own_names import DATABASE as DATABASE
from prefdesk.store.folder.own_names import SHARED_NOTE as SHARED_NOTE
from prefdesk.store.pilots import in_pilots
from prefdesk.store.queries.judge_names import JudgeNames
from prefdesk.store.records import Record
from prefdesk.store.schema import SCHEMA, views
from prefdesk.store.splits.placements import Placements
from prefdesk.store.sqlite.connecting import Damaged
from prefdesk.store.sqlite.database import Database
from prefdesk.store.things import is_worded, judgement_thing, request_thing, rubric_thing
from prefdesk.system.files import clear_away
from prefdesk.system.progress import CancelCheck

COPY_FOLDER = "prefdesk-"  # in a shared folder, before the start of each copy's id
# Keys of the `local` table that a restore carries over.
SHARED_FOLDER, PSEUDONYM_SECRET = "shared folder", "pseudonym secret"
# In a project's folder, its cache or a run's folder.
_LOCKED_BY_SQLITE = re.compile(r".+\.db(-wal|-shm|-journal)?|open\.lock", re.IGNORECASE)


def is_project(folder: Path) -> bool:
    return (folder / DATABASE).is_file()


def refuse_database(path: Path) -> None:
    """Call it before reading or writing a file that the user named.

    On POSIX, closing a file drops every lock that this process holds on it. `LockGuard` keeps
    those that protect the WAL, but not those of another thread's transaction.
    """
    real = Path(os.path.realpath(path))
    if _LOCKED_BY_SQLITE.fullmatch(real.name) and any(map(is_project, real.parents[:3])):
        raise PrefdeskError(f"{path} is part of the project's own database. Choose another file")


def is_shared_folder(folder: Path) -> bool:
    return any(folder.glob(COPY_FOLDER + "[0-9a-f]" * 12))


def load_judgement(body: str) -> Judgement:
    fields = json.loads(body)
    return KINDS[fields["kind"]].parse(fields)


class Store:
    """An open project: its tasks, judgements, rubrics and settings.

    Belongs to the thread that opened it. Any number may be open on one project.
    """

    def __init__(
        self,
        folder: Path,
        *,
        create: bool = False,
        as_of: int | None = None,
        backup: Path | None = None,
    ) -> None:
        """With `as_of`, it reads the project as it stood at that clock, or with `backup`, then."""
        self.folder = folder.expanduser().resolve()
        self.media = self.folder / "media"
        self._rubrics: dict[str, Rubric] = {}
        self._batches: tuple[int | None, Batches] = None, Batches()  # as of the last event
        if self.folder.name == DATABASE or self.folder.is_file():
            raise PrefdeskError(f"{folder} is a file, and a project is a folder")
        if create and not is_project(self.folder) and is_shared_folder(self.folder):
            raise PrefdeskError(f"{folder} is a team's shared folder. A project needs its own")
        if create:
            self.folder.mkdir(parents=True, exist_ok=True)
        elif not backup and not is_project(self.folder):
            if any(self.folder.glob("backups/*.db")):
                raise Damaged(f"{self.folder / DATABASE} is missing")
            why = f"it has no {DATABASE}" if self.folder.exists() else "there is no such folder"
            raise PrefdeskError(f"{folder} is not a Prefdesk project: {why}")
        if not backup:
            refuse_foreign_links(self.folder)
        self.db = Database(
            backup or self.folder / DATABASE,
            SCHEMA,
            create=create,
            setup=views(as_of),
            present=not backup,
            frozen=bool(backup),
        )
        self.placements = Placements(self.db, None if backup else self.folder)
        self.details = Details(self.db)
        self.events = Events(self.db)
        self._is_snapshot = as_of is not None

    def close(self) -> None:
        self.placements.close()
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def name(self) -> str:
        return str(self.setting("name") or self.folder.name)

    def add_label(
        self,
        task: str,
        *judgements: Judgement,
        asks: Iterable[Request] = (),
        events: Sequence[Event] = (),
    ) -> int:
        """Judgements made here, of stored trajectories. On disk when this gives their clock."""
        with self.db.writing():
            record = Record(self.db, "label", {})
            n = self._task_number(task)
            record.add_to(n, [*map(judgement_thing, judgements), *map(request_thing, asks)])
            if any(map(is_worded, judgements)):
                record.mark_stale("SELECT ?", n)
            clock = record.seal()
            if events:
                self.events.append(events)
            return clock

    def add_rubric(self, rubric: Rubric) -> None:
        with self.db.writing():
            record = Record(self.db, "rubric", {})
            record.add([rubric_thing(rubric)])
            record.seal()

    def project_settings(self) -> ProjectSettings:
        return settings_history.project_settings(self.db)

    def change_project_settings(self, changes: Json) -> ProjectSettings:
        """Records only what differs, so that two people's changes to different keys both hold."""
        for key in changes.keys() - ProjectSettings.model_fields.keys():
            raise BadInput(f"unknown setting {key!r}: {suggest(key, ProjectSettings.model_fields)}")
        before = self.project_settings().dump()
        project_settings = ProjectSettings.parse(before | changes)
        for name in set(project_settings.rubrics) - set(before["rubrics"]):
            if name not in (known := self.rubric_versions()):
                raise BadInput(f"the project has no rubric {name!r}: {suggest(name, known)}")
        changed = {
            key: value for key, value in project_settings.dump().items() if value != before[key]
        }
        if changed:
            self.change_settings(**changed)
        return project_settings

    def roster(self) -> Roster:
        return Roster.of(settings_history.current(self.db))

    def batches(self) -> Batches:
        last = self.db.value("SELECT max(clock) FROM records WHERE kind = 'event'")
        if last != self._batches[0]:
            self._batches = last, Batches.of(self.events.of(*BATCH_EVENTS))
        return self._batches[1]

    def past_members(self) -> list[str]:
        """The name of everyone who was ever on the roster."""
        history = settings_history.changes(self.db)
        return [member.name for changes in history for member in Roster.of(changes).members]

    def change_settings(self, **values: Any) -> None:
        with self.db.writing():
            Record(self.db, "settings", values).seal()

    def setting(self, key: str) -> Any:
        return settings_history.current(self.db).get(key)

    def settings_under(self, prefix: str) -> Json:
        """Those whose keys start with the prefix, without it."""
        found = settings_history.current(self.db).items()
        return {key.removeprefix(prefix): value for key, value in found if key.startswith(prefix)}

    def local(self, key: str) -> Any:
        """A value of this copy alone, outside the project's history."""
        return json.loads(self.db.value("SELECT value FROM local WHERE key = ?", (key,)) or "null")

    def set_local(self, key: str, value: Any) -> None:
        with self.db.writing():
            text = to_json(without_erased_drafts(self.db, value))
            self.db.execute("INSERT OR REPLACE INTO local VALUES (?, ?)", (key, text))

    def clock(self) -> int:
        """Grows with each record that shows here. It means nothing to another copy."""
        return self.db.value("SELECT max(clock) FROM records") or 0

    def last_change(self) -> int:
        """A number that grows with every change other than a label, made in any process."""
        kinds = ("import", "settings", "rubric", "withdraw", "restore", "erase", "origin", "event")
        sql = "SELECT max(clock) FROM records WHERE kind = ?"
        return max(self.db.value(sql, (kind,)) or 0 for kind in kinds)

    def last_label_time(self) -> datetime | None:
        at = self.db.value(
            "SELECT at FROM records WHERE kind = 'label' ORDER BY clock DESC LIMIT 1"
        )
        return datetime.fromisoformat(at) if at else None

    def rubrics(self) -> list[Rubric]:
        rows = self.db.rows("SELECT body FROM live_rubrics ORDER BY place")
        return [Rubric.parse(json.loads(body)) for (body,) in rows]

    def rubric(self, version: str) -> Rubric:
        if version not in self._rubrics:
            body = self.db.value("SELECT body FROM rubrics WHERE id = ?", (version,))
            self._rubrics[version] = Rubric.parse(json.loads(body))
        return self._rubrics[version]

    def criterion(self, judgement: Judgement) -> Criterion | None:
        """As it was worded in the version that the judgement was given by."""
        if isinstance(judgement, Grade | Preference) and judgement.version and judgement.criterion:
            return self.rubric(judgement.version).criterion(judgement.criterion)
        return None

    def asked(self, judgement: Judgement) -> Criterion | ExtraQuestion | None:
        """Its criterion, or the extra question that it answers if the form still has that."""
        if isinstance(judgement, Response):
            questions = self.project_settings().questions
            return next((each for each in questions if each.id == judgement.question), None)
        return self.criterion(judgement)

    def rubric_versions(self, task: str | None = None) -> dict[str, list[Rubric]]:
        """By name, oldest first: the project's rubrics, or else one task's own."""
        found: dict[str, list[Rubric]] = {}
        sql = "SELECT name, body FROM live_rubrics WHERE task IS ? ORDER BY place"
        for name, body in self.db.rows(sql, (task,)):
            found.setdefault(name, []).append(Rubric.parse(json.loads(body)))
        return found

    def grades_by_version(self, rubric: str) -> dict[str, int]:
        sql = """SELECT json_extract(body, '$.version'), count(*) FROM standing
                 WHERE rubric = ? GROUP BY 1"""
        return dict(self.db.rows(sql, (rubric,)))

    def task_data(self, task: str, *, history: bool = False) -> TaskData:
        """Outside a snapshot its split is looked up only when asked for. Labelling never asks."""
        n = self._task_number(task)
        look_up = partial(self.placements.of_task, n)
        return self._task_data(n, history, look_up() if self._is_snapshot else look_up)

    def all_task_data(self, *, history: bool = False) -> Iterator[TaskData]:
        """Oldest first, as in every copy. `history` adds retracted and replaced judgements."""
        last = b""
        while page := self.db.rows(
            "SELECT n, place FROM live_tasks WHERE place > ? ORDER BY place LIMIT 500", (last,)
        ):
            last = page[-1][1]
            yield from self.task_data_numbered((n for n, _ in page), history=history)

    def cancellable_task_data(self, check_cancelled: CancelCheck) -> Iterator[TaskData]:
        """`check_cancelled` is called before each, and may raise to end a long scan."""
        for task_data in self.all_task_data():
            check_cancelled()
            yield task_data

    def task_data_numbered(
        self, numbers: Iterable[int], *, history: bool = False
    ) -> Iterator[TaskData]:
        """By the numbers that `browse.task_numbers` gives."""
        remaining = iter(numbers)
        sql = """SELECT value FROM json_each(?) CROSS JOIN tasks ON n = value
                 WHERE +record NOT IN unsealed"""
        while batch := list(islice(remaining, 500)):
            page = [n for (n,) in self.db.rows(sql, (to_json(batch),))]  # some may be erased by now
            placed = self.placements.of_tasks(page)
            yield from (self._task_data(n, history, placed[n]) for n in page)

    def judges(self) -> list[str]:
        """Everyone who ever judged here, whether or not any of it stands."""
        sql = "SELECT DISTINCT judge FROM judgements WHERE judge NOT NULL"
        return [name for (name,) in self.db.rows(sql)]

    def comparisons(self, task: str) -> list[Judgement]:
        """Its standing preferences and rankings but no repeats, oldest first. None if withdrawn."""
        sql = """SELECT body FROM standing WHERE task = (SELECT n FROM tasks WHERE id = ?)
                 AND +kind IN ('preference', 'ranking') ORDER BY place"""
        found = (load_judgement(body) for (body,) in self.db.rows(sql, (task,)))
        return [judgement for judgement in found if not is_repeat(judgement)]

    def task_count(self) -> int:
        number: int = self.db.value("SELECT count(*) FROM live_tasks")
        return number

    def withdrawn_count(self) -> int:
        number: int = self.db.value("SELECT count(*) FROM withdrawn WHERE kind != 'judgements'")
        return number

    def has_pairs(self) -> bool:
        sql = "SELECT 1 FROM live_trajectories GROUP BY task HAVING count(*) > 1 LIMIT 1"
        return bool(self.db.value(sql))

    def stats(self) -> Json:
        def by(column: str) -> dict[str, int]:
            return dict(
                self.db.rows(
                    f"""SELECT {column}, count(*) FROM standing WHERE {column} NOT NULL
                        GROUP BY 1 ORDER BY 2 DESC, 1"""
                )
            )

        with self.db.reading():
            return {
                "tasks": self.task_count(),
                "trajectories": self.db.value("SELECT count(*) FROM live_trajectories"),
                "judgements": by("kind"),
                "origins": by("origin"),
                "judges": JudgeNames(self).merged(by("judge")),
                "rubrics": len({rubric.rubric for rubric in self.rubrics()}),
                "requests": self.db.value("SELECT count(*) FROM live_requests"),
            }

    def _task_number(self, task: str) -> int:
        n: int | None = self.db.value("SELECT n FROM live_tasks WHERE id = ?", (task,))
        if n is None:
            raise PrefdeskError(f"{self.folder} has no task {task}")
        return n

    def _task_data(
        self, n: int, history: bool, placement: Placement | Callable[[], Placement]
    ) -> TaskData:
        def rows(view: str) -> list[Any]:
            return self.db.rows(f"SELECT n, body FROM {view} WHERE task = ? ORDER BY place", (n,))

        with self.db.reading():
            found = self.db.rows("SELECT id, body FROM tasks WHERE n = ?", (n,))
            if not found:
                raise PrefdeskError("A task was erased while it was being read. Try again")
            ((task_id, text),) = found
            view = "live_judgements" if history else "standing"
            judgements = tuple(load_judgement(body) for _, body in rows(view))
            judgements, pilots = in_pilots(task_id, judgements, self.events, self.batches)
            return TaskData(
                stored_task(text, self.details.of("tasks", n), placement),
                tuple(
                    stored_trajectory(task_id, body, self.details.of("trajectories", thing))
                    for thing, body in rows("live_trajectories")
                ),
                judgements,
                tuple(Request.parse(json.loads(body)) for _, body in rows("live_requests")),
                pilots,
            )


@contextmanager
def made_if_needed(folder: Path) -> Iterator[Store]:
    """If the block fails, a project that was made for it and has no records goes again."""
    place = folder.expanduser()
    before = set(place.iterdir()) if place.is_dir() else None
    is_new = not is_project(place)
    with Store(folder, create=True) as store:
        try:
            yield store
        except BaseException:
            if is_new and not store.db.value("SELECT count(*) FROM records"):
                store.close()
                if before is None:
                    clear_away(store.folder)
                else:
                    for path in {*place.glob(f"{DATABASE}*"), *place.glob("*.lock")} - before:
                        clear_away(path)
            raise
