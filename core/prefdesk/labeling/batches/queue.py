"""The order of items for one person, in a project that has batches."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from prefdesk.domain.study.batch import StudyBatch
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.batches.dealing import BatchDealer
from prefdesk.labeling.queue import QueueItem
from prefdesk.labeling.team_queue import TeamQueue
from prefdesk.store.queries.items import ItemQueries, reopened_tasks
from prefdesk.store.queries.matching import task_ids
from prefdesk.store.store import Store

_PAGE = 25  # tasks between two chances to pause


class BatchQueue:
    """Gives requests, then the open batches by priority, and then the rest if it is released.

    Audits, disputes, gold and what is sent from a run are no batch's. Others follow their task.
    """

    def __init__(
        self, store: Store, annotator: str, queries: ItemQueries, team: TeamQueue | None
    ) -> None:
        self._store = store
        self._queries = queries
        self._team = team
        self._dealer = BatchDealer(store, annotator)
        self._ready = None if queries.ready is None else set(task_ids(store, queries.ready))
        self._finished_key = f"finished batches {self._dealer.key}"

    def owner(self, task: str) -> StudyBatch | None:
        return self._dealer.batches.owner(self._dealer.queries.takers(task))

    def is_owed(self, queue_item: QueueItem) -> bool:
        """Of an ordinary item, as things stand now."""
        dealer = self._dealer
        (work,) = dealer.queries.work([queue_item.task])
        owner = dealer.owner(work)
        if queue_item.item in work.sent:
            owner = None
        elif not (owner.state == "open" if owner else dealer.batches.is_rest_released):
            return False
        return dealer.key in dealer.owed_by(owner, work, queue_item.item)

    def stamped(self, queue_item: QueueItem) -> QueueItem:
        """With the batch that it is given out in, if any."""
        if queue_item.purpose != "ordinary":
            return queue_item
        (work,) = self._dealer.queries.work([queue_item.task])
        owner = None if queue_item.item in work.sent else self._dealer.owner(work)
        return replace(queue_item, batch=owner.id) if owner else queue_item

    def queue_items(
        self, rest: Iterable[QueueItem | None], among: Sequence[str] | None
    ) -> Iterator[QueueItem | None]:
        """Of all tasks, or only some. `rest` is the order that holds without batches."""
        yield from (each and self.stamped(each) for each in self._requested(among))
        for batch in filter(self._dealer.has, self._dealer.batches.served):
            yield from self._whole(batch) if among is None else self._of(batch, _pages(among))
        if self._dealer.batches.is_rest_released:
            for each in rest:
                yield each if each and not each.request and not self.owner(each.task) else None

    def _requested(self, among: Sequence[str] | None) -> Iterator[QueueItem | None]:
        if self._team:
            yield from self._team.requested(among, self.is_owed)
            return
        for page in self._queries.request_pages():
            for request in page:
                found = QueueItem(request.task, request.item, request.id, request.purpose)
                yield found if found.purpose != "ordinary" or self.is_owed(found) else None
            yield None

    def _whole(self, batch: StudyBatch) -> Iterator[QueueItem | None]:
        """Once a search has found nothing in a batch, later ones look only at what has changed."""
        store = self._store
        queries = self._dealer.queries
        began = store.clock()
        finished: dict[str, int] = store.local(self._finished_key) or {}
        changed = reopened_tasks(store, finished[batch.id]) if batch.id in finished else None
        if changed is None:
            start = queries.last_answered(batch.id, self._queries.names[0])
            pages: Iterable[Sequence[str]] = queries.pages(batch.id, _PAGE, start)
        else:
            pages = _pages(changed)
        has_work = False
        for each in self._of(batch, pages):
            has_work |= each is not None
            yield each
        if not has_work and changed != [] and self._ready is None:
            with suppress(PrefdeskError, OSError):  # without it, a search is only longer
                store.set_local(self._finished_key, finished | {batch.id: began})

    def _of(self, batch: StudyBatch, pages: Iterable[Sequence[str]]) -> Iterator[QueueItem | None]:
        dealer = self._dealer
        for page in pages:
            tasks = [task for task in page if self._ready is None or task in self._ready]
            for work in dealer.queries.work(tasks):
                for item in dealer.items(work) if dealer.owner(work) is batch else ():
                    if dealer.key in dealer.owed_by(batch, work, item):
                        yield QueueItem(work.id, item, batch=batch.id)
            yield None


def _pages(tasks: Sequence[str]) -> Iterator[Sequence[str]]:
    return (tasks[start : start + _PAGE] for start in range(0, len(tasks), _PAGE))
