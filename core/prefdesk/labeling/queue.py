"""The items that a project asks for, and their order for someone who labels alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prefdesk.domain.judgement import Item, item_of
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.store.queries.items import ItemQueries, Round

# Each trajectory meets this many of those that came before it. Up to five replies that is every
# pair; beyond, the work grows in step with the replies, and a new reply changes no earlier pair.
NEIGHBOURS = 4


@dataclass(frozen=True)
class QueueItem:
    """An item that is to be shown, with the request or purpose that called for it."""

    task: str
    item: Item
    request: str | None = None
    purpose: str = "ordinary"
    again: tuple[str, ...] | None = None  # for a repeat, the order to show its sides in
    batch: str | None = None  # the id of the one that it is given out in


def queue_items(queries: ItemQueries, project_settings: ProjectSettings) -> Iterator[QueueItem]:
    """Stored requests by priority, then comparisons, then singles. Unlabelled tasks come first."""
    yield from (QueueItem(task, item, request) for task, request, item in queries.requested())
    for round_ in rounds(project_settings):
        for only_untouched in (True, False):
            for task in filter(None, queries.tasks(round_, only_untouched=only_untouched)):
                answered = queries.answered(task)
                for item in round_items(
                    queries.ordinary_trajectories(task), round_, project_settings
                ):
                    if item not in answered:
                        yield QueueItem(task, item)


def ordinary_items(trajectories: Sequence[str], project_settings: ProjectSettings) -> list[Item]:
    return [
        item
        for round_ in rounds(project_settings)
        for item in round_items(trajectories, round_, project_settings)
    ]


def rounds(project_settings: ProjectSettings) -> list[Round]:
    compared, singles = project_settings.compared, project_settings.singles
    if compared == "none":
        return ["all"]
    return [compared] if singles == "none" else [compared, singles]


def round_items(
    trajectories: Sequence[str], round_: Round, project_settings: ProjectSettings
) -> Iterator[Item]:
    if round_ == "pairs":
        for index, later in enumerate(trajectories):
            for earlier in trajectories[max(0, index - NEIGHBOURS) : index]:
                yield item_of((earlier, later))
    elif round_ == "rankings":
        # Each ranking shares a trajectory with the one before, which ties them to one scale.
        for start in range(0, len(trajectories) - 1, project_settings.ranking_size - 1):
            yield item_of(trajectories[start : start + project_settings.ranking_size])
    elif round_ == "all" or len(trajectories) == 1:
        yield from ((trajectory,) for trajectory in trajectories)
