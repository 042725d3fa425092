"""The rulings against an annotator that can be shown to them without giving anything away.

A ruling may be missing because it agrees, because there is none, or because its task is open, held
out or gold. The annotator cannot tell these apart. One that they were shown stays listed, so that
nothing disappears when a lead makes its item gold.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from prefdesk.domain.content import content_id, to_json
from prefdesk.domain.gold import requested_gold
from prefdesk.domain.judgement import Item, item_of
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.roles import RULING
from prefdesk.domain.splits.split import item_split
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.assignment import ItemJudges
from prefdesk.labeling.batches.dealing import BatchDealer
from prefdesk.labeling.descriptions import opening_words
from prefdesk.labeling.lettering import blind_order, order_seen
from prefdesk.quality.differences import RulingDifference, differences
from prefdesk.store.queries.items import TOGETHER, ItemQueries
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.queries.shown_rulings import shown_rulings
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import returned_work
from prefdesk.system.progress import Progress, no_progress


@dataclass(frozen=True)
class OwnRuling:
    """One ruling that differs from the annotator's answer, with the order to show its sides in."""

    key: str
    task: str
    title: str
    shown: tuple[str, ...]
    at: str
    difference: RulingDifference


def rulings_against(
    store: Store, annotator: str, progress: Progress = no_progress
) -> list[OwnRuling]:
    """Only those on tasks that are finished, not held out for testing, and have no gold."""
    tasks = _ruled_tasks(store, annotator)
    if not tasks:
        return []
    known = shown_rulings(store, annotator)
    secrets = _Secrets(store, annotator)
    found = []
    for done, task_data in enumerate(store.task_data_numbered(tasks)):
        progress(done / len(tasks))
        for ruling in _rulings(store, task_data, annotator):
            if ruling.key in known or not secrets.cover(task_data, ruling.difference):
                found.append(ruling)
    return found


def _ruled_tasks(store: Store, annotator: str) -> list[int]:
    sql = f"""SELECT task FROM (
                  SELECT DISTINCT task FROM judgements
                  WHERE judge IN (SELECT value FROM json_each(?))) AS own
              WHERE EXISTS (
                  SELECT 1 FROM standing WHERE task = own.task AND instr(body, '"{RULING}"'))"""
    return [task for (task,) in store.db.rows(sql, (to_json(spellings(store, annotator)),))]


def _rulings(store: Store, task_data: TaskData, annotator: str) -> Iterator[OwnRuling]:
    for difference in differences(task_data, store.rubric, annotator):
        first = difference.ruling[0]
        own = blind_order(difference.answer[0]) if difference.answer else ()
        explained = order_seen(first) if difference.note else ()  # the reason may use its letters
        shown = tuple(dict.fromkeys([*explained, *own, *difference.sides]))
        # A file's ground truth is an answer key, which no lead here has ruled.
        is_ruled = (first.meta or {}).get(RULING) is True
        if is_ruled and len(shown) <= MAX_SIDES and set(shown) <= task_data.by_id.keys():
            key = content_id(task_data.task.id, [j.id for j in difference.ruling], shown)
            title = opening_words(task_data.task)
            yield OwnRuling(key, task_data.task.id, title, shown, first.at or "", difference)


class _Secrets:
    """Tells whether a ruling would say something of a gold, held-out or open item."""

    def __init__(self, store: Store, annotator: str) -> None:
        self._is_single = store.task_count() == 1
        self._dealer = BatchDealer(store, annotator)
        self._queries = ItemQueries(store, annotator)
        self._returned = {
            (each.event.task, each.item) for each in returned_work(store) if each.state == "open"
        }

    def cover(self, task_data: TaskData, difference: RulingDifference) -> bool:
        sides = difference.sides
        split = item_split(task_data, sides, is_single=self._is_single)

        def is_near(item: Item) -> bool:
            """A reason speaks of the whole prompt, unless the task is a large set of episodes."""
            return len(task_data.by_id) <= TOGETHER or not set(item).isdisjoint(sides)

        if difference.is_gold or split in ("test", "excluded"):
            return True
        if any(map(is_near, requested_gold(task_data.requests))):
            return True
        return any(map(is_near, self._open_items(task_data)))

    def _open_items(self, task_data: TaskData) -> Iterator[Item]:
        """Those that anyone is still to answer, in a paused or future batch too."""
        task = task_data.task.id
        yield from (item for returned, item in self._returned if returned == task)
        dealer = self._dealer
        for work in dealer.queries.work([task]):
            yield from (item for item in work.sent if dealer.owed_by(None, work, item))
            owner = dealer.owner(work)
            if not (owner and owner.state == "closed"):
                yield from (
                    item for item in dealer.items(work) if dealer.owed_by(owner, work, item)
                )
        for request in task_data.requests:
            if request.purpose == "audit" and not self._queries.is_closed(task, request.id):
                item = item_of(request.trajectories)
                if not ItemJudges.of(self._queries.answers(task).get(item, ())).spent:
                    yield item
