"""The stored rubrics of single tasks, for a lead to look through."""

from prefdesk.store.store import Store

_OF_LIVE_TASKS = "FROM live_rubrics AS r CROSS JOIN live_tasks AS k ON k.id = r.task"


def task_rubric_count(store: Store) -> int:
    """How many tasks have one."""
    number: int = store.db.value(f"SELECT count(DISTINCT r.task) {_OF_LIVE_TASKS}")
    return number


def latest_task_rubrics(store: Store, words: str, most: int) -> list[tuple[str, str]]:
    """Task and name, the last changed first, of those with `words` in a criterion or the prompt."""
    sql = f"""SELECT r.task, r.name {_OF_LIVE_TASKS}
              WHERE :words = '' OR instr(name_key(r.body || k.body), name_key(:words))
              GROUP BY 1, 2 ORDER BY max(r.place) DESC LIMIT :most"""
    return store.db.rows(sql, {"words": words.strip(), "most": most})
