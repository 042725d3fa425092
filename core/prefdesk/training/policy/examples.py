"""The project's labels as token ids, for the offline losses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import printable
from prefdesk.model.judgement import Edit
from prefdesk.model.region import Region
from prefdesk.model.task import Trajectory
from prefdesk.rewards.labels import Example as LabelExample
from prefdesk.rewards.labels import LabelFilter, Labels, read_labels, signal_of
from prefdesk.rewards.lessons import Lesson, Piece
from prefdesk.rewards.picks import pick_lessons
from prefdesk.training.job import Job
from prefdesk.training.packing import Branches, Ids
from prefdesk.training.policy.model import Policy

_NEEDS = {
    "sft": "winner or corrected reply",
    "kto": "thumb or decided pair",
    "regions": "mark or decided pair",
}


@dataclass(frozen=True, slots=True)
class Side:
    ids: Ids
    carrying: tuple[int, ...] | None = None  # the places of the tokens in the loss. None is all


@dataclass(frozen=True, slots=True)
class Example:
    task: str
    prompt: Ids
    sides: tuple[Side, ...]  # one, or the better and then the worse
    target: float = 1  # how likely the first is to be the better, or to be good
    strong: bool = False
    weight: float = 1

    @property
    def unit(self) -> Branches:
        return Branches(self.prompt, tuple(side.ids for side in self.sides))


@dataclass
class Examples:
    train: list[Example] = field(default_factory=list)
    test: list[Example] = field(default_factory=list)
    seen: dict[tuple[str, str | None, str], str] = field(default_factory=dict)  # with its origin
    left_out: Counter[str] = field(default_factory=Counter)
    replies: int = 0
    replies_cut: int = 0
    prompts_cut: int = 0

    @property
    def origins(self) -> Counter[str]:
        """Of the judgements that are trained on."""
        return Counter(origin for (*_, split), origin in self.seen.items() if split != "test")


def read_policy_labels(job: Job, wanted: LabelFilter, way: str) -> Labels:
    """Those that a policy may see. `way` is a loss's name, or `regions`."""
    job.phase("Reading the labels")
    labels = read_labels(job.store, job.cases(), wanted, ["text"])

    def refusal(example: LabelExample) -> str | None:
        if not all(_is_one_message(labels.replies[side]) for side in example.lesson.sides):
            return "judgements of traces with tool calls or several turns"
        return "in the audit split" if example.split == "audit" else None

    labels.drop(refusal)
    # Before the model is loaded, which may mean a long download.
    picked = (x for _, _, some in _by_task(labels.train) for x in pick_lessons(some, way))
    if not _has_some(picked):
        labels.drop(
            lambda e: None if e.split == "test" or e.lesson.target == 0.5 else _unusable(e.lesson)
        )
        raise _too_few(labels, way)
    return labels


def encode_labels(job: Job, policy: Policy, labels: Labels, way: str, limit: int) -> Examples:
    """Replies are cut at `limit` tokens."""

    def encode() -> Examples:
        encoder = _Encoder(labels, policy, way, limit)
        for task, split, lessons in _by_task(labels.examples):
            job.breathe()
            encoder.add_task(task, split, lessons)
        if not _has_some(encoder.found.train):
            raise _too_few(labels, way)
        job.folder.set_judgements(encoder.found.seen)
        return encoder.found

    return job.team.from_lead(encode)


def _by_task(examples: Iterable[LabelExample]) -> Iterator[tuple[str, str, list[Lesson]]]:
    ordered = sorted(examples, key=lambda e: (e.task, e.split))
    for (task, split), some in groupby(ordered, lambda e: (e.task, e.split)):
        yield task, split, [example.lesson for example in some]


def _has_some(usable: Iterable[Lesson | Example]) -> bool:
    return any(each.target != 0.5 for each in usable)


def _too_few(labels: Labels, way: str) -> PrefdeskError:
    needs = _NEEDS.get(way, "decided pair")
    return PrefdeskError(f"Too few labels: the train split has no {needs}{labels.shortfall()}")


def _unusable(lesson: Lesson) -> str:
    return f"{signal_of(lesson.judgement)} that this loss cannot use"


class _Encoder:
    def __init__(self, labels: Labels, policy: Policy, way: str, limit: int) -> None:
        self._labels, self._policy, self._way, self._limit = labels, policy, way, limit
        self.found = Examples(left_out=labels.left_out)
        self._end = policy.prompts.end_of_reply(policy.ends)

    def add_task(self, task: str, split: str, lessons: Sequence[Lesson]) -> None:
        found, tokens = self.found, cache(self._tokens)
        prompt, was_cut = self._policy.prompt(self._labels.tasks[task])
        unused = {lesson.judgement.id: _unusable(lesson) for lesson in lessons}
        examples = []
        for lesson in pick_lessons(lessons, self._way):
            said, pieces = lesson.judgement, filter(None, (lesson.first, lesson.second))
            sides = tuple(self._side(piece, *tokens(piece.side)) for piece in pieces)
            if self._way == "regions" and isinstance(said, Edit):
                sides = _changes(*sides)
            if (len(sides) == 2 and sides[0] == sides[1]) or not any(map(_carries, sides)):
                unused[said.id] = "judgements of what is equal or gone once tokenised and cut"
                continue
            examples.append(
                Example(task, prompt, sides, lesson.target, lesson.strong, lesson.weight)
            )
            found.seen[task, said.id, split] = said.origin
        found.left_out.update(
            why for key, why in unused.items() if (task, key, split) not in found.seen
        )
        found.prompts_cut += was_cut * tokens.cache_info().currsize
        # A winner is imitated once, however often it won.
        kept = dict.fromkeys(examples) if self._way == "sft" else examples
        (found.test if split == "test" else found.train).extend(kept)

    def _tokens(self, side: str) -> tuple[Ids, Sequence[tuple[int, int]]]:
        """With where each lies. Replies never pass through a template, which may drop thinking."""
        reply = self._labels.replies[side]
        words = self._policy.tokenizer(
            printable(reply.steps[0].text),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
        )
        # A reply that was cut off must not teach the policy to end there.
        ids = [*words["input_ids"], *([] if reply.cut_off and words["input_ids"] else [self._end])]
        self.found.replies += 1
        self.found.replies_cut += len(ids) > self._limit
        return tuple(ids[: self._limit]), words["offset_mapping"][: self._limit]

    def _side(self, piece: Piece, ids: Ids, offsets: Sequence[tuple[int, int]]) -> Side:
        reply = self._labels.replies[piece.side]

        def covered(regions: Iterable[Region]) -> set[int]:
            return {n for region in regions for n in _cover(reply, region, offsets, len(ids))}

        if piece.is_whole:
            return Side(ids)
        inside = [piece.region] if piece.region else piece.within
        places = covered(inside) if inside else set(range(len(ids))) - covered(piece.outside or ())
        return Side(ids, tuple(sorted(places)))


def _is_one_message(reply: Trajectory) -> bool:
    first, *later = reply.steps
    plain = all(part.kind in ("text", "thinking") for part in first.parts)
    return plain and first.role == "assistant" and not later


def _carries(side: Side) -> bool:
    return side.carrying != ()


def _cover(
    reply: Trajectory, region: Region, offsets: Sequence[tuple[int, int]], size: int
) -> Sequence[int]:
    if region.span is None and region.part is None:
        return range(size)
    (step,), part = reply.steps, region.locate(reply.steps)
    shift = dict(step.offsets())[part]
    start, end = (shift + at for at in region.span or (0, len(step.parts[part].text)))
    touched = [n for n, (first, last) in enumerate(offsets) if last > start and first < end]
    # A gap, or white space, may have no token of its own. It falls to the one that follows.
    following = next((n for n, (_, last) in enumerate(offsets) if last > start), len(offsets))
    return touched or range(following, min(following + 1, size))


def _changes(better: Side, worse: Side) -> tuple[Side, Side]:
    """Where a correction differs. What it adds or removes is set against the token that follows."""
    changed: tuple[set[int], set[int]] = set(), set()
    matcher = SequenceMatcher(None, better.ids, worse.ids, autojunk=False)
    for kind, *bounds in matcher.get_opcodes():
        for places, start, end in zip(changed, bounds[::2], bounds[1::2], strict=True):
            places.update(range(start, max(end, start + 1)) if kind != "equal" else ())
    one, other = (
        replace(side, carrying=tuple(n for n in sorted(places) if n < len(side.ids)))
        for side, places in zip((better, worse), changed, strict=True)
    )
    return one, other
