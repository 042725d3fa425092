"""A project's roots: the ids of its first records. Two projects are related if they share one.

A project has one root, and gains another's when the two are merged.
"""

from collections.abc import Set

from prefdesk.store.store import Store

_KEY = "roots"  # those that bundles have named, whether or not the records have arrived


def project_roots(store: Store) -> set[str]:
    rows = store.db.rows("SELECT id FROM records WHERE lamport = 1 AND clock NOT NULL")
    return {name for (name,) in rows}.union(store.local(_KEY) or ())


def set_roots(store: Store, roots: Set[str]) -> None:
    if roots != project_roots(store):
        store.set_local(_KEY, sorted(roots))


def knows_record_or_copy(store: Store, record: str, copy: str) -> bool:
    """Whether the project has that record, or any that the same copy wrote."""
    sql = "SELECT 1 FROM records WHERE id = ? OR copy = ? LIMIT 1"
    return bool(store.db.value(sql, (record, copy)))
