"""The queries behind the labelling queue. They read ids alone, never text."""

import json
from collections.abc import Iterator
from random import Random
from typing import Literal

from prefdesk.model.brief import MAX_SIDES
from prefdesk.model.content import ID_LENGTH
from prefdesk.model.judgement import Item, Judgement
from prefdesk.store.store import Store, load_judgement

Round = Literal["pairs", "rankings", "lone", "all"]

# The `+` keeps SQLite on the task's index, and off the judge's, which may be huge.
_MINE = "+judge = :judge AND +origin = 'person' AND item NOT NULL"
_SIDES = f"(length(item) + 1) / {ID_LENGTH + 1}"
_SIZE = "(SELECT count(*) FROM live_trajectories WHERE task = k.task)"
# From an index alone, to be quick. Counting what was retracted only changes the order.
_TOUCHED = """EXISTS (SELECT 1 FROM judgements WHERE task = k.task AND kind != 'skip'
                      AND +origin IN ('person', 'unknown') AND +judge IS NOT :judge)"""
_PAGE = 50


def _answered(sides: str) -> str:
    return f"""(SELECT count(DISTINCT item) FROM standing
                WHERE task = k.task AND {_MINE} AND {_SIDES} = {sides})"""


# Whether a task may have work left in a round. The queue decides; this spares it most tasks.
_UNFINISHED: dict[Round, str] = {
    "pairs": f"{_SIZE} * ({_SIZE} - 1) > 2 * {_answered('2')}",
    "rankings": f"{_SIZE} > 1 AND NOT {_answered(_SIZE)}",
    "lone": f"{_SIZE} = 1 AND NOT {_answered('1')}",
    "all": f"{_SIZE} > {_answered('1')}",
}


class ItemQueries:
    def __init__(self, store: Store, judge: str) -> None:
        self._store, self._db = store, store.db
        self._judge = {"judge": judge}

    def requested(self) -> Iterator[tuple[str, str, Item]]:
        """Task, request and item of each request that the judge has not answered.

        Those of a deleted run are passed over.
        """
        gone = json.dumps(self._store.deleted_runs())
        priority = self._db.value("SELECT max(priority) FROM requests")
        while priority is not None:
            last = 0
            while page := self._db.rows(
                f"""SELECT n, (SELECT id FROM tasks WHERE n = r.task), id, item
                    FROM live_requests AS r WHERE priority = :priority AND n > :last
                    AND {_SIDES} <= {MAX_SIDES} AND NOT EXISTS (
                        SELECT 1 FROM standing WHERE task = r.task AND item = r.item AND {_MINE})
                    AND NOT EXISTS (
                        SELECT 1 FROM json_each(:gone) WHERE key = json_extract(r.body, '$.run')
                        AND value >= (SELECT lamport FROM records WHERE n = r.record))
                    ORDER BY n LIMIT {_PAGE}""",
                self._judge | {"priority": priority, "last": last, "gone": gone},
            ):
                last = page[-1][0]
                yield from ((task, name, tuple(key.split())) for _, task, name, key in page)
            sql = "SELECT max(priority) FROM requests WHERE priority < ?"
            priority = self._db.value(sql, (priority,))

    def tasks(self, round_: Round, *, only_untouched: bool) -> Iterator[str]:
        """Once round, from where the judge last labelled."""
        start = self._db.value(
            """SELECT task FROM judgements WHERE judge = :judge AND origin = 'person'
               ORDER BY n DESC LIMIT 1""",
            self._judge,
        )
        for low, high in ((start or 0, 2**62), (0, start or 0)):
            # Along an index of trajectories, since the table of tasks is wide with their text.
            while page := self._db.rows(
                f"""SELECT task, (SELECT id FROM tasks WHERE n = k.task) FROM trajectories AS k
                    WHERE task >= :low AND task < :high GROUP BY task HAVING CASE
                        WHEN :untouched AND {_TOUCHED} THEN 0 ELSE {_UNFINISHED[round_]} END
                    ORDER BY task LIMIT {_PAGE}""",
                self._judge | {"low": low, "high": high, "untouched": only_untouched},
            ):
                yield from (task for _, task in page)
                low = page[-1][0] + 1

    def trajectories(self, task: str) -> list[str]:
        sql = """SELECT id FROM live_trajectories
                 WHERE task = (SELECT n FROM tasks WHERE id = ?) ORDER BY place"""
        return [trajectory for (trajectory,) in self._db.rows(sql, (task,))]

    def answered(self, task: str) -> set[Item]:
        sql = f"""SELECT item FROM standing
                  WHERE task = (SELECT n FROM tasks WHERE id = :task) AND {_MINE}"""
        return {tuple(key.split()) for (key,) in self._db.rows(sql, self._judge | {"task": task})}

    def task_sizes(self) -> dict[int, int]:
        """How many tasks have each number of trajectories."""
        return dict(
            self._db.rows(
                """SELECT size, count(*) FROM (
                       SELECT count(*) AS size FROM live_trajectories GROUP BY task)
                   GROUP BY size"""
            )
        )

    def known_items(self, small: int) -> list[tuple[int, int, str | None, str | None, int, int]]:
        """Counts the items that the judge answered or that wait in a request.

        Each row has a task's size, an item's sides, the task and the item, how many items it stands
        for, and how many of them are answered. Tasks up to `small` are counted together, unnamed.
        """
        return self._db.rows(
            f"""WITH known AS MATERIALIZED (
                    SELECT task, item, max(answered) AS answered,
                           (SELECT count(*) FROM live_trajectories WHERE task = r.task) AS size
                    FROM (SELECT task, item, 0 AS answered FROM live_requests
                          WHERE {_SIDES} <= {MAX_SIDES}
                          UNION ALL SELECT task, item, 1 FROM standing WHERE {_MINE}) AS r
                    GROUP BY task, item)
                SELECT size, {_SIDES},
                       iif(size > :small, (SELECT id FROM tasks WHERE n = task), NULL),
                       iif(size > :small, item, NULL), count(*), sum(answered)
                FROM known GROUP BY 1, 2, 3, 4""",
            self._judge | {"small": small},
        )

    def latest_answers(self, limit: int) -> list[tuple[str, Judgement]]:
        """Task and one judgement of each item, oldest first."""
        found: dict[tuple[str, str], Judgement] = {}
        last = 2**62
        while len(found) < limit and (
            page := self._db.rows(
                """SELECT n, (SELECT id FROM tasks WHERE n = s.task), item, body FROM standing AS s
                   WHERE judge = :judge AND origin = 'person' AND item NOT NULL AND n < :last
                   ORDER BY n DESC LIMIT :limit""",
                self._judge | {"last": last, "limit": limit},
            )
        ):
            last = page[-1][0]
            for _, task, item, body in page:
                if (task, item) not in found and len(found) < limit:
                    found[task, item] = load_judgement(body)
        return [(task, judgement) for (task, _), judgement in reversed(found.items())]


def drawn_tasks(store: Store, most: int, chooser: Random) -> list[str]:
    """At random."""
    last = store.db.value("SELECT max(n) FROM tasks") or 0
    drawn = json.dumps(chooser.sample(range(1, last + 1), min(most, last)))
    sql = "SELECT id FROM live_tasks WHERE n IN (SELECT value FROM json_each(?))"
    return [task for (task,) in store.db.rows(sql, (drawn,))]


def labelled_tasks(store: Store, after: int, most: int) -> tuple[list[str], int]:
    """Those with a judgement numbered above `after`, newest first, and the highest number."""
    last = store.db.value("SELECT max(n) FROM judgements") or 0
    rows = store.db.rows(
        """SELECT DISTINCT (SELECT id FROM tasks WHERE n = j.task) FROM live_judgements AS j
           WHERE n > ? AND n <= ? ORDER BY n DESC LIMIT ?""",
        (after, last, most),
    )
    return [task for (task,) in rows], last
