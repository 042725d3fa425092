"""Replies to fixed prompts with fixed seeds, and their scores, for comparing models and steps."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from prefdesk.domain.content import content_id
from prefdesk.domain.generation import GenerationRequest
from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.combining import Score
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.training.scoring import ReplyGroup
from prefdesk.training.scoring.composite import CompositeReward


class Scorable(Protocol):
    """A reply or an image that a reward can read, such as a `Generation`."""

    @property
    def ids(self) -> Sequence[int]: ...

    def trajectory(self, task: str, /) -> Trajectory: ...


class ReplyScore(NamedTuple):
    """One reply's reward, and its score by each of the reward's terms."""

    total: Score
    terms: tuple[Score, ...]


def seeded_requests(task: Task, samples: int, seed: int = 0) -> list[GenerationRequest]:
    """A task's requests. Their seeds depend on no other task, and more samples extend fewer."""
    return [
        GenerationRequest(
            task,
            _seed(seed, task.id, number),
            environment_seed=_seed(seed, task.id, number, "environment"),
        )
        for number in range(samples)
    ]


def is_relative(reward: RewardTerms) -> bool:
    """Whether a reply's reward depends on the other replies that it is scored with."""
    shapings = {term.shaping for term in reward.terms}
    return reward.combine == "priority" or bool(shapings & {"par", "clip", "clip_delta"})


def score_replies(
    reward: CompositeReward,
    task: Task,
    replies: Sequence[Scorable],
    baselines: Sequence[Scorable],
) -> list[ReplyScore]:
    """Scores one model's replies to a task, on a scale that holds for other models too.

    Among themselves, any model's replies would get the same mean from a relative reward. So such a
    reward scores each beside its baseline: another model's reply to the same request.
    """
    if not is_relative(reward.recipe):
        return _scores(reward, _group(task, replies))
    return [
        _scores(reward, _group(task, pair), _group(task, pair[1:]))[0]
        for pair in zip(replies, baselines, strict=True)
    ]


def _scores(
    reward: CompositeReward, group: ReplyGroup, baseline: ReplyGroup | None = None
) -> list[ReplyScore]:
    scored = reward.score(group, baseline)
    return list(map(ReplyScore, scored.totals, zip(*scored.terms.values(), strict=True)))


def _group(task: Task, replies: Sequence[Scorable]) -> ReplyGroup:
    return ReplyGroup(task, [x.trajectory(task.id) for x in replies], [x.ids for x in replies])


def _seed(*parts: object) -> int:
    return int(content_id("held out", *parts)[:8], 16)
