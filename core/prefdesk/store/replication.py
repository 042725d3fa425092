"""Records as they pass between copies: a head, then a line for each thing that the record brought.

A thing's line is `[table, task id, body, details]`. Ids are worked out again from the content, so a
line cannot put something under another thing's name. Only a video that was encoded on import is no
part of its episode's id: every copy keeps that of the earliest record.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.judgement import Judgement, judgement_class
from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.request import Request
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.event import Event
from prefdesk.domain.task import (
    FRAMES_HASH,
    Task,
    TaskDetails,
    Trajectory,
    TrajectoryDetails,
    check_frames_hash,
)
from prefdesk.errors import BadInput
from prefdesk.store import things
from prefdesk.store.corrections.origins import OriginCorrection
from prefdesk.store.erasure.tombstones import Erased, Tombstone, apply_tombstone, erasures_listed
from prefdesk.store.media import is_remote, is_stored_name
from prefdesk.store.records import Record, Stamp
from prefdesk.store.schema import ALL_THINGS, THINGS, UNATTACHED
from prefdesk.store.splits.histories import RecordedSplits
from prefdesk.store.sqlite.database import Database
from prefdesk.store.withdrawals import settle_withdrawal, withdrawable

_PAGE = 500
_TASK_FIELDS = {"prompt", "tools"}
_TRAJECTORY_FIELDS = {"text", "messages", *MEDIA_KINDS}
_BODY = " ".join(f"WHEN '{t}' THEN (SELECT body FROM {t} WHERE n = e.thing)" for t in ALL_THINGS)
_TASK = " ".join(f"WHEN '{t}' THEN (SELECT task FROM {t} WHERE n = e.thing)" for t in THINGS[2:])


# A line that has been checked, as a plain tuple, which costs little to pass between processes: its
# task's id ("" for a project's rubric), its thing, the trajectories and the rubric version that it
# refers to, and whether it can change what a search finds.
Line = tuple[str, things.Thing, Sequence[str], str | None, bool]


class RecordHead(Stamp):
    """The first line of a record in a bundle: its stamp, kind and body."""

    kind: Literal[
        "import", "label", "rubric", "settings", "withdraw", "restore", "erase", "origin", "event"
    ]
    body: Json


class TooEarly(Exception):
    """A record refers to something that has not arrived."""


def all_records(db: Database) -> list[int]:
    return [n for (n,) in db.rows("SELECT n FROM records WHERE clock NOT NULL ORDER BY clock")]


def earliest(db: Database, records: Sequence[int]) -> int:
    """The lowest Lamport time among them."""
    sql = "SELECT min(lamport) FROM records WHERE n IN (SELECT value FROM json_each(?))"
    return db.value(sql, (json.dumps(records),)) or 0


def record_number(db: Database, name: str) -> int | None:
    n: int | None = db.value("SELECT n FROM records WHERE id = ?", (name,))
    return n


def record_lines(db: Database, record: int, media: set[str]) -> Iterator[str]:
    """Adds the names of its media to `media`."""
    sql = "SELECT id, copy, seq, lamport, at, kind, body FROM records WHERE n = ?"
    ((*values, body),) = db.rows(sql, (record,))
    names = ("id", "copy_id", "seq", "lamport", "at", "kind")
    yield to_json(dict(zip(names, values, strict=True)) | {"body": json.loads(body)})
    last = 0
    size = _PAGE
    while size == _PAGE:
        page = db.rows(
            f"""SELECT n, kind, (SELECT id FROM tasks WHERE n = CASE kind {_TASK} END),
                       CASE kind {_BODY} END, details
                FROM entries AS e WHERE record = ? AND n > ? ORDER BY n LIMIT {_PAGE}""",
            (record, last),
        )
        size = len(page)
        for last, table, task, body, details in page:  # noqa: B007
            if table in ("tasks", "trajectories") and any(f'"{k}' in body for k in MEDIA_KINDS):
                fields = json.loads(body)
                media |= _media_of(Task(**fields) if table == "tasks" else Trajectory(task, fields))
            yield f'["{table}", {json.dumps(task)}, {body}, {details or "null"}]'


class IncomingRecord:
    """A record of another copy that is being added. Use it inside write transactions."""

    def __init__(self, db: Database, head: RecordHead) -> None:
        self._db = db
        self._head = head
        self._tasks: set[int] = set()  # of a label
        self._task: tuple[object, int] = None, 0
        self._is_worded = False
        self._erased = Erased(db, head.body)
        if any(record_number(db, name) is None for name in erasures_listed(head.body)):
            raise TooEarly
        is_withdrawal = head.kind in ("withdraw", "restore")
        self._withdraws = is_withdrawal and not self._erased.has(head.body.get("task"))
        if self._withdraws and withdrawable(db, head.body) is None:
            raise TooEarly
        self.record = Record(db, head.kind, head.body, head)

    def put(self, line: Line) -> None:
        """What it brings of an erased task is dropped."""
        task, thing, trajectories, version, is_worded = line
        if self._erased.has(task):
            return
        if thing[0] in UNATTACHED:
            self._task = thing[1][0], self.record.add([thing])
            return
        n = self._task_number(task)
        self._require(trajectories)
        sql = "SELECT 1 FROM rubrics WHERE id = ?"
        if version is not None and not self._db.value(sql, (version,)):
            raise TooEarly
        if thing[0] == "judgements" and self._head.kind == "label":
            self._tasks.add(n)
            self._is_worded |= is_worded
        self.record.add_to(n, [thing])

    def seal(self) -> None:
        record = self.record
        kind = self._head.kind
        record.seal()
        if kind == "import":
            record.revisit(Record.TASKS, record.n)
        elif kind == "erase":
            apply_tombstone(self._db, record.n, Tombstone.parse(self._head.body))
        elif self._withdraws:
            settle_withdrawal(self._db, record, self._head.body)
        for task in self._tasks:
            record.hide_orphans("SELECT ?", task)
            if self._is_worded:
                record.mark_stale("SELECT ?", task)

    def _task_number(self, task: str) -> int:
        if task != self._task[0]:
            n = self._db.value("SELECT n FROM tasks WHERE id = ?", (task,))
            if n is None:
                raise TooEarly
            self._task = task, n
        return self._task[1]

    def _require(self, trajectories: Sequence[str]) -> None:
        sql = "SELECT 1 FROM trajectories WHERE task = ? AND id = ?"
        if not all(self._db.value(sql, (self._task[1], name)) for name in set(trajectories)):
            raise TooEarly


def check_head(fields: Any) -> RecordHead:
    head = RecordHead.parse(fields)
    _check_body(head)
    return head


def check_line(line: Any) -> Line:
    """All the checks that need no project. Raises BadInput."""
    try:
        table, task, body, details = line
        if table not in ALL_THINGS or not body:
            raise ValueError(table)
        if table in UNATTACHED:
            return _own(table, body, details)
        if not isinstance(task, str) or not task.isascii():
            raise ValueError(task)
        return _of_task(table, task, body, details)
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise BadInput(f"has a line that is no thing of a project: {error!r:.100}") from None


def _own(table: str, body: Json, details: Json | None) -> Line:
    if table == "rubrics":
        rubric = Rubric.parse(body)
        return rubric.task or "", things.rubric_thing(rubric), (), None, False
    if table == "events":
        event = Event.parse(body)
        if any(body.get(name) != value for name, value in vars(event).items()):
            raise ValueError(table)
        return event.task or "", things.event_thing(body), (), None, False
    if not body.keys() <= _TASK_FIELDS:
        raise ValueError(table)
    task = Task(**body, details=(TaskDetails.parse(details).dump(),) if details else ())
    if not isinstance(task.prompt, str):  # plain text is always one sound step, without media
        _media_of(task)
    return task.id, things.task_thing(task), (), None, False


def _of_task(table: str, task: str, body: Json, details: Json | None) -> Line:
    if table == "trajectories":
        if FRAMES_HASH in body:
            check_frames_hash(body)
        elif not body.keys() <= _TRAJECTORY_FIELDS:
            raise ValueError(table)
        given = (TrajectoryDetails.parse(details).dump(),) if details else ()
        trajectory = Trajectory(task, body, given)
        if not isinstance(body.get("text"), str):
            _media_of(trajectory)
        return task, things.trajectory_thing(trajectory), (), None, False
    if table == "requests":
        request = Request.parse(body)
        return task, things.request_thing(request), request.trajectories, None, False
    judgement: Judgement = judgement_class(body.get("kind")).parse(body)
    if judgement.id is None:
        raise ValueError("id")
    judged = tuple({name for name, _ in judgement.targets}.union(judgement.shown or ()))
    version = vars(judgement).get("version")
    return task, things.judgement_thing(judgement), judged, version, things.is_worded(judgement)


def _check_body(head: RecordHead) -> None:
    about = head.body
    is_named = isinstance(about.get("file"), str) and isinstance(about.get("added"), dict)
    if head.kind == "import" and not is_named:
        raise BadInput("has an import that does not say what it added")
    if head.kind == "import" and "splits" in about:
        RecordedSplits.parse(about["splits"])
    if head.kind == "erase":
        Tombstone.parse(about)
    if head.kind == "origin":
        OriginCorrection.parse(about)


def _media_of(thing: Task | Trajectory) -> set[str]:
    """Refuses a name that could lead out of the project's own media."""
    parts = (part for step in thing.steps for part in step.parts)
    found = {p.media for p in parts if p.media and not is_remote(p.media)}
    for name in found:
        if not is_stored_name(name):
            raise BadInput(f"names the file {name!r:.100}, which is no stored media")
    return found
