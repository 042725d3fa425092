"""A stored reply or trace as the tokens that a policy would have written and read."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from prefdesk.model.region import Region
from prefdesk.model.steps import Step
from prefdesk.model.task import Task, Trajectory
from prefdesk.training.packing import Branches, Ids
from prefdesk.training.policy.model import Policy

Span = tuple[int, int]


@dataclass(frozen=True)
class Stored:
    prompt: Ids  # all up to its first turn
    ids: Ids
    own: Ids  # the places of the assistant's tokens
    # For each of those: its step, and where it lies in that step as the assistant would write it.
    offsets: Sequence[tuple[int, int, int]]
    parts: dict[int, dict[int, Span]]  # by step, where each of its parts lies there
    prompt_cut: bool
    cut: bool

    @property
    def unit(self) -> Branches:
        return Branches(self.prompt, (self.ids,), (self.own,) * (len(self.own) < len(self.ids)))

    def cover(self, steps: Sequence[Step], region: Region) -> list[int]:
        """Which of its own tokens, counted among themselves, lie in a region."""
        number = region.step or 0
        inside = [(n, a, b) for n, (step, a, b) in enumerate(self.offsets) if step == number]
        if not inside or region.box or region.mask:
            return []
        if region.span is None and region.part is None:
            return [n for n, _, _ in inside]
        part = region.locate(steps)
        start, end = self.parts[number].get(part, (0, 0))
        # A template may spell a call's arguments otherwise, so a call counts as a whole.
        if region.span and steps[number].parts[part].kind != "tool_call":
            start, end = (start + at for at in region.span)
        touched = [n for n, first, last in inside if last > start and first < end]
        # A gap, or white space, may have no token of its own. It falls to the one that follows.
        return touched or [n for n, _, last in inside if last > start][:1]


def is_trace(side: Trajectory) -> bool:
    first, *later = side.steps
    return bool(later) or any(part.kind == "tool_call" for part in first.parts)


def encode_stored(policy: Policy, task: Task, side: Trajectory, limit: int) -> Stored:
    """What follows its prompt is cut at `limit` tokens."""
    steps, prompts = side.steps, policy.prompts
    spoken = side.own_steps
    lead = side.body["messages"][: spoken[0]] if spoken[0] else []
    shown = Task(lead, task.tools) if side.stands_alone else task.followed_by(lead)
    prompt, prompt_cut = policy.prompt(shown)
    ids: list[int] = []
    own: list[int] = []
    offsets: list[tuple[int, int, int]] = []
    parts = {}
    numbers = range(spoken[0], spoken[-1] + 1)
    for is_own, some in groupby(numbers, spoken.__contains__):
        if not is_own:
            ids += prompts.between([steps[n] for n in some], policy.ends, policy.media)
            continue
        # Steps of reasoning in a row are the lines of one turn.
        for number in (turn := list(some)):
            text, parts[number] = prompts.dialect.turn(steps[number])
            opening = prompts.dialect.opening(text) if number == turn[0] else ("\n", 0)
            tokens, places = _words(policy, text, *opening, steps[number])
            # A reply that was cut off must not teach the policy to end there.
            if number == turn[-1] and not (number == spoken[-1] and side.cut_off and tokens):
                tokens.append(prompts.end_of_reply(policy.ends))
                places.append((len(text), len(text) + 1))
            own += range(len(ids), len(ids) + len(tokens))
            ids += tokens
            offsets += ((number, *place) for place in places)
    # It ends with a token of its own, so no cut falls inside a picture.
    kept = tuple(place for place in own if place < min(limit, policy.context - len(prompt)))
    size = kept[-1] + 1
    return Stored(
        prompt, tuple(ids[:size]), kept, offsets[: len(kept)], parts, prompt_cut, size < len(ids)
    )


def _words(
    policy: Policy, text: str, gap: str, skip: int, step: Step
) -> tuple[list[int], list[Span]]:
    # Words stay words, but a call's own markers may be special tokens.
    has_calls = any(part.kind == "tool_call" for part in step.parts)
    words = policy.tokenizer(
        gap + text[skip:],
        add_special_tokens=False,
        split_special_tokens=not has_calls,
        return_offsets_mapping=True,
    )
    shift = skip - len(gap)
    return words["input_ids"], [(a + shift, b + shift) for a, b in words["offset_mapping"]]
