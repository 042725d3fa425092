"""What rewards and audits need of anything that a policy makes."""

from collections.abc import Sequence
from typing import Protocol

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, Trajectory
from prefdesk.training.scoring import ReplyGroup
from prefdesk.training.scoring.composite import CompositeReward


class GeneratedOutput(Protocol):
    """A reply, an image or an episode that a policy generated."""

    @property
    def ids(self) -> Sequence[int]: ...

    def trajectory(self, task: str) -> Trajectory: ...

    def fields(self, task: str, **origin: object) -> Json: ...


Pair = Sequence[GeneratedOutput]  # the policy's, and the starting model's
Rewards = tuple[float, float]  # of a pair


def as_group(task: Task, outputs: Sequence[GeneratedOutput]) -> ReplyGroup:
    """The outputs for one task, in the form that rewards score."""
    return ReplyGroup(task, [x.trajectory(task.id) for x in outputs], [x.ids for x in outputs])


def score_pair(reward: CompositeReward, task: Task, pair: Pair) -> Rewards | None:
    policy, reference = reward.score(as_group(task, pair), as_group(task, pair[1:])).totals
    return None if policy is None or reference is None else (policy, reference)
