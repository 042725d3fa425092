"""A project's training targets with their splits, and a count of the labels that are left out."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from prefdesk.domain.consensus import Weight, consensus, equal_weight
from prefdesk.domain.judgement import Judgement, Mark, Preference, is_neutral
from prefdesk.domain.left_out import FilledReason, LeftOut, Reason
from prefdesk.domain.media_kinds import AUDIO, MEDIA_READS
from prefdesk.domain.roster import name_key
from prefdesk.domain.splits.split import (
    RESERVED_ADVICE,
    is_reserved_episode,
    item_split,
    placement_of,
    task_cluster,
)
from prefdesk.domain.steps import has_audio
from prefdesk.domain.task import Task, Trajectory, has_media
from prefdesk.domain.task_data import TaskData
from prefdesk.domain.votes import CountedVotes, count_votes, settles
from prefdesk.errors import PrefdeskError
from prefdesk.media.pictures import images_are_local
from prefdesk.quality.weights import judge_weights
from prefdesk.store.queries.judge_names import JudgeNames
from prefdesk.store.store import Store
from prefdesk.system.wording import count
from prefdesk.targets.label_targets import LabelTarget, targets_from

# How a reward model reads trajectories: the name of its encoder.
if TYPE_CHECKING:
    Reads = str
    ReadsOrAuto = str
else:  # so that a field of this type is checked against the table
    Reads = Literal["text", "multimodal", *MEDIA_READS]
    ReadsOrAuto = Literal["auto", Reads]
Signal = Literal["preferences", "thumbs", "regions", "edits", "grades"]
ConsensusMode = Literal["off", "majority", "weighted"]
MIN_JUDGEMENTS = 5
TEXT_READS: tuple[Reads, ...] = ("text", "multimodal")  # the ways that read what a policy writes
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
VISION_ADVICE = f"Set `model` to a vision-language model, such as {VISION_MODEL}"
NEEDS_VISION = f"reads text alone. {VISION_ADVICE}."
# What to do when there are too few labels, by the commonest reason for leaving some out.
_ADVICE: dict[str, str] = {
    LeftOut.OTHER_ORIGIN.of("model"): "To learn from a model's labels, add `model` to `origins`, "
    "as in `--set origins=person,model,script,unknown`",
    LeftOut.OTHER_ORIGIN: "Add their origin to `origins`, or label more",
    LeftOut.PILOT: "To learn from a pilot, give `prefdesk batch` its name and `--no-pilot`",
    LeftOut.OTHER_JUDGE: "Check `judges`",
    LeftOut.OTHER_SOURCE: "Check `sources`",
    LeftOut.OTHER_VERSION: "Check `versions`",
    LeftOut.NEUTRAL_MARK: "Import them with `--values LABEL=bad` if they mark faults, "
    "or label more",
    LeftOut.OTHER_SIGNAL: "Add them to `signals`",
    LeftOut.LOST_IN_TOKENS: "Raise `max_new_tokens`, or for traces `max_trace_tokens`",
    LeftOut.UNUSABLE_SIGNAL.of("regions"): "`region-dpo` learns from those",
    LeftOut.UNUSABLE_SIGNAL.of("thumbs"): "`kto` learns from those",
    LeftOut.SPLIT_EVENLY: "Rule on them on the Quality page, or set `consensus` to `off`",
    LeftOut.NOT_OVERALL: "Set `head` to `units`, which learns from those",
    LeftOut.WITH_IMAGES: VISION_ADVICE,
    LeftOut.WITH_AUDIO: "Only a reward model with `reads` as audio hears, and only a reply that "
    "is one recording",
}


@dataclass(frozen=True)
class LabelFilter:
    """Which judgements a run learns from. An empty list of names lets all through."""

    origins: Collection[str]
    signals: Collection[str]
    judges: Collection[str] = ()
    sources: Collection[str] = ()
    versions: Collection[str] = ()
    consensus: ConsensusMode = "off"

    def counted(self, task_data: TaskData) -> CountedVotes:
        """The votes that count among those that pass, with all reasons for leaving others out."""
        given = [judgement for judgement in task_data.judgements if judgement.kind != "skip"]
        reasons = [
            LeftOut.PILOT if task_data.is_of_pilot(j) else self.why_left_out(task_data.task, j)
            for j in given
        ]
        passed = [judgement for judgement, why in zip(given, reasons, strict=True) if not why]
        counted = count_votes(passed, pooled=True)
        counted.left_out.update(filter(None, reasons))
        return counted

    @cached_property
    def _judge_keys(self) -> set[str]:
        return set(map(name_key, self.judges))

    def why_left_out(self, task: Task, judgement: Judgement) -> Reason | None:
        version = getattr(judgement, "version", None)
        if is_neutral(judgement):
            return LeftOut.NEUTRAL_MARK
        if judgement.kind == "response":
            return LeftOut.RESPONSE
        if judgement.origin not in self.origins:
            return LeftOut.OTHER_ORIGIN.of(judgement.origin)
        if self.judges and name_key(judgement.by or "") not in self._judge_keys:
            return LeftOut.OTHER_JUDGE
        if self.sources and not any(d.get("source") in self.sources for d in task.details):
            return LeftOut.OTHER_SOURCE
        if self.versions and version and version not in self.versions:
            return LeftOut.OTHER_VERSION
        signal = signal_of(judgement)
        return None if signal in self.signals else LeftOut.OTHER_SIGNAL.of(signal)


@dataclass(frozen=True, slots=True)
class LabelExample:
    """A training target, with its task and its split."""

    task: str
    split: str
    label_target: LabelTarget
    group: str  # the cluster of related tasks, which goes together in folds and in intervals


@dataclass
class Labels:
    """The examples of a run, like a `Dataset` with splits, and the tasks and replies they name."""

    reads: Reads = "text"
    examples: list[LabelExample] = field(default_factory=list)
    tasks: dict[str, Task] = field(default_factory=dict)
    replies: dict[str, Trajectory] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    # The answers that rulings took the place of. They only show how far people agree.
    overruled: list[LabelExample] = field(default_factory=list)

    @property
    def train(self) -> list[LabelExample]:
        return [example for example in self.examples if example.split != "test"]

    @property
    def test(self) -> list[LabelExample]:
        return [example for example in self.examples if example.split == "test"]

    @property
    def answers(self) -> list[LabelExample]:
        """What the judges said of the same items, before any ruling."""
        given = [
            example for example in self.examples if not settles(example.label_target.judgement)
        ]
        return given + [
            e for e in self.overruled if self.replies.keys() >= set(e.label_target.sides)
        ]

    def is_reserved(self, example: LabelExample) -> bool:
        """Whether its source holds it out, so that even a run with no test set passes it over."""
        sides = (self.replies[side] for side in example.label_target.sides)
        is_task = placement_of(self.tasks[example.task]).is_reserved
        return is_task or any(map(is_reserved_episode, sides))

    def drop(self, why: Callable[[LabelExample], Reason | None]) -> None:
        """Removes each example for which `why` gives a reason, and counts its judgement."""
        reasons = [(example, why(example)) for example in self.examples]
        self.examples = [example for example, reason in reasons if not reason]
        lost = {(reason, e.task, e.label_target.judgement.id) for e, reason in reasons if reason}
        self.left_out.update(reason for reason, *_ in lost)
        used = {side for example in self.examples for side in example.label_target.sides}
        self.replies = {side: reply for side, reply in self.replies.items() if side in used}

    def read_as(self, ways: Collection[Reads]) -> Self:
        """A copy for the one of these ways to read trajectories that serves most judgements."""

        def ways_of(example: LabelExample) -> list[Reads]:
            task = self.tasks[example.task]
            first, *rest = (
                readable_as(task, self.replies[side]) for side in example.label_target.sides
            )
            return [way for way in first if way in ways and all(way in other for other in rest)]

        served = Counter(way for example in self.examples for way in ways_of(example))
        reads = served.most_common(1)[0][0] if served else next(iter(ways))

        def why_left_out(example: LabelExample) -> Reason | None:
            if reads in ways_of(example):
                return None
            sides = map(self.replies.__getitem__, example.label_target.sides)
            if self.tasks[example.task].has_audio or any(has_audio(s.steps) for s in sides):
                return LeftOut.WITH_AUDIO
            if reads == "text" and self.replies[example.label_target.first.side].medium == "text":
                return LeftOut.WITH_IMAGES
            return LeftOut.OTHER_MEDIUM.of(reads)

        labels = replace(self, reads=reads, left_out=self.left_out.copy())
        labels.drop(why_left_out)
        return labels

    def require_enough(self) -> None:
        useful = judgement_count(e for e in self.train if e.label_target.target != 0.5)
        if useful < MIN_JUDGEMENTS:
            raise PrefdeskError(
                f"Too few labels: {count(useful, 'decided judgement')} to train on, and a reward "
                f"model needs at least {MIN_JUDGEMENTS}{self.shortfall()}"
            )

    def shortfall(self) -> str:
        """The end of a sentence about too few labels: what was not counted, and what to do."""
        reasons = self.left_out + Counter[str]({LeftOut.TEST_SPLIT: judgement_count(self.test)})
        unused = ", ".join(f"{number:,} {what}" for what, number in reasons.items())
        advice = _advice(max(self.left_out, key=self.left_out.__getitem__, default=""))
        if not self.train and any(map(self.is_reserved, self.test)):
            advice = RESERVED_ADVICE
        return f" (not counted: {unused}). {advice}." if unused else f". {advice}."


def _advice(reason: str) -> str:
    if isinstance(reason, FilledReason) and reason not in _ADVICE:
        reason = reason.cause
    return _ADVICE.get(reason, "Label more")


def judgement_count(examples: Iterable[LabelExample]) -> int:
    return len({(example.task, example.label_target.judgement.id) for example in examples})


def signal_of(judgement: Judgement) -> Signal:
    """The kind of feedback that a judgement is, as the key `signals` names it."""
    if isinstance(judgement, Mark):
        return "regions" if judgement.region else "thumbs"
    if isinstance(judgement, Preference) and not judgement.is_verdict:
        return "regions" if judgement.region_a else "grades"
    others: dict[str, Signal] = {"reviewed": "regions", "edit": "edits", "grade": "grades"}
    return others.get(judgement.kind, "preferences")


def readable_as(task: Task, trajectory: Trajectory) -> tuple[Reads, ...]:
    """The ways in which a reward model can read a trajectory, the best first."""
    if trajectory.medium == "text":
        steps = *task.steps, *trajectory.steps
        if has_audio(steps):
            return AUDIO.reads if trajectory.recording_place else ()
        if not has_media(steps):
            return TEXT_READS
        return ("multimodal",) if images_are_local(steps) else ()
    return trajectory.media_kinds[-1].reads  # of an episode with a video, the episode's


def read_labels(
    store: Store, all_task_data: Iterable[TaskData], wanted: LabelFilter, ways: Collection[Reads]
) -> Labels:
    """The labels that pass the filter, for whichever of the `ways` can read most of them."""
    return all_labels(store, all_task_data, wanted).read_as(ways)


def all_labels(store: Store, all_task_data: Iterable[TaskData], wanted: LabelFilter) -> Labels:
    """The labels of trajectories of any kind. No one model reads all: `read_as` comes next."""
    labels = Labels()
    single = store.task_count() == 1
    weight = judge_weights(store) if wanted.consensus == "weighted" else equal_weight
    names = JudgeNames(store)
    for task_data in all_task_data:
        counted = wanted.counted(task_data)
        labels.left_out.update(counted.left_out)
        kept = names.respelt(counted.judgements)
        if wanted.consensus != "off":
            kept = _consensus_of(labels, kept, weight)
        elif counted.overruled:
            overruled = Labels()
            _add_task_data(overruled, task_data, names.respelt(counted.overruled), store, single)
            labels.overruled += overruled.examples
        _add_task_data(labels, task_data, kept, store, single)
    return labels


def _consensus_of(labels: Labels, votes: list[Judgement], weight: Weight) -> list[Judgement]:
    agreed = consensus(votes, weight)
    labels.left_out.update([LeftOut.SPLIT_EVENLY] * agreed.undecided)
    return agreed.judgements


def _add_task_data(
    labels: Labels, task_data: TaskData, kept: list[Judgement], store: Store, single: bool
) -> None:
    excluded = set()
    for label_target, correction in targets_from(task_data, kept, store.rubric):
        if label_target.first == label_target.second:
            labels.left_out[LeftOut.EQUAL_REPLIES] += 1
            continue
        stored = [side for side in label_target.sides if side in task_data.by_id]
        split = item_split(task_data, stored, is_single=single)
        if split == "excluded":
            excluded.add(label_target.judgement.id)
            continue
        # A project with one task has no tasks to vary over, so there each item stands alone.
        group = " ".join(sorted(stored)) if single else task_cluster(task_data.task)
        labels.examples.append(LabelExample(task_data.task.id, split, label_target, group))
        labels.tasks[task_data.task.id] = task_data.task
        if correction:
            labels.replies[correction.id] = correction
        labels.replies |= {side: task_data.by_id[side] for side in stored}
    labels.left_out.update([LeftOut.SPLIT_CONFLICT] * len(excluded))
