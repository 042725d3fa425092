"""A project's worked examples and practice items."""

from functools import cached_property

from prefdesk.domain.gold import requested_gold
from prefdesk.domain.judgement import Item
from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.store.store import Store


class Syllabus:
    """The teaching items as they stand now, each in the place where it was first added."""

    def __init__(self, store: Store) -> None:
        self._store = store
        events = store.events.of(TeachingItem)
        latest = {event.key: event for event in events}
        self.items = [event for event in latest.values() if event.purpose != "removed"]
        self._ever: dict[str, list[TeachingItem]] = {}
        for event in events:
            self._ever.setdefault(event.task, []).append(event)

    @property
    def tasks(self) -> list[str]:
        """Those of which `gives_away` may hold for an item."""
        return list(self._ever)

    @cached_property
    def examples(self) -> list[TeachingItem]:
        """Those that annotators are shown."""
        return [i for i in self.items if i.purpose == "example" and not self.why_withheld(i)]

    @cached_property
    def practice(self) -> list[TeachingItem]:
        """Those that annotators are asked."""
        return [i for i in self.items if i.purpose == "practice" and not self.why_withheld(i)]

    def gives_away(self, task: str, item: Item) -> bool:
        """Whether anyone may have been shown its answer, even by an item since removed."""
        return any(each.gives_away(item) for each in self._ever.get(task, ()))

    def why_withheld(self, taught: TeachingItem) -> str:
        """What has happened since it was added that keeps it from annotators, or else nothing."""
        try:
            task_data = self._store.task_data(taught.task)
        except PrefdeskError:
            return "its task is withdrawn"
        if not set(taught.shown) <= task_data.by_id.keys():
            return "one of its sides is withdrawn"
        return "it would give away a gold item" if gives_away_gold(taught, task_data) else ""


def gives_away_gold(taught: TeachingItem, task_data: TaskData) -> bool:
    return any(map(taught.gives_away, requested_gold(task_data.requests)))
