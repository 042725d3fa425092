"""Appending to a project. Every change is one record, and merging two copies is their union."""

import platform
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from prefdesk.errors import BadInput
from prefdesk.model.case import Case
from prefdesk.model.content import Json, content_id, random_id, to_json
from prefdesk.model.judgement import Judgement, item_of
from prefdesk.model.rubric import Rubric
from prefdesk.store.database import Database


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Record:
    """A record that is being written. Call every method inside a write transaction."""

    TASKS = "SELECT thing FROM entries WHERE record = ? AND +kind = 'tasks'"

    def __init__(self, db: Database, kind: str, body: Json) -> None:
        self._db = db
        self.n = db.execute(
            "INSERT INTO records (id, kind, body) VALUES (?, ?, ?)",
            (random_id(), kind, to_json(body)),
        ).lastrowid
        self.added: Counter[str] = Counter()
        self.joined: Counter[str] = Counter()  # to an equal one that was there
        self.brings_news = False

    def add_rubric(self, rubric: Rubric) -> None:
        columns = {"name": rubric.rubric, "task": rubric.task, "body": to_json(rubric.dump())}
        self._add("rubrics", {"id": rubric.version}, columns)

    def add_case(self, case: Case) -> None:
        """Adds all of the case, or raises BadInput before adding any of it."""
        task = case.task
        self._refuse_reused_ids(task.id, case.judgements)
        n = self._add("tasks", {"id": task.id}, {"body": to_json(task.body)}, task.details)
        for trajectory in case.trajectories:
            key, body = {"task": n, "id": trajectory.id}, to_json(trajectory.body)
            self._add("trajectories", key, {"body": body}, trajectory.details)
        for judgement in case.judgements:
            self.add_judgement(n, judgement)
        for request in case.requests:
            columns = {
                "priority": request.priority,
                "item": " ".join(item_of(request.trajectories)),
                "body": to_json(request.dump()),
            }
            self._add("requests", {"task": n, "id": request.id}, columns)

    def add_judgement(self, task: int, judgement: Judgement) -> None:
        body = judgement.dump()
        columns = {
            "kind": judgement.kind,
            "judge": judgement.by,
            "origin": judgement.origin,
            "replaces": judgement.replaces,
            "item": " ".join(judgement.item or ()) or None,
            "tag": body.get("tag") or None,
            "rubric": body.get("rubric"),
            "body": to_json(body),
        }
        key = {"task": task, "id": judgement.id, "hash": content_id(body)}
        self._add("judgements", key, columns)

    def seal(self, **more: object) -> int:
        """Gives the record its place in history, which shows all it brings. Gives its clock."""
        copy = self._copy_id()
        # `clock` is a Lamport clock: it orders records from machines whose times disagree.
        clock: int = self._db.value(
            """UPDATE records SET copy = ?, at = ?, body = json_patch(body, ?),
               seq = (SELECT coalesce(max(seq), 0) + 1 FROM records WHERE copy = ?),
               clock = (SELECT coalesce(max(clock), 0) + 1 FROM records)
               WHERE n = ? RETURNING clock""",
            (copy, now(), to_json(more), copy, self.n),
        )
        return clock

    def mark_stale(self, tasks: str, value: object) -> None:
        """Has the search index read the tasks again. `tasks` is a query with one parameter."""
        self._db.execute(
            f"""INSERT INTO indexed SELECT *, ?, 0 FROM ({tasks}) WHERE 1
                ON CONFLICT DO UPDATE SET stale = excluded.stale""",
            (self.n, value),
        )

    def revisit(self, tasks: str, value: object) -> None:
        """For a sealed record that changed which trajectories these tasks have."""
        db = self._db
        self.mark_stale(tasks, value)
        if not db.value("SELECT 1 FROM withdrawn WHERE kind IN ('records', 'judgements') LIMIT 1"):
            return
        # A label made here is out of sight for as long as something that it judged is.
        labels = f"""SELECT n FROM judgements AS j WHERE task IN ({tasks})
                     AND (SELECT kind FROM records WHERE n = j.record) = 'label'"""
        db.execute(
            f"DELETE FROM withdrawn WHERE kind = 'judgements' AND thing IN ({labels})", (value,)
        )
        db.execute(
            f"""INSERT INTO withdrawn SELECT 'judgements', n FROM ({labels} AND EXISTS (
                    SELECT 1 FROM json_each(j.body, '$.shown') AS side WHERE side.value NOT IN (
                        SELECT id FROM live_trajectories WHERE task = j.task)))""",
            (value,),
        )

    def _copy_id(self) -> str:
        """A folder that was copied, moved or restored writes under a new id from then on."""
        path = self._db.path
        place = "copy " + content_id(platform.node(), str(path), path.stat().st_ino)
        copy: str | None = self._db.value("SELECT value FROM local WHERE key = ?", (place,))
        if copy is None:
            copy = random_id()
            self._db.execute("DELETE FROM local WHERE key LIKE 'copy %'")
            self._db.execute("INSERT INTO local VALUES (?, ?)", (place, copy))
        return copy

    def _refuse_reused_ids(self, task: str, judgements: Sequence[Judgement]) -> None:
        given: dict[str | None, str] = {}
        for judgement in judgements:
            digest = content_id(judgement.dump())
            stored = self._db.rows(
                """SELECT hash FROM judgements AS j
                   WHERE task = (SELECT n FROM tasks WHERE id = ?) AND id = ? AND EXISTS (
                       SELECT 1 FROM entries WHERE kind = 'judgements' AND thing = j.n
                       AND (+record = ? OR +record NOT IN hidden))""",
                (task, judgement.id, self.n),
            )
            repeated = given.setdefault(judgement.id, digest) != digest
            if repeated or (stored and (digest,) not in stored):
                raise BadInput(
                    f"id {judgement.id!r} already names a different judgement of this task. "
                    "To change a judgement, give the new one its own id and use 'replaces'"
                )

    def _add(self, table: str, key: Json, columns: Json, details: Sequence[Json] = ()) -> int:
        db = self._db
        match = " AND ".join(f"{name} = ?" for name in key)
        n: int | None = db.value(f"SELECT n FROM {table} WHERE {match}", tuple(key.values()))
        known = []
        if n is None:
            row = key | columns | {"record": self.n}
            marks = ", ".join("?" * len(row))
            sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
            n = db.execute(sql, tuple(row.values())).lastrowid
        else:
            known = db.rows(
                """SELECT record, details FROM entries WHERE kind = ? AND thing = ?
                   AND (+record = ? OR +record NOT IN hidden)""",
                (table, n, self.n),
            )
        if not known:
            self.added[table] += 1
            self.brings_news = True
        else:
            self.joined[table] += 1
        texts: list[str | None] = [to_json(fields) for fields in details if fields]
        for text in texts or [None]:
            if (self.n, text) in known:
                continue
            self.brings_news |= text is not None and all(text != seen for _, seen in known)
            db.execute(
                "INSERT INTO entries (record, kind, thing, details) VALUES (?, ?, ?, ?)",
                (self.n, table, n, text),
            )
        assert n is not None
        return n
