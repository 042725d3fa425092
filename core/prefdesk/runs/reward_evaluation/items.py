"""The pairs and best-of-n rows that a reward is tested on. Nothing is added to the project."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from prefdesk.domain.comparison import bounded_product, comparisons
from prefdesk.domain.judgement import Judgement, Mark, Origin, Retract
from prefdesk.domain.splits.split import task_cluster
from prefdesk.domain.task import Task, Trajectory, merge_details, task_meta
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import CountedVotes, count_votes
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.formats.read.exchange_reader import ExchangeLine
from prefdesk.formats.read.findings import KEPT_AS_META
from prefdesk.formats.read.incoming import media_from
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.reading import SourceReader
from prefdesk.formats.read.split_notes import (
    COLUMN_HOLDS_OUT,
    HELD_OUT,
    LINES_STAND,
    NAME_STANDS,
    UNNAMED,
)
from prefdesk.rewards.evaluation.benchmark import NO_SUBSET, BenchmarkItem
from prefdesk.rewards.evaluation.card import decided
from prefdesk.store.media import IncomingMedia
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress
from prefdesk.targets.labels import LabelFilter, all_labels

_NOT_A_MODELS = ("person", "script", "unknown")
_THUMBS = "thumbs"
_NO_VERDICTS = "grades, edits, and labels of regions or of one criterion"
# Notes on what a project would keep, and in which split.
_ONLY_OF_IMPORTS = (KEPT_AS_META, HELD_OUT, COLUMN_HOLDS_OUT, NAME_STANDS, LINES_STAND, UNNAMED)


@dataclass
class Benchmark:
    """What there is to test on, and what the user should know about how it was read."""

    items: list[BenchmarkItem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_test_split(store: Store, progress: Progress) -> Benchmark:
    """The pairs of a report card. A model's labels count only where there are no others."""

    def all_task_data() -> Iterator[TaskData]:
        total = store.task_count()
        for number, task_data in enumerate(store.all_task_data()):
            if not number % 200:
                progress(number / total, "Reading the test split")
            yield task_data

    for origins in (_NOT_A_MODELS, get_args(Origin)):
        labels = all_labels(store, all_task_data(), LabelFilter(origins, ["preferences"]))
        items = [
            BenchmarkItem(
                labels.tasks[pair.task],
                tuple(labels.replies[side] for side in pair.label_target.sides),
                pair.group,
                _subset(labels.tasks[pair.task], [labels.replies[pair.label_target.first.side]]),
            )
            for pair in decided(labels.test)
        ]
        if items:
            by_models = "Every label in the test split is a model's, so those were used."
            return Benchmark(items, [] if origins is _NOT_A_MODELS else [by_models])
    raise PrefdeskError("No decided pair is in the test split yet. Label more, or give a file.")


def read_file(
    store: Store, path: Path, options: ReadOptions, media: IncomingMedia, progress: Progress
) -> Benchmark:
    """As an import would read it. Its images and clips go to `media`."""
    stage = f"Reading {path.name}"
    votes = _FileVotes(by_source="source" in options.columns.columns)
    with SourceReader(
        options,
        lambda source: media_from(source, media, reading.findings),
        store.rubrics(),
        store.folder,
        lambda: progress(0, stage),
    ) as reading:
        for number, record in enumerate(reading.records(reading.sources(path))):
            if not number % 200:
                progress(record.done, stage)
            if isinstance(record.items, BadInput):
                raise PrefdeskError(record.problem(record.items))
            for line in (item for item in record.items if isinstance(item, ExchangeLine)):
                votes.add(line)
    chosen = (plan for plan in reading.plans if plan.how)
    notes = [f"The mapping was {plan.how}: {plan.mapping.as_options()}" for plan in chosen]
    notes += (note for note in reading.findings.notes() if not note.startswith(_ONLY_OF_IMPORTS))
    notes += (f"Left out: {what}: {n:,}" for what, n in (+reading.findings.left_out).items())
    items, uncounted = votes.items()
    if not items and (items := votes.thumb_pairs()):
        del uncounted[_THUMBS]
        notes.append(
            "No comparison has a winner, so each reply with a thumb up was paired with those of "
            "its prompt with a thumb down."
        )
    notes += (f"Left out: {what}: {n:,}" for what, n in (+uncounted).items())
    if not items:
        raise PrefdeskError(
            f"{path} has no pair with a winner, no best-of-n row, and no prompt with both a good "
            "and a bad reply. If a column holds the votes, name it with --map choice=COLUMN"
        )
    return Benchmark(items, list(dict.fromkeys(notes)))


class _FileVotes:
    """Gathers a file's lines. One task may come in several rows, and in several subsets."""

    def __init__(self, *, by_source: bool) -> None:
        self._by_source = by_source
        self._rows: list[BenchmarkItem] = []
        self._tasks: dict[tuple[str, str], Task] = {}  # by id and subset
        self._subsets: dict[str, str] = {}  # each task's first
        self._replies: dict[str, Trajectory] = {}
        self._judgements: dict[tuple[str, str], list[Judgement]] = defaultdict(list)

    def add(self, line: ExchangeLine) -> None:
        task = line.task_data.task
        subset = _subset(task, line.task_data.trajectories, by_source=self._by_source)
        chosen = _chosen_count(line.names)
        if chosen and line.task_data.judgements:
            replies = line.task_data.trajectories
            row_id = str(task_meta(task).get("id", ""))
            row = BenchmarkItem(task, replies, task_cluster(task), subset, chosen, True, row_id)
            self._rows.append(row)
            return
        first_subset = self._subsets.setdefault(task.id, subset)
        # A ranking by scores comes after its rows, and has only their prompt.
        key = task.id, subset if line.names else first_subset
        self._tasks.setdefault(key, task)
        self._replies |= line.task_data.by_id
        self._judgements[key] += line.task_data.judgements

    def items(self) -> tuple[list[BenchmarkItem], Counter[str]]:
        """With the number of votes that are left out, by the reason."""
        items = list(self._rows)
        left_out: Counter[str] = Counter()
        for key, given in self._judgements.items():
            task = self._tasks[key]
            counted = _counted(given)
            left_out.update(counted.left_out)
            for judgement in counted.judgements:
                left_out[_THUMBS] += isinstance(judgement, Mark)
                for pair in comparisons(judgement):
                    if pair.strength and pair.winner != pair.loser:
                        replies = self._replies[pair.winner], self._replies[pair.loser]
                        items.append(BenchmarkItem(task, replies, task_cluster(task), key[1]))
                    else:
                        left_out["pairs with no winner, or of equal replies"] += 1
        return items, left_out

    def thumb_pairs(self) -> list[BenchmarkItem]:
        """Each task's good replies against its bad ones, by the majority of their thumbs."""
        items: list[BenchmarkItem] = []
        for key, given in self._judgements.items():
            task = self._tasks[key]
            net: Counter[str] = Counter()
            for thumb in (j for j in _counted(given).judgements if isinstance(j, Mark)):
                net[thumb.on] += 1 if thumb.verdict == "good" else -1
            good = [self._replies[side] for side in sorted(net) if net[side] > 0]
            bad = [self._replies[side] for side in sorted(net) if net[side] < 0]
            items += (
                BenchmarkItem(task, (good[one], bad[other]), task_cluster(task), key[1])
                for one, other in bounded_product(len(good), len(bad))
            )
        return items


def _counted(given: Sequence[Judgement]) -> CountedVotes:
    """Those of a task's verdicts on whole replies that count."""
    replaced = {judgement.replaces for judgement in given} - {None}
    standing = [j for j in given if j.id not in replaced and not isinstance(j, Retract)]
    counted = count_votes([j for j in standing if j.is_verdict], pooled=True)
    counted.left_out[_NO_VERDICTS] += sum(not j.is_verdict for j in standing)
    return counted


def _chosen_count(names: Sequence[str]) -> int:
    """Of a row with lists of chosen and rejected replies, by the ids that its layout gives them."""
    chosen = sum(name.startswith("chosen ") for name in names)
    sizes = {"chosen": chosen, "rejected": len(names) - chosen}
    listed = [f"{side} {number + 1}" for side, size in sizes.items() for number in range(size)]
    return chosen if list(names) == listed and chosen < len(names) else 0


def _subset(task: Task, replies: Sequence[Trajectory], *, by_source: bool = False) -> str:
    """`by_source` is for a user who has mapped a column to `source`."""
    source = merge_details(task.details).get("source")
    # A row of one reply keeps its other columns with that reply.
    holders = [*task.details, *(details for reply in replies for details in reply.details)]
    meta = {} if by_source else merge_details([fields.get("meta", {}) for fields in holders])
    names = (meta.get("subset"), source, meta.get("category"))
    return next((str(name) for name in names if name not in (None, "")), NO_SUBSET)
