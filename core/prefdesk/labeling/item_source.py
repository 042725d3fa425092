"""Where a session's next item comes from: requests, suggestions, the queue, gold and repeats."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random

from prefdesk.domain.judgement import Item
from prefdesk.domain.roster import name_key
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.assignment import assignment
from prefdesk.labeling.batches.queue import BatchQueue
from prefdesk.labeling.gold_scheduler import GoldScheduler
from prefdesk.labeling.queue import QueueItem, queue_items
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.labeling.team_queue import TeamQueue
from prefdesk.store.joining import ready_tasks
from prefdesk.store.queries.form_versions import current_form
from prefdesk.store.queries.items import ItemQueries, reopened_tasks
from prefdesk.store.store import Store
from prefdesk.study.teaching.practice import PracticeRecord


class ItemSource:
    """Chooses the next item for one annotator.

    A share's next item may be a million tasks away, so a search stops after `search_timeout`
    seconds. `is_searching` then says so, and the next call goes on from there.
    """

    def __init__(self, store: Store, annotator: str, rng: Random, search_timeout: float) -> None:
        self._store = store
        self._annotator = annotator
        self._search_timeout = search_timeout
        self._gold_scheduler = GoldScheduler(rng, self._is_given_away)
        self._suggested: deque[QueueItem] = deque()
        self._waiting: QueueItem | None = None
        self.is_searching = False
        self._finished_key = f"finished {name_key(annotator)}"
        self._finished: int | None = store.local(
            self._finished_key
        )  # a clock at which nothing was left
        self.restart()

    def restart(self) -> None:
        """Takes in the project as it is now."""
        store = self._store
        self.project_settings = store.project_settings()
        self.form = current_form(store)
        self.roster = store.roster()
        self.queries = ItemQueries(store, self._annotator)
        self._team: TeamQueue | None = None
        if self.roster:
            item_assignment = assignment(self.roster, self.project_settings.overlap)
            self._team = TeamQueue(
                self.queries, self.project_settings, item_assignment, name_key(self._annotator)
            )
        practice = PracticeRecord(store)
        self._syllabus = practice.syllabus
        self.awaits_pass = practice.holds_back(self._annotator)  # in the practice round
        self.batches = store.batches()
        self._batch_queue: BatchQueue | None = None
        if self.batches:
            self._batch_queue = BatchQueue(store, self._annotator, self.queries, self._team)
        self._suggested.clear()
        self._begin(self._finished)

    def suggest(self, suggestions: Sequence[QueueItem]) -> None:
        is_on = (
            self.project_settings.active
            and self.project_settings.compared == "pairs"
            and self.queries.ready is None
        )
        if self._batch_queue:  # a batch's items are fixed, so only the rest can be chosen among
            suggestions = [each for each in suggestions if not self._batch_queue.owner(each.task)]
        self._suggested = deque(suggestions if is_on else ())

    def batch_of(self, entry: SessionEntry) -> str | None:
        """What a first answer is stamped with. A batch may have taken it since it was given out."""
        is_ordinary = entry.purpose == "ordinary" and not entry.repeat
        if self._batch_queue and is_ordinary and (entry.batch or not entry.request):
            owner = self._batch_queue.owner(entry.task)
            if owner and owner.state != "closed":
                return owner.id
        return entry.batch

    def is_owed(self, queue_item: QueueItem) -> bool:
        if not set(queue_item.item) <= set(self.queries.trajectories(queue_item.task)):
            return False
        if self._is_given_away(queue_item.task, queue_item.item, queue_item.purpose):
            return False
        if self._batch_queue and queue_item.purpose == "ordinary":
            return self._batch_queue.is_owed(queue_item)
        if self._team:
            return self._team.is_owed(queue_item)
        return queue_item.item not in self.queries.answered(queue_item.task)

    def is_closed(self, entry: SessionEntry) -> bool:
        """Whether it is untouched, and its run has been deleted or its answer is now taught."""
        if entry.answered or entry.draft:
            return False
        if self.awaits_pass or self._is_given_away(entry.task, entry.item, entry.purpose):
            return True
        return bool(entry.request and self.queries.is_closed(entry.task, entry.request))

    def next(self, entries: Sequence[SessionEntry]) -> QueueItem | None:
        """Requests and batches come before suggestions, and the ordinary order after them."""
        deadline = time.monotonic() + self._search_timeout
        if ready_tasks(self._store) != self.queries.ready:  # a join has got further
            self.restart()
        if self.awaits_pass:
            return None
        while True:
            self._search(deadline)
            is_called_for = self._waiting and (self._waiting.request or self._waiting.batch)
            is_suggested = self._suggested and not is_called_for
            queue_item = self._suggested[0] if is_suggested else self._waiting
            if queue_item is None:
                return None if self.is_searching else self._remaining_gold(entries)
            is_owed = self.is_owed(queue_item)
            if is_owed and self._team:
                extra = self._gold_scheduler.before(queue_item, self.queries, entries)
                if extra:
                    return extra
            if is_suggested:
                self._suggested.popleft()
            else:
                self._waiting = None
            if is_owed:
                if self._team:
                    self._gold_scheduler.count(queue_item, self.project_settings)
                return queue_item

    def _is_given_away(self, task: str, item: Item, purpose: str = "ordinary") -> bool:
        """By a worked example or a practice item. A lead is still asked to rule on it."""
        return purpose != "dispute" and self._syllabus.gives_away(task, item)

    def _begin(self, since: int | None) -> None:
        """`since` is a clock at which all had been looked through."""
        self._began = self._store.clock()
        self._waiting = None
        self.is_searching = False
        self._queue: Iterator[QueueItem | None] = queue_items(self.queries, self.project_settings)
        among = None
        if self._team and not self.roster.find(self._annotator):
            self._queue = iter(())
            return
        if self._team:
            among = reopened_tasks(self._store, since) if since else None
            self._queue = self._team.queue_items(among)
        if self._batch_queue:
            self._queue = self._batch_queue.queue_items(self._queue, among)

    def _search(self, deadline: float) -> None:
        self.is_searching = False
        while not self._waiting:
            try:
                self._waiting = next(self._queue)
            except StopIteration:
                if not self._team or self._began == self._store.clock():
                    return
                self._begin(self._began)  # a skip or an undo may have opened an item behind us
            if not self._waiting and time.monotonic() > deadline:
                self.is_searching = True
                return

    def _remaining_gold(self, entries: Sequence[SessionEntry]) -> QueueItem | None:
        """Gold that the rate left over, so that every member has had all of it."""
        if not self._team:
            return None
        if self.queries.ready is None and all(entry.answered for entry in entries):
            self._note_finished()
        if self.batches.holds_work:  # the rest is for later batches, and alone it would stand out
            return None
        gold = self._gold_scheduler.gold(self.queries) if self.project_settings.gold_every else None
        return gold if gold and self.is_owed(gold) else None

    def _note_finished(self) -> None:
        """From now on only what changes is searched, in later sessions too."""
        if self._finished is None or reopened_tasks(self._store, self._finished) != []:
            with suppress(PrefdeskError, OSError):  # without it, a search is only longer
                self._store.set_local(self._finished_key, self._began)
        self._finished = self._began
