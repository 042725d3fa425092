"""The order of items for one member of a team."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from prefdesk.domain.judgement import Item
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.assignment import ItemAssignment, ItemJudges, bucket_of
from prefdesk.labeling.queue import QueueItem, ordinary_items, round_items, rounds
from prefdesk.store.queries.items import ItemQueries, Requested


class TeamQueue:
    """Gives the items that fall to one member: requests first, and then their share."""

    def __init__(
        self,
        queries: ItemQueries,
        project_settings: ProjectSettings,
        item_assignment: ItemAssignment,
        key: str,
    ) -> None:
        self._queries = queries
        self._project_settings = project_settings
        self._assignment = item_assignment
        self._key = key

    def queue_items(self, among: Sequence[str] | None = None) -> Iterator[QueueItem | None]:
        """Of all tasks, or only some. None is a chance to pause, since the next may be far off."""
        yield from self.requested(among, self.is_owed)
        for task in among or ():
            sides = self._queries.ordinary_trajectories(task)
            yield from self._of_task(task, sides, ordinary_items(sides, self._project_settings))
        if among is not None:
            return
        share = self._assignment.share(self._key)
        for round_ in rounds(self._project_settings):
            for untouched in (True, False):
                for found in self._queries.tasks(round_, only_untouched=untouched, share=share):
                    if found:
                        sides = self._queries.ordinary_trajectories(found)
                        yield from self._of_task(
                            found, sides, round_items(sides, round_, self._project_settings)
                        )
                    yield None

    def is_owed(self, queue_item: QueueItem) -> bool:
        """As things stand now: others' answers may have arrived since it was found."""
        judges = ItemJudges.of(self._queries.answers(queue_item.task).get(queue_item.item, ()))
        return self._key in self._assignment.owed_by(
            self._bucket(queue_item.task, queue_item.item), judges, queue_item.purpose
        )

    def _of_task(
        self, task: str, sides: Sequence[str], items: Iterable[Item]
    ) -> Iterator[QueueItem]:
        places = {side: n for n, side in enumerate(sides)}
        answers = self._queries.answers(task)
        for item in items:
            judges = ItemJudges.of(answers.get(item, ()))
            if self._key in self._assignment.owed_by(bucket_of(task, item, places), judges):
                yield QueueItem(task, item)

    def requested(
        self, among: Sequence[str] | None, is_owed: Callable[[QueueItem], bool]
    ) -> Iterator[QueueItem | None]:
        """`is_owed` decides on the ordinary ones. Gold is not here: it is mixed in at a rate."""

        def owed(requests: Iterable[Requested]) -> Iterator[QueueItem | None]:
            for request in requests:
                queue_item = QueueItem(request.task, request.item, request.id, request.purpose)
                decide = is_owed if request.purpose == "ordinary" else self.is_owed
                yield queue_item if decide(queue_item) else None

        audits: list[Requested] = []  # those of one priority are put in order together
        for page in self._queries.request_pages(among):
            for priority, some in groupby(page, lambda request: request.priority):
                if audits and audits[0].priority != priority:
                    yield from owed(sorted(audits, key=self._audit_order))
                    audits = []
                requests = list(some)
                audits += (request for request in requests if request.purpose == "audit")
                yield from owed(
                    request
                    for request in requests
                    if request.purpose == "ordinary"
                    or (request.purpose == "dispute" and not request.is_ruled)
                )
            yield None
        yield from owed(sorted(audits, key=self._audit_order))

    def _audit_order(self, request: Requested) -> tuple[int, int]:
        """One's own first, and then others' from the end that they will come to last."""
        place = self._assignment.rank_in_bucket(self._key, self._bucket(request.task, request.item))
        return place, int(request.id, 16) * (-1 if place else 1)

    def _bucket(self, task: str, item: Item) -> str:
        sides = self._queries.ordinary_trajectories(task)
        return bucket_of(task, item, {side: n for n, side in enumerate(sides)})
