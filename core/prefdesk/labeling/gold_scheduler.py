"""When a gold item or a repeat is slipped in among a member's items."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from prefdesk.domain.judgement import Item
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.queue import QueueItem
from prefdesk.labeling.session_entry import SessionEntry
from prefdesk.store.queries.items import ItemQueries

# A pair is not repeated until so many others have been answered, so that it is not just recalled.
REPEAT_GAP = 10
# A stray item amid one prompt's would stand out. In a long task, it waits for at most so many.
_LONGEST_WAIT = 10


class GoldScheduler:
    """Mixes gold items and repeats into a member's queue.

    It draws at random, so that nobody can count their way to the next one.
    """

    def __init__(self, rng: Random, is_taught: Callable[[str, Item], bool]) -> None:
        """`is_taught` says of a task's item whether annotators are shown its answer."""
        self._rng = rng
        self._is_taught = is_taught
        self._gold_due = self._repeats_due = self._waited = 0
        self._task = ""

    def count(self, queue_item: QueueItem, project_settings: ProjectSettings) -> None:
        """For each ordinary item that is given out."""
        self._task = queue_item.task
        self._gold_due += self._one_in(project_settings.gold_every)
        self._repeats_due += self._one_in(project_settings.repeat_every)
        self._waited += bool(self._gold_due or self._repeats_due)

    def before(
        self, queue_item: QueueItem, queries: ItemQueries, entries: Sequence[SessionEntry]
    ) -> QueueItem | None:
        """What is due ahead of that item, if anything."""
        if queue_item.task == self._task and self._waited < _LONGEST_WAIT:
            return None
        self._waited = 0
        if self._gold_due:
            found = self.gold(queries)
            self._gold_due = self._gold_due - 1 if found else 0
            if found:  # as one of the batch, so that no stamp tells it apart
                return replace(found, batch=queue_item.batch)
        found = self._repeat(queries, entries) if self._repeats_due else None
        self._repeats_due = self._repeats_due - 1 if found else 0
        return found

    def gold(self, queries: ItemQueries) -> QueueItem | None:
        waiting = [each for each in queries.gold() if not self._is_taught(each.task, each.item)]
        if not waiting:
            return None
        request = self._rng.choice(waiting)
        return QueueItem(request.task, request.item, request.id, "gold")

    def _one_in(self, every: int) -> bool:
        return every > 0 and self._rng.randrange(every) == 0

    def _repeat(self, queries: ItemQueries, entries: Sequence[SessionEntry]) -> QueueItem | None:
        pairs = [entry for entry in entries[:-REPEAT_GAP] if len(entry.shown) == 2]
        explained = queries.explained_tasks()  # a changed mind there is no inconsistency
        pairs = [entry for entry in pairs if entry.task not in explained]
        pairs = [entry for entry in pairs if not self._is_taught(entry.task, entry.item)]
        for entry in self._rng.sample(pairs, len(pairs)):
            answers = queries.answers(entry.task).get(entry.item, ())
            skips = [is_skip for judge, is_skip in answers if judge in queries.names]
            if skips and not any(skips) and entry.item not in queries.repeated(entry.task):
                return QueueItem(entry.task, entry.item, again=entry.shown[::-1], batch=entry.batch)
        return None
