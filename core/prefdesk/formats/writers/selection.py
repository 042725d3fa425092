"""What a writer is given: the cases to write, and a place to count what it cannot hold."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from prefdesk.model.case import Case
from prefdesk.model.task import MediaMap
from prefdesk.store.store import Store

# Called with the share of the work that is done. It may raise Cancelled.
Progress = Callable[[float], None]


def no_progress(_: float) -> None:
    pass


@dataclass(frozen=True)
class Selection:
    store: Store
    media: MediaMap
    history: bool = False
    progress: Progress = no_progress
    left_out: Counter[str] = field(default_factory=Counter)

    def cases(self) -> Iterator[Case]:
        total = self.store.task_count()
        for number, case in enumerate(self.store.cases(history=self.history)):
            if number % 50 == 0:
                self.progress(number / max(total, 1))
            yield case
