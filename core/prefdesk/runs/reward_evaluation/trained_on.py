"""Which items of a file a reward or a judge has been trained on, by its runs' records."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.judgement import Mark
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.evaluation.benchmark import BenchmarkItem
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.store.store import Store


@dataclass
class TrainingData:
    """The ids of the tasks, pairs of replies and thumbed replies that some runs learned from."""

    tasks: set[str] = field(default_factory=set)
    pairs: set[frozenset[str]] = field(default_factory=set)
    thumbed: set[str] = field(default_factory=set)

    def has_pair_of(self, item: BenchmarkItem) -> bool:
        """On either side: a pair that was trained the other way round is no fair test either."""
        ids = [reply.id for reply in item.replies]
        chosen, rejected = ids[: item.chosen], ids[item.chosen :]
        pairs = (frozenset((one, other)) for one in chosen for other in rejected)
        return any(pair in self.pairs or pair <= self.thumbed for pair in pairs)


def training_data(
    store: Store, runs: Iterable[str], items: Sequence[BenchmarkItem]
) -> TrainingData:
    """As far as it is of the items' tasks."""
    wanted = {item.task.id for item in items}
    found = TrainingData()
    for name in runs:
        with RunFolder(run_path(store.folder, name)) as run:
            for task in wanted.intersection(run.trained_tasks()):
                found.tasks.add(task)
                with suppress(PrefdeskError):  # it has been withdrawn since
                    judgements = store.task_data(task, history=True).judgements
                    ids = run.trained_on(task)
                    # A consensus has ids of its own.
                    trained = [each for each in judgements if each.id in ids] or judgements
                    pairs = (pair for each in trained for pair in comparisons(each))
                    found.pairs.update(frozenset((pair.winner, pair.loser)) for pair in pairs)
                    marks = (each for each in trained if isinstance(each, Mark))
                    found.thumbed.update(mark.on for mark in marks if mark.is_verdict)
    return found
