"""Counts of what a project holds, or held, that no longer counts."""

from typing import NamedTuple

from prefdesk.store.store import Store

_ENDED = """SELECT count(*) FROM live_judgements AS j WHERE kind != 'retract' AND (
    SELECT min(kind = 'retract') FROM live_judgements WHERE task = j.task AND replaces = j.id
) = {:d}"""
_QUERIES = (
    "SELECT count(DISTINCT task) FROM erased WHERE task NOT IN (SELECT id FROM tasks)",
    "SELECT count(*) FROM withdrawn WHERE kind = 'tasks'",
    "SELECT count(*) FROM withdrawn WHERE kind = 'records'",
    _ENDED.format(True),
    _ENDED.format(False),
)


class ExclusionCounts(NamedTuple):
    """Tasks, imports and labels. The labels are those of tasks that are not withdrawn."""

    erased_tasks: int
    withdrawn_tasks: int
    withdrawn_imports: int
    retracted: int
    replaced: int


def count_exclusions(store: Store) -> ExclusionCounts:
    return ExclusionCounts(*map(store.db.value, _QUERIES))
