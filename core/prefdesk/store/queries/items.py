"""The queries behind the labelling queue. They read ids alone, never text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from prefdesk.domain.content import ID_LENGTH, to_json
from prefdesk.domain.gold import TAKES_BACK
from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import GROUND_TRUTH, REPEAT, RULING
from prefdesk.domain.study.batch import BATCH_EVENTS
from prefdesk.store.joining import ready_tasks
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.queries.on_request import OrdinaryTrajectories, is_ordinary
from prefdesk.store.queries.run_names import closed_runs
from prefdesk.store.queries.shown_rulings import shown_rulings
from prefdesk.store.store import Store, load_judgement

Round = Literal["pairs", "rankings", "lone", "all"]
# Work is dealt to a team in buckets, each named by the first digits of an id: the task's for
# the items among its first few trajectories, and for a later item that of its newest trajectory.
BUCKET_DIGITS = 3
TOGETHER = 10


def _flagged(*keys: str) -> str:
    tests = " OR ".join(f"json_type(body, '$.meta.{key}') IS 'true'" for key in keys)
    return f"""(instr(body, '"meta"') AND ({tests}))"""


_IS_RULING = _flagged(RULING, GROUND_TRUTH)
_NAMES = "(SELECT value FROM json_each(:names))"
# A person's own word on an item. Rulings and repeats stand apart from that.
# The `+` keeps SQLite on the task's index, and off the judge's, which may be huge.
_FIRST_WORD = f"item NOT NULL AND NOT {_flagged(RULING, GROUND_TRUTH, REPEAT)}"
ANSWER = f"+origin = 'person' AND {_FIRST_WORD}"
MINE = f"+judge IN {_NAMES} AND {ANSWER}"
SIDES = f"(length(item) + 1) / {ID_LENGTH + 1}"
# These are about a request named `r`.
PURPOSE = "json_extract(r.body, '$.purpose')"
RULING_ON = f"""(SELECT body FROM standing WHERE task = r.task AND item = r.item
                 AND +kind != 'skip' AND {_IS_RULING} ORDER BY place DESC LIMIT 1)"""
RULED = f"({RULING_ON} NOT NULL)"
_ENDED = f"json_extract(body, '$.meta.{TAKES_BACK}')"
NOT_TAKEN_BACK = f"""({PURPOSE} != 'gold' OR json_type(r.body, '$.meta.{TAKES_BACK}') IS NULL
    AND NOT EXISTS (SELECT 1 FROM live_requests
                    WHERE task = r.task AND item = r.item AND {_ENDED} = r.id))"""
ASKABLE = f"""{SIDES} <= {MAX_SIDES} AND {NOT_TAKEN_BACK} AND NOT EXISTS (
    SELECT 1 FROM json_each(:gone)
    WHERE key = coalesce(json_extract(r.body, '$.run_id'), json_extract(r.body, '$.run'))
    AND value >= (SELECT lamport FROM records WHERE n = r.record))"""
_UNANSWERED = (
    f"NOT EXISTS (SELECT 1 FROM standing WHERE task = r.task AND item = r.item AND {MINE})"
)

_SIZE = "(SELECT count(*) FROM live_trajectories WHERE task = k.task)"
_ORDINARY_SIZE = f"""(SELECT count(*) FROM live_trajectories AS side
                      WHERE task = k.task AND {is_ordinary("side.n")})"""
# From an index alone, to be quick. Counting what was retracted only changes the order.
_OTHERS = f"""FROM all_judgements WHERE task = k.task AND kind != 'skip'
              AND +origin IN ('person', 'unknown') AND coalesce(judge, '') NOT IN {_NAMES}"""
_TOUCHED = f"""EXISTS (SELECT 1 {_OTHERS})
               AND (:overlap = 1 OR (SELECT count(DISTINCT judge) {_OTHERS}) >= :overlap)"""
# Another's skip can pass on an item of a bucket that is not one's own.
_IN_SHARE = f"""(
    (SELECT substr(id, 1, {BUCKET_DIGITS}) FROM tasks WHERE n = k.task)
        IN (SELECT value FROM json_each(:buckets))
    OR count(*) > {TOGETHER}
    OR EXISTS (SELECT 1 FROM judgements WHERE task = k.task AND kind = 'skip'))"""
_DEALING_EVENTS = to_json([each.model_fields["kind"].default for each in BATCH_EVENTS])
_PAGE = 50
_STRIDE = 2000  # tasks that one query may look at, where it could pass over many


def _unfinished(round_: Round, *, shared: bool) -> str:
    """Whether a task may have work left in a round. It spares the queue most tasks."""

    def closed(sides: str) -> str:
        these = f"standing WHERE task = k.task AND {SIDES} = {sides}"
        if not shared:
            return f"(SELECT count(DISTINCT item) FROM {these} AND {MINE})"
        return f"""(SELECT count(*) FROM (
            SELECT 1 FROM {these} AND {ANSWER} GROUP BY item HAVING max(judge IN {_NAMES})
            OR count(DISTINCT name_key(judge)) - max(kind = 'skip') >= :overlap))"""

    return {
        "pairs": f"{_SIZE} * ({_SIZE} - 1) > 2 * {closed('2')}",
        "rankings": f"{_SIZE} > 1 AND NOT {closed(_SIZE)}",
        "lone": f"{_ORDINARY_SIZE} = 1 AND {_SIZE} > {closed('1')}",
        "all": f"{_SIZE} > {closed('1')}",
    }[round_]


@dataclass(frozen=True)
class MemberShare:
    """Which part of the items is one team member's to label."""

    buckets: Sequence[str]
    overlap: int


class Requested(NamedTuple):
    """A request as the queue reads it, with whether its item has a ruling."""

    task: str
    id: str
    item: Item
    purpose: str
    priority: int
    is_ruled: bool


class ItemQueries:
    """Finds the items that one judge may be offered, and those that they have answered."""

    def __init__(self, store: Store, judge: str) -> None:
        self._store = store
        self._db = store.db
        self.names = spellings(store, judge)
        self._ordinary = OrdinaryTrajectories(store)
        self._judge = {"names": to_json(self.names), "gone": json.dumps(closed_runs(store))}
        self._judge |= self._ordinary.parameters
        self.ready = ready_tasks(store)  # during a join, the only tasks to offer
        self._is_ready = "1" if self.ready is None else f"task IN ({json.dumps(self.ready)[1:-1]})"
        self._gold: list[int] = []
        self._last_request = 0

    def requested(self) -> Iterator[tuple[str, str, Item]]:
        """Task, request and item of each request that the judge has not answered."""
        return ((r.task, r.id, r.item) for page in self.request_pages() for r in page)

    def request_pages(self, among: Sequence[str] | None = None) -> Iterator[list[Requested]]:
        """By priority, and perhaps only of some tasks. Those of a deleted run are passed over."""
        if among is not None:
            tasks = "SELECT n FROM tasks WHERE id IN (SELECT value FROM json_each(:among))"
            where = f"task IN ({tasks}) ORDER BY +priority DESC, n"
            yield self._requests(where, among=json.dumps(among))[0]
            return
        priority = self._db.value("SELECT max(priority) FROM requests")
        while priority is not None:
            last, where = 0, f"priority = :priority AND n > :last ORDER BY n LIMIT {_PAGE}"
            while (found := self._requests(where, priority=priority, last=last))[1]:
                page, last = found
                yield page
            sql = "SELECT max(priority) FROM requests WHERE priority < ?"
            priority = self._db.value(sql, (priority,))

    def gold(self) -> list[Requested]:
        """The gold items that have a right answer, and none yet from the judge."""
        # Requests may be many and are only ever added, so each is looked at once.
        last = self._db.value("SELECT max(n) FROM requests WHERE +record NOT IN unsealed") or 0
        sql = f"""SELECT n FROM requests AS r WHERE n > ? AND n <= ?
                  AND instr(body, '"gold"') AND {PURPOSE} = 'gold'"""
        self._gold += (n for (n,) in self._db.rows(sql, (self._last_request, last)))
        self._last_request = last
        where = "n IN (SELECT value FROM json_each(:gold)) ORDER BY n"
        return [r for r in self._requests(where, gold=json.dumps(self._gold))[0] if r.is_ruled]

    def tasks(
        self, round_: Round, *, only_untouched: bool, share: MemberShare | None = None
    ) -> Iterator[str | None]:
        """Once round, from where the judge last labelled. None is a chance to pause."""
        values = self._judge | {
            "untouched": only_untouched,
            "overlap": share.overlap if share else 1,
            "buckets": json.dumps(share.buckets if share else []),
        }
        names = self.names
        one_judge_is_enough = only_untouched and values["overlap"] == 1
        start, end = self._last_task(), self._db.value("SELECT max(n) + 1 FROM tasks") or 0
        for low, high in ((start, end), (0, start)):
            while low < high:
                reach = min(low + _STRIDE, high) if share or only_untouched else high
                if one_judge_is_enough and self._are_all_touched(low, reach, names):
                    low = reach
                    yield None
                    continue
                # Along an index of trajectories, since the table of tasks is wide with their text.
                page = self._db.rows(
                    f"""SELECT task, (SELECT id FROM tasks WHERE n = k.task) FROM trajectories AS k
                        WHERE task >= :low AND task < :high AND {self._is_ready}
                        GROUP BY task HAVING CASE
                            WHEN :untouched AND {_TOUCHED} THEN 0
                            WHEN NOT {_IN_SHARE if share else 1} THEN 0
                            ELSE {_unfinished(round_, shared=bool(share))} END
                        ORDER BY task LIMIT {_PAGE}""",
                    values | {"low": low, "high": reach},
                )
                yield from (task for _, task in page)
                low = page[-1][0] + 1 if len(page) == _PAGE else reach
                yield None

    def trajectories(self, task: str) -> list[str]:
        return trajectory_ids(self._store, task)

    def ordinary_trajectories(self, task: str) -> list[str]:
        """Without those that are judged only on request."""
        return self._ordinary.of(task)

    def is_closed(self, task: str, request: str) -> bool:
        """Whether the request's run has been deleted."""
        sql = f"""SELECT NOT ({ASKABLE}) FROM requests AS r
                  WHERE task = (SELECT n FROM tasks WHERE id = :task) AND id = :request"""
        return bool(self._db.value(sql, self._judge | {"task": task, "request": request}))

    def answered(self, task: str) -> set[Item]:
        return self._items(task, MINE)

    def repeated(self, task: str) -> set[Item]:
        return self._items(task, f"+judge IN {_NAMES} AND item NOT NULL AND {_flagged(REPEAT)}")

    def explained_tasks(self) -> set[str]:
        """Those on which the judge has been shown a ruling."""
        return set(shown_rulings(self._store, self.names[0]).values())

    def answers(self, task: str) -> dict[Item, list[tuple[str, bool]]]:
        """Everyone's, by item: the judge, and whether it is a skip."""
        found: dict[Item, list[tuple[str, bool]]] = {}
        sql = f"""SELECT item, coalesce(judge, ''), kind = 'skip' FROM standing
                  WHERE task = (SELECT n FROM tasks WHERE id = ?) AND {ANSWER}"""
        for key, judge, is_skip in self._db.rows(sql, (task,)):
            found.setdefault(tuple(key.split()), []).append((judge, bool(is_skip)))
        return found

    def latest_answers(self, limit: int) -> list[tuple[str, Judgement]]:
        """Task and one judgement of each item, oldest first."""
        found: dict[tuple[str, str], Judgement] = {}
        for name in self.names:
            last = 2**62
            while len(found) < limit and (
                page := self._db.rows(
                    f"""SELECT n, (SELECT id FROM tasks WHERE n = s.task), item, body
                        FROM standing AS s WHERE judge = ? AND stated_origin = 'person' AND {ANSWER}
                        AND n < ? ORDER BY n DESC LIMIT ?""",
                    (name, last, limit),
                )
            ):
                last = page[-1][0]
                for _, task, item, body in page:
                    if (task, item) not in found and len(found) < limit:
                        found[task, item] = load_judgement(body)
        return [(task, judgement) for (task, _), judgement in reversed(found.items())]

    def changed_elsewhere(self, after: int, own: Sequence[int]) -> set[str]:
        """Tasks where the judge's answers changed after a clock, but for the `own` clocks."""
        self.names = spellings(self._store, self.names[0])  # a sync may have brought another
        self._judge["names"] = to_json(self.names)
        rows = self._db.rows(
            f"""SELECT DISTINCT (SELECT id FROM tasks WHERE n = j.task)
                FROM records AS r CROSS JOIN judgements AS j ON j.record = r.n
                WHERE r.kind = 'label' AND clock > :after
                AND clock NOT IN (SELECT value FROM json_each(:own)) AND EXISTS (
                    SELECT 1 FROM judgements WHERE task = j.task AND id IN (j.id, j.replaces)
                    AND +judge IN {_NAMES} AND +origin = 'person' AND kind != 'retract'
                    AND NOT {_IS_RULING})""",
            self._judge | {"after": after, "own": json.dumps(own)},
        )
        return {task for (task,) in rows}

    def _items(self, task: str, where: str) -> set[Item]:
        sql = f"""SELECT item FROM standing
                  WHERE task = (SELECT n FROM tasks WHERE id = :task) AND {where}"""
        return {tuple(key.split()) for (key,) in self._db.rows(sql, self._judge | {"task": task})}

    def _are_all_touched(self, low: int, high: int, names: Sequence[str]) -> bool:
        """Whether each of these tasks has a judgement of `_OTHERS`, by one pass along an index."""
        # With `IN` for these comparisons it takes twice as long.
        not_mine = " AND coalesce(judge, '') != ?" * len(names)
        sql = f"""SELECT count(DISTINCT task) FROM all_judgements WHERE task >= ? AND task < ?
                  AND kind != 'skip' AND (+origin = 'person' OR +origin = 'unknown'){not_mine}"""
        return bool(self._db.value(sql, (low, high, *names)) == high - max(low, 1))

    def _last_task(self) -> int:
        sql = """SELECT task FROM judgements WHERE judge = ? AND origin = 'person'
                 ORDER BY n DESC LIMIT 1"""
        return self._db.value(sql, self.names[:1]) or 0

    def _requests(self, where: str, **values: object) -> tuple[list[Requested], int]:
        """The open ones among those that `where` picks, and the number of the last it picks."""
        rows = self._db.rows(
            f"""SELECT n, {self._is_ready} AND {ASKABLE} AND {_UNANSWERED},
                       (SELECT id FROM tasks WHERE n = r.task),
                       id, item, {PURPOSE}, priority, {RULED}
                FROM live_requests AS r WHERE {where}""",
            self._judge | values,
        )
        found = [
            Requested(task, name, tuple(key.split()), purpose, priority, bool(is_ruled))
            for _, is_open, task, name, key, purpose, priority, is_ruled in rows
            if is_open
        ]
        return found, rows[-1][0] if rows else 0


def trajectory_ids(store: Store, task: str) -> list[str]:
    sql = """SELECT id FROM live_trajectories
             WHERE task = (SELECT n FROM tasks WHERE id = ?) ORDER BY place"""
    return [trajectory for (trajectory,) in store.db.rows(sql, (task,))]


def reopened_tasks(store: Store, after: int) -> list[str] | None:
    """Those that may have gained work since a clock. None if any may have, or too many to list."""
    kinds = "kind IN ('settings', 'withdraw', 'restore', 'origin')"
    if store.db.value(f"SELECT 1 FROM records WHERE {kinds} AND clock > ?", (after,)):
        return None
    sql = """SELECT 1 FROM events AS e WHERE kind IN (SELECT value FROM json_each(?))
             AND (SELECT clock FROM records WHERE n = e.record) > ?"""
    if store.db.value(sql, (_DEALING_EVENTS, after)):
        return None
    recent = "SELECT n FROM records WHERE clock > :after"
    rows = store.db.rows(
        f"""SELECT (SELECT id FROM tasks WHERE n = thing) FROM entries
            WHERE record IN ({recent} AND kind = 'import') AND +kind = 'tasks'
            UNION ALL SELECT (SELECT id FROM tasks WHERE n = task) FROM judgements
            WHERE record IN ({recent}) AND (kind = 'skip' OR +replaces NOT NULL)
            UNION ALL SELECT (SELECT id FROM tasks WHERE n = task) FROM requests
            WHERE record IN ({recent} AND kind = 'label')
            LIMIT {_STRIDE}""",
        {"after": after},
    )
    return list(dict.fromkeys(task for (task,) in rows)) if len(rows) < _STRIDE else None


def drawn_tasks(store: Store, most: int, rng: Random) -> list[str]:
    """At random."""
    last = store.db.value("SELECT max(n) FROM tasks") or 0
    drawn = json.dumps(rng.sample(range(1, last + 1), min(most, last)))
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
