"""The passes over a project that count its data and its labels for the report."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from prefdesk.domain.judgement import Grade, Judgement, Mark, Preference, Response
from prefdesk.domain.roles import is_repeat, is_ruling
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import merge_details
from prefdesk.quality.gathering import QualityData
from prefdesk.store.queries.judged import JudgedTask, judged_tasks
from prefdesk.store.queries.run_names import RunNames
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress

FREE_TEXT = "(free text)"
KIND_TITLES = {
    "preference": "Preferences",
    "criterion": "Preferences on a criterion",
    "regions": "Compared regions",
    "ranking": "Rankings",
    "thumb": "Thumbs",
    "grade": "Grades",
    "mark": "Marks on regions",
    "reviewed": "Reviews of a reply",
    "edit": "Corrected replies",
    "response": "Answers to extra questions",
    "skip": "Skips",
    "repeat": "Repeated verdicts",
    "ruling": "Rulings",
}


@dataclass
class DataCounts:
    """The tasks and trajectories that are not withdrawn. A task counts under its first source."""

    # By source: `tasks`, `labelled`, `trajectories`, and the tasks of each split.
    sources: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    media: Counter[str] = field(default_factory=Counter)
    makers: Counter[str] = field(default_factory=Counter)  # trajectories, by model or run

    def total(self, what: str) -> int:
        return sum(counts[what] for counts in self.sources.values())


def count_data(store: Store, progress: Progress) -> DataCounts:
    counts = DataCounts()
    tasks = store.task_count()
    run_label = RunNames(store).label
    for number, task_data in enumerate(store.all_task_data()):
        if number % 200 == 0:
            progress(number / tasks)
        source = counts.sources[merge_details(task_data.task.details).get("source", "")]
        source.update(["tasks", task_split(task_data.task)])
        source["trajectories"] += len(task_data.trajectories)
        source["labelled"] += any(each.kind != "skip" for each in task_data.judgements)
        for trajectory in task_data.trajectories:
            counts.media[trajectory.medium] += 1
            makers = {run_label(made) or made.get("model") or "" for made in trajectory.details}
            counts.makers.update(makers - {""} or {""})
    return counts


class LabelCounts:
    """Accumulates the standing judgements: as a whole, and by batch and by version of the form."""

    def __init__(self, store: Store) -> None:
        is_single = store.task_count() == 1
        run_label = RunNames(store).label
        questions = store.project_settings().questions

        def gatherer() -> QualityData:
            return QualityData(
                store.rubric, single_task=is_single, run_label=run_label, questions=questions
            )

        self.whole = gatherer()
        self.batches: dict[str, QualityData] = defaultdict(gatherer)
        self.forms: dict[str, QualityData] = defaultdict(gatherer)
        self.kinds: Counter[tuple[str, str]] = Counter()  # by kind and origin
        self.in_batch: Counter[str] = Counter()
        self.in_form: Counter[str] = Counter()
        self.in_version: Counter[str] = Counter()  # of a rubric
        self.tags: Counter[tuple[str, str]] = Counter()  # by tag and origin
        # By an extra question's id: how often each choice was picked, by choice and origin.
        self.responses: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
        # By a rubric's version, the criterion and the origin: how often each value was given.
        self.grades: dict[tuple[str, str, str], Counter[float]] = defaultdict(Counter)

    def add(self, judged: JudgedTask) -> None:
        self.whole.add(judged)
        _add_apart(self.batches, judged, lambda judgement: judgement.batch)
        _add_apart(self.forms, judged, lambda judgement: judgement.form)
        for judgement in judged.judgements:
            self.kinds[_kind(judgement), judgement.origin] += 1
            self.in_batch[judgement.batch or ""] += 1
            self.in_form[judgement.form or ""] += 1
            if isinstance(judgement, Grade | Preference) and judgement.version:
                self.in_version[judgement.version] += 1
            if not is_ruling(judgement) and not is_repeat(judgement):
                self._add_content(judgement)

    def _add_content(self, judgement: Judgement) -> None:
        if isinstance(judgement, Mark) and judgement.tag:
            self.tags[judgement.tag, judgement.origin] += 1
        elif isinstance(judgement, Response):
            picked = judgement.choices or [FREE_TEXT]
            self.responses[judgement.question].update((x, judgement.origin) for x in picked)
        elif isinstance(judgement, Grade) and judgement.version:
            key = judgement.version, judgement.criterion, judgement.origin
            self.grades[key][judgement.value] += 1


def count_labels(store: Store, progress: Progress) -> LabelCounts:
    counts = LabelCounts(store)
    for judged in judged_tasks(store, progress):
        counts.add(judged)
    return counts


def _add_apart(
    groups: dict[str, QualityData], judged: JudgedTask, key: Callable[[Judgement], str | None]
) -> None:
    for group in filter(None, dict.fromkeys(map(key, judged.judgements))):
        own = [judgement for judgement in judged.judgements if key(judgement) == group]
        groups[group].add(replace(judged, judgements=own))


def _kind(judgement: Judgement) -> str:
    if is_ruling(judgement):
        return "ruling"
    if is_repeat(judgement) and judgement.is_verdict:
        return "repeat"
    if isinstance(judgement, Preference) and not judgement.is_verdict:
        return "regions" if judgement.region_a else "criterion"
    return "thumb" if isinstance(judgement, Mark) and judgement.is_verdict else judgement.kind
