"""What audits ask of the store, besides their pairs' votes."""

from prefdesk.domain.judgement import Item
from prefdesk.store.store import Store


def runs_labelled_since(store: Store, clock: int) -> set[str]:
    """The ids of the runs whose audit pairs have been judged or skipped after that time."""
    sql = """SELECT DISTINCT json_extract(q.body, '$.run_id') FROM records AS r
             CROSS JOIN judgements AS j ON j.record = r.n
             CROSS JOIN requests AS q ON q.task = j.task AND q.item = j.item
             WHERE r.clock > ? AND json_extract(q.body, '$.purpose') = 'audit'"""
    return {run for (run,) in store.db.rows(sql, (clock,)) if run}


def skipped_items(store: Store, task: str) -> set[Item]:
    sql = """SELECT item FROM standing WHERE task = (SELECT n FROM tasks WHERE id = ?)
             AND +kind = 'skip' AND item NOT NULL"""
    return {tuple(item.split()) for (item,) in store.db.rows(sql, (task,))}


def is_live(store: Store, task: str) -> bool:
    """Whether the project has the task, and has not withdrawn it."""
    return bool(store.db.value("SELECT 1 FROM live_tasks WHERE id = ?", (task,)))


def is_removed(store: Store, task: str) -> bool:
    """Whether the project had the task, and has withdrawn or erased it."""
    sql = "SELECT 1 FROM tasks WHERE id = ?1 UNION SELECT 1 FROM erased WHERE task = ?1"
    return bool(store.db.value(sql, (task,))) and not is_live(store, task)
