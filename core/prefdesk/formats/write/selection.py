"""What a writer is given: the tasks to write, and a place to count what it cannot hold."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property

from prefdesk.domain.consensus import Weight, consensus, equal_weight
from prefdesk.domain.left_out import LeftOut
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.pilot import as_exported
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import count_votes, without_overruled_marks
from prefdesk.formats.write.options import ExportOptions
from prefdesk.formats.write.pseudonyms import Pseudonyms
from prefdesk.formats.write.splitting import TEST, TRAIN, split_task_data
from prefdesk.store.queries.browse import Filters, has_other_origins, task_numbers
from prefdesk.store.queries.judge_names import JudgeNames
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress

__all__ = ["TEST", "TRAIN", "Purpose", "Selection", "selecting"]

_SURVEY_SHARE = 0.4  # of the time
_PAGE = 500
_MODEL_LABELS = "models' judgements, which --model-labels adds"


class Purpose(Enum):
    """What a format is for, which decides the judgements that it is given."""

    ARCHIVE = auto()  # all that stand, as they were stored
    TABLE = auto()  # the votes that count, each origin's own
    TRAINING = auto()  # the votes that count, as one set of targets, and models' only if asked


class Selection:
    """The tasks, judgements and rubrics that pass an export's options."""

    def __init__(
        self,
        store: Store,
        options: ExportOptions,
        progress: Progress,
        pseudonyms: Pseudonyms | None,
    ) -> None:
        self.store = store
        self.options = options
        self._progress = progress
        self.pseudonyms = pseudonyms
        self._is_single = store.task_count() == 1
        self._names = JudgeNames(store)
        self._done = 0.0
        self.leaked = 0  # tasks that pass the `split` filter, but that no figure may count
        self._numbers = task_numbers(store, options.filters)
        if options.filters.split:
            self._numbers = list(self._in_split(self._numbers, options.filters.split))
        self._weight: Weight = equal_weight
        if options.weighted:
            from prefdesk.quality.weights import judge_weights  # which loads numpy

            self._weight = judge_weights(store, self.check_cancelled)
        self.parts = (TRAIN, TEST) if options.test_share else (TRAIN,)
        self.is_whole = options.filters == Filters() and not options.test_share
        self.left_out = Counter(
            {
                "withdrawn tasks and imports": store.withdrawn_count(),
                "tasks that the filters do not pass": store.task_count() - len(self._numbers),
            }
        )

    def rubrics(self) -> list[Rubric]:
        return self.pseudonyms.rubrics if self.pseudonyms else self.store.rubrics()

    def survey(self) -> Iterator[TaskData]:
        """A first pass, for a format whose rows all take the shape that any of them needs."""
        return (
            task_data
            for _, task_data in self._pass(_SURVEY_SHARE, Counter(), True, Purpose.TRAINING)
        )

    def all_task_data(
        self, *, judged_only: bool, purpose: Purpose
    ) -> Iterator[tuple[str, TaskData]]:
        """Each with the part that it goes to."""
        for part, task_data in self._pass(1, self.left_out, judged_only, purpose):
            yield part, self.pseudonyms.task_data(task_data) if self.pseudonyms else task_data

    def check_cancelled(self) -> None:
        """Lets a cancel through, during long work on one case."""
        self._progress(self._done)

    def _in_split(self, numbers: list[int], split: str) -> Iterator[int]:
        for start in range(0, len(numbers), _PAGE):
            self.check_cancelled()
            for n, placed in self.store.placements.of_tasks(numbers[start : start + _PAGE]).items():
                if placed.split == split:
                    self.leaked += placed.is_leaked
                    yield n

    def _pass(
        self, until: float, left_out: Counter[str], judged_only: bool, purpose: Purpose
    ) -> Iterator[tuple[str, TaskData]]:
        start = self._done
        options = self.options
        all_task_data = self.store.task_data_numbered(self._numbers, history=options.history)
        for number, task_data in enumerate(all_task_data):
            if number % 50 == 0:
                self._done = start + (until - start) * number / len(self._numbers)
                self.check_cancelled()
            if judged_only and not task_data.judgements:
                left_out["tasks without judgements"] += 1
                continue
            sifted = self._sifted(task_data, left_out, purpose)
            parts = list(split_task_data(sifted, options.test_share, self._is_single))
            if not parts:
                left_out["tasks with a split conflict, which neither file may hold"] += 1
            yield from parts
        self._done = until

    @cached_property
    def _leaves_models_out(self) -> bool:
        """Not if models' judgements are all that the project has, or that the filters pass."""
        options = self.options
        return not options.model_labels and has_other_origins(self.store, options.filters, "model")

    def _sifted(self, task_data: TaskData, left_out: Counter[str], purpose: Purpose) -> TaskData:
        options = self.options
        is_training = purpose is Purpose.TRAINING
        kept = list(task_data.judgements)
        counts_votes = purpose is not Purpose.ARCHIVE or options.merges
        if counts_votes and options.filters.tag and not options.filters.judge:
            kept = without_overruled_marks(kept, pooled=is_training)
            left_out[LeftOut.OVERRULED] += len(task_data.judgements) - len(kept)
        if options.filters.picks_judgements:
            passing = list(filter(options.filters.admits, kept))
            left_out["judgements that the filters do not pass"] += len(kept) - len(passing)
            kept = passing
        if (is_training or options.merges) and task_data.pilots:  # a consensus names no batch
            asked_for = replace(task_data, pilots=task_data.pilots - {options.filters.batch_id})
            left_out[LeftOut.PILOT] += sum(map(asked_for.is_of_pilot, kept))
            kept = [judgement for judgement in kept if not asked_for.is_of_pilot(judgement)]
        if is_training and any(s.origin == "model" for s in kept) and self._leaves_models_out:
            left_out[_MODEL_LABELS] += sum(judgement.origin == "model" for judgement in kept)
            kept = [judgement for judgement in kept if judgement.origin != "model"]
        if counts_votes or options.pseudonyms:
            kept = self._names.respelt(kept)
        if counts_votes:
            counted = count_votes(kept, pooled=is_training)
            left_out.update(counted.left_out)
            kept = counted.judgements
        if options.merges:
            agreed = consensus(kept, self._weight)
            left_out["questions on which the judges split evenly"] += agreed.undecided
            left_out["skip judgements"] += sum(judgement.kind == "skip" for judgement in kept)
            left_out["response judgements"] += sum(each.kind == "response" for each in kept)
            left_out["judges' notes"] += sum(bool(judgement.note) for judgement in kept)
            kept = agreed.judgements
        if task_data.pilots and not is_training:
            kept = [as_exported(judgement, task_data.pilots) for judgement in kept]
        return replace(task_data, judgements=tuple(kept), pilots=frozenset())


@contextmanager
def selecting(store: Store, options: ExportOptions, progress: Progress) -> Iterator[Selection]:
    """Reads the project as it stands now, so that labels given meanwhile change no pass."""
    clock = store.clock()
    filters = options.filters
    if filters.query or filters.source or filters.run:
        catch_up(store.db, lambda *_: progress(0))
    pseudonyms = Pseudonyms(store, lambda: progress(0)) if options.pseudonyms else None
    with Store(store.folder, as_of=clock) as still:
        yield Selection(still, options, progress, pseudonyms)
