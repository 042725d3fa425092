"""What a project notes while it joins a team, so that labelling can begin before all has come."""

from collections.abc import Container, Iterable

from prefdesk.store.store import Store

MOST_READY = 2000  # tasks: far more than anyone labels during a join
_READY = "ready tasks"
_NEWCOMER = "newcomer"
_PAGE = 5000


def ready_tasks(store: Store) -> list[int] | None:
    """While a join is unfinished, the numbers of the only tasks that may be offered."""
    ready: list[int] | None = store.local(_READY)
    return ready


def is_joining(store: Store) -> bool:
    return ready_tasks(store) is not None


def set_ready_tasks(store: Store, ready: list[int] | None) -> None:
    if ready != ready_tasks(store):
        store.set_local(_READY, ready)


def tasks_except(store: Store, awaited: Container[bytes]) -> list[int]:
    """The first tasks that have trajectories, and whose ids are not among those."""
    found: list[int] = []
    last = 0
    while len(found) < MOST_READY:
        page = store.db.rows(
            f"""SELECT n, CAST(id AS BLOB) FROM tasks AS t WHERE n > ?
                AND EXISTS (SELECT 1 FROM trajectories WHERE task = t.n)
                ORDER BY n LIMIT {_PAGE}""",
            (last,),
        )
        if not page:
            break
        last = page[-1][0]
        found += [n for n, name in page if name not in awaited]
    return found[:MOST_READY]


def note_newcomer(store: Store, judges: Iterable[str] = ()) -> None:
    """Notes that whoever labels here has yet to give a name. `judges` have labels on the way."""
    store.set_local(_NEWCOMER, sorted(judges))


def is_newcomer(store: Store) -> bool:
    return store.local(_NEWCOMER) is not None


def forget_newcomer(store: Store) -> None:
    if is_newcomer(store):
        store.set_local(_NEWCOMER, None)


def names_in_use(store: Store) -> set[str]:
    return {*store.judges(), *(store.local(_NEWCOMER) or ())}
