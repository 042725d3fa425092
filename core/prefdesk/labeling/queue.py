"""Which item an annotator sees next, and how many there are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prefdesk.model.brief import Brief
from prefdesk.model.judgement import Item, item_of
from prefdesk.store.items import ItemQueries, Round
from prefdesk.store.store import Store

# Each trajectory meets this many of those that came before it. Up to five replies that is every
# pair; beyond, the work grows in step with the replies, and a new reply changes no earlier pair.
NEIGHBOURS = 4


@dataclass(frozen=True)
class Ask:
    task: str
    item: Item
    request: str | None = None


@dataclass(frozen=True)
class Tally:
    done: int
    total: int
    clock: int  # of the last record that it counts


def asks(queries: ItemQueries, brief: Brief) -> Iterator[Ask]:
    """Stored requests by priority, then comparisons, then singles. Unlabelled tasks come first."""
    yield from (Ask(task, item, request) for task, request, item in queries.requested())
    for round_ in _rounds(brief):
        for only_untouched in (True, False):
            for task in queries.tasks(round_, only_untouched=only_untouched):
                answered = queries.answered(task)
                for item in _items(queries.trajectories(task), round_, brief):
                    if item not in answered:
                        yield Ask(task, item)


def ordinary_items(trajectories: Sequence[str], brief: Brief) -> list[Item]:
    return [item for round_ in _rounds(brief) for item in _items(trajectories, round_, brief)]


def tally(store: Store, annotator: str) -> Tally:
    """Reads the whole project, which takes a second or so for a million trajectories."""
    queries = ItemQueries(store, annotator)
    with store.db.reading():
        brief, done = store.brief(), 0

        def for_size(size: int) -> list[Item]:
            return ordinary_items([str(n) for n in range(size)], brief)

        total = sum(tasks * len(for_size(size)) for size, tasks in queries.task_sizes().items())
        # In a task this small, an item's size alone says whether it is an ordinary one.
        small = brief.ranking_size if brief.compare == "rankings" else NEIGHBOURS + 1
        of_task: tuple[str | None, set[Item]] = None, set()
        for size, sides, task, item, number, answered in queries.known_items(small):
            if task is None or item is None:
                is_ordinary = sides in map(len, for_size(size))
            else:
                if task != of_task[0]:
                    of_task = task, set(ordinary_items(queries.trajectories(task), brief))
                is_ordinary = tuple(item.split()) in of_task[1]
            done += answered
            total += 0 if is_ordinary else number
        return Tally(done, total, store.clock())


def _rounds(brief: Brief) -> list[Round]:
    if brief.compare == "none":
        return ["all"]
    return [brief.compare] if brief.singles == "none" else [brief.compare, brief.singles]


def _items(trajectories: Sequence[str], round_: Round, brief: Brief) -> Iterator[Item]:
    if round_ == "pairs":
        for place, later in enumerate(trajectories):
            for earlier in trajectories[max(0, place - NEIGHBOURS) : place]:
                yield item_of((earlier, later))
    elif round_ == "rankings":
        # Each ranking shares a trajectory with the one before, which ties them to one scale.
        for start in range(0, len(trajectories) - 1, brief.ranking_size - 1):
            yield item_of(trajectories[start : start + brief.ranking_size])
    elif round_ == "all" or len(trajectories) == 1:
        yield from ((trajectory,) for trajectory in trajectories)
