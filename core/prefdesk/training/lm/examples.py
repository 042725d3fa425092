"""The project's labels as token ids, for the offline losses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from itertools import groupby, zip_longest

from prefdesk.domain.judgement import Edit
from prefdesk.domain.left_out import LeftOut, Reason
from prefdesk.domain.region import Region
from prefdesk.domain.splits.split import task_cluster
from prefdesk.errors import PrefdeskError
from prefdesk.media.pictures import images_in
from prefdesk.targets.demonstrations import Demonstrations, is_demonstration, with_demonstrations
from prefdesk.targets.label_targets import LabelTarget, Segment
from prefdesk.targets.labels import (
    LabelExample,
    LabelFilter,
    Labels,
    all_labels,
    judgement_count,
    signal_of,
)
from prefdesk.targets.picks import LabelData, pick_targets
from prefdesk.training.backbone.loading import is_vision_language_model
from prefdesk.training.backbone.packing import Ids, PackedGroup, merge_groups
from prefdesk.training.engine.job import Job
from prefdesk.training.lm.policy import Policy
from prefdesk.training.lm.stored_tokens import StoredTokens, encode_stored, is_trace

_NEEDS: dict[LabelData, str] = {
    "pairs": "decided pair",
    "winners": "demonstration, winner or corrected reply",
    "unpaired": "thumb or decided pair",
    "regions": "mark or decided pair",
}


@dataclass(frozen=True, slots=True)
class TokenizedReply:
    """One reply of an example, as token ids."""

    ids: Ids
    loss_tokens: Ids | None = None  # indices into the assistant's own tokens. None is all
    own_positions: Ids | None = None  # in a trace, of the tokens that the assistant wrote

    @property
    def written(self) -> Ids:
        return (
            self.ids
            if self.own_positions is None
            else tuple(self.ids[place] for place in self.own_positions)
        )


@dataclass(frozen=True, slots=True)
class OfflineExample:
    """A prompt with a pair of replies or a single one, and what the labels say of them."""

    task: str
    prompt: Ids
    sides: tuple[TokenizedReply, ...]  # one, or the better and then the worse
    target: float = 1  # how likely the first is to be the better, or to be good
    strong: bool = False
    weight: float = 1
    cluster: str = ""  # of related tasks, for intervals

    @property
    def packed(self) -> PackedGroup:
        own = tuple(side.own_positions for side in self.sides)
        return PackedGroup(self.prompt, tuple(side.ids for side in self.sides), own * any(own))


@dataclass
class OfflineExamples:
    """A run's examples by split, with the counts that its report gives."""

    train: list[OfflineExample] = field(default_factory=list)
    held_out: list[OfflineExample] = field(default_factory=list)  # from the audit split
    seen: dict[tuple[str, str | None, str], str] = field(default_factory=dict)  # with its origin
    left_out: Counter[str] = field(default_factory=Counter)
    replies: int = 0
    replies_cut: int = 0
    prompts_cut: int = 0
    thoughts_left_out: int = 0
    demonstrations: int = 0  # that are trained on

    @property
    def origins(self) -> Counter[str]:
        """Of the judgements that are trained on."""
        trained = (
            x for (_, judgement, split), x in self.seen.items() if judgement and split == "train"
        )
        return Counter(trained)


def read_policy_labels(
    job: Job, label_filter: LabelFilter, data: LabelData, demonstrations: Demonstrations = "auto"
) -> Labels:
    """Those that a policy may see. It raises if none gives this kind of data."""
    job.phase("Reading the labels")
    imitates = data == "winners" and "unknown" in label_filter.origins and not label_filter.judges
    all_task_data = with_demonstrations(
        job.store, job.all_task_data, demonstrations if imitates else "none"
    )
    found = all_labels(job.store, all_task_data, label_filter)
    labels = found.read_as(["text"])
    if labels.left_out[LeftOut.WITH_IMAGES] and is_vision_language_model(job.model):
        labels = found.read_as(["multimodal"])

    def refusal(example: LabelExample) -> Reason | None:
        sides = (labels.replies[side] for side in example.label_target.sides)
        return None if all(side.own_steps for side in sides) else LeftOut.SILENT_TRACE

    labels.drop(refusal)
    # Before the model is loaded, which may mean a long download.
    train = (example for example in labels.examples if example.split == "train")
    picked = (x for _, _, some in _by_task(train) for x in pick_targets(some, data))
    if not _has_some(picked):
        labels.drop(
            lambda e: (
                None
                if e.split != "train" or e.label_target.target == 0.5
                else _unusable(e.label_target)
            )
        )
        raise _too_few(labels, data)
    return labels


def encode_labels(job: Job, policy: Policy, labels: Labels, data: LabelData) -> OfflineExamples:
    vision = policy.prompts.vision
    if vision:
        shown = [x.steps for x in labels.tasks.values()]
        shown += [x.steps for x in labels.replies.values()]
        addresses = (address for steps in shown for address in images_in(steps))
        vision.pictures.register(addresses, policy.media)

    def encode() -> OfflineExamples:
        encoder = _Encoder(labels, policy, data)
        for task, split, label_targets in _by_task(labels.train):
            job.heartbeat()
            encoder.add_task(task, split, label_targets)
        if not _has_some(encoder.found.train):
            raise _too_few(labels, data)
        job.folder.set_judgements(key for key in encoder.found.seen if key[2] == "train")
        if labels.test:
            encoder.found.left_out[LeftOut.TEST_SPLIT] += judgement_count(labels.test)
        return encoder.found

    return job.distributed.from_main_process(encode)


def _by_task(examples: Iterable[LabelExample]) -> Iterator[tuple[str, str, list[LabelTarget]]]:
    ordered = sorted(examples, key=lambda e: (e.task, e.split))
    for (task, split), some in groupby(ordered, lambda e: (e.task, e.split)):
        yield task, split, [example.label_target for example in some]


def _has_some(usable: Iterable[LabelTarget | OfflineExample]) -> bool:
    return any(each.target != 0.5 for each in usable)


def _too_few(labels: Labels, data: LabelData) -> PrefdeskError:
    needs = _NEEDS[data]
    labels.drop(lambda example: LeftOut.AUDIT_SPLIT if example.split == "audit" else None)
    problem = f"Too few labels: the train split has no {needs}{labels.shortfall()}"
    if data == "winners" and not labels.examples and not labels.left_out:
        problem += " To imitate every imported reply as it is, set `demonstrations` to all."
    return PrefdeskError(problem)


def _unusable(label_target: LabelTarget) -> Reason:
    return LeftOut.UNUSABLE_SIGNAL.of(signal_of(label_target.judgement))


class _Encoder:
    """Tokenises one task's targets after another, and keeps count of what is cut or lost."""

    def __init__(self, labels: Labels, policy: Policy, data: LabelData) -> None:
        self._labels = labels
        self._policy = policy
        self._data = data
        self.found = OfflineExamples(left_out=labels.left_out)

    def add_task(self, task: str, split: str, label_targets: Sequence[LabelTarget]) -> None:
        found = self.found
        stored = cache(self._stored)
        unused = {
            label_target.judgement.id: _unusable(label_target) for label_target in label_targets
        }
        cluster = task_cluster(self._labels.tasks[task])
        examples = []
        for label_target in pick_targets(label_targets, self._data):
            judgement = label_target.judgement
            segments = [x for x in (label_target.first, label_target.second) if x]
            encoded = [each for segment in segments if (each := stored(segment.side))]
            if len(encoded) < len(segments):
                unused[judgement.id] = LeftOut.UNFINISHED_THOUGHT
                continue
            packed = merge_groups([each.packed for each in encoded])
            sides = tuple(
                TokenizedReply(completion, self._loss_tokens(segment, each), own)
                for segment, each, completion, own in zip_longest(
                    segments, encoded, packed.completions, packed.own_positions
                )
            )
            if self._data == "regions" and isinstance(judgement, Edit):
                sides = _changed_tokens(*sides)
            if (len(sides) == 2 and sides[0] == sides[1]) or not any(map(_has_loss_tokens, sides)):
                unused[judgement.id] = LeftOut.LOST_IN_TOKENS
                continue
            examples.append(
                OfflineExample(
                    task,
                    packed.prompt,
                    sides,
                    label_target.target,
                    label_target.strong,
                    label_target.weight,
                    cluster,
                )
            )
            if is_demonstration(judgement):  # the project has no such judgement
                del unused[judgement.id]
                found.seen[task, None, split] = judgement.origin
                if split == "train":
                    found.demonstrations += 1
                continue
            found.seen |= {
                (task, x.id, split): x.origin for x in (judgement, *label_target.partners)
            }
        found.left_out.update(
            why for key, why in unused.items() if (task, key, split) not in found.seen
        )
        # A winner is imitated once, however often it won.
        kept = dict.fromkeys(examples) if self._data == "winners" else examples
        (found.train if split == "train" else found.held_out).extend(kept)

    def _stored(self, side: str) -> StoredTokens | None:
        reply = self._labels.replies[side]
        limits = self._policy.limits
        limit = limits.trace if is_trace(reply) else limits.reply
        stored = encode_stored(self._policy, self._labels.tasks[reply.task], reply, limit)
        if stored is None:
            return None
        self.found.thoughts_left_out += stored.lost_thought
        self.found.replies += 1
        self.found.replies_cut += stored.cut
        self.found.prompts_cut += stored.prompt_cut
        return stored

    def _loss_tokens(self, segment: Segment, stored: StoredTokens) -> Ids | None:
        steps = self._labels.replies[segment.side].steps

        def covered(regions: Iterable[Region]) -> set[int]:
            return {n for region in regions for n in stored.cover(steps, region)}

        if segment.is_whole:
            return None
        inside = [segment.region] if segment.region else segment.within
        if inside:
            return tuple(sorted(covered(inside)))
        return tuple(sorted(set(range(len(stored.own_positions))) - covered(segment.outside or ())))


def _has_loss_tokens(side: TokenizedReply) -> bool:
    return side.loss_tokens != ()


def _changed_tokens(
    better: TokenizedReply, worse: TokenizedReply
) -> tuple[TokenizedReply, TokenizedReply]:
    """Where a correction differs. What it adds or removes is set against the token that follows."""
    changed: tuple[set[int], set[int]] = set(), set()
    matcher = SequenceMatcher(None, better.written, worse.written, autojunk=False)
    for kind, *bounds in matcher.get_opcodes():
        for places, start, end in zip(changed, bounds[::2], bounds[1::2], strict=True):
            places.update(range(start, max(end, start + 1)) if kind != "equal" else ())
    one, other = (
        replace(side, loss_tokens=tuple(n for n in sorted(places) if n < len(side.written)))
        for side, places in zip((better, worse), changed, strict=True)
    )
    return one, other
