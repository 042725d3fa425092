"""The items that teaching takes out of the queue, which no count of work left may include."""

from collections import Counter
from collections.abc import Iterator

from prefdesk.domain.judgement import Item
from prefdesk.labeling.assignment import ItemJudges, assignment, bucket_of
from prefdesk.labeling.queue import ordinary_items
from prefdesk.store.queries.items import NOT_TAKEN_BACK, PURPOSE, RULED, ItemQueries
from prefdesk.store.store import Store
from prefdesk.study.teaching.syllabus import Syllabus


def given_away_to_one(store: Store, annotator: str) -> int:
    """How many of them someone who labels alone has not answered."""
    syllabus = Syllabus(store)
    if not syllabus.tasks:
        return 0
    queries = ItemQueries(store, annotator)
    found = _given_away(store, syllabus, queries)
    return sum(item not in queries.answered(task) for task, item, _ in found)


def given_away_by_member(store: Store) -> Counter[str]:
    """How many of them would otherwise fall to each member, by the keys of their names."""
    owed: Counter[str] = Counter()
    syllabus = Syllabus(store)
    if not syllabus.tasks:
        return owed
    queries = ItemQueries(store, "")
    settings = store.project_settings()
    dealt = assignment(store.roster(), settings.overlap)
    for task, item, purposes in _given_away(store, syllabus, queries):
        places = {side: n for n, side in enumerate(queries.ordinary_trajectories(task))}
        bucket = bucket_of(task, item, places)
        judges = ItemJudges.of(queries.answers(task).get(item, ()))
        asked = purposes if settings.gold_every else purposes - {"gold"}
        owed.update({key for purpose in asked for key in dealt.owed_by(bucket, judges, purpose)})
    return owed


def _given_away(
    store: Store, syllabus: Syllabus, queries: ItemQueries
) -> Iterator[tuple[str, Item, set[str]]]:
    """Each item with its task, and the purposes that it would be asked for."""
    settings = store.project_settings()
    sql = f"""SELECT item, {PURPOSE} FROM live_requests AS r
              WHERE task = (SELECT n FROM tasks WHERE id = ?)
              AND ({PURPOSE} = 'ordinary' OR {PURPOSE} = 'gold' AND {NOT_TAKEN_BACK} AND {RULED})"""
    for task in syllabus.tasks:
        sides = queries.ordinary_trajectories(task)
        asked = {item: {"ordinary"} for item in ordinary_items(sides, settings)}
        for key, purpose in store.db.rows(sql, (task,)):
            asked.setdefault(tuple(key.split()), set()).add(purpose)
        yield from ((task, item, asked[item]) for item in asked if syllabus.gives_away(task, item))
