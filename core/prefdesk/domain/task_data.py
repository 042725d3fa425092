"""A task with all that belongs to it: the unit that is read, written and exchanged."""

from dataclasses import dataclass
from functools import cached_property

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.request import Request
from prefdesk.domain.roles import is_ruling
from prefdesk.domain.steps import has_audio
from prefdesk.domain.task import Task, Trajectory, has_media
from prefdesk.domain.votes import count_votes


@dataclass(frozen=True)
class TaskData:
    """A task with its trajectories, their judgements and the requests to judge them."""

    task: Task
    trajectories: tuple[Trajectory, ...] = ()
    judgements: tuple[Judgement, ...] = ()
    requests: tuple[Request, ...] = ()
    pilots: frozenset[str] = frozenset()  # the batches whose labels are kept out of training

    @property
    def is_text(self) -> bool:
        """Whether a language model could answer it."""
        drawn = any(trajectory.medium != "text" for trajectory in self.trajectories)
        return not drawn and not has_media(self.task.steps)

    @property
    def asks_for_words(self) -> bool:
        """Whether a policy may be given its prompt, which may have images."""
        sides = self.trajectories
        is_other = any(side.medium != "text" or side.stands_alone for side in sides)
        return not is_other and not self.task.has_audio

    @property
    def has_audio(self) -> bool:
        return self.task.has_audio or any(has_audio(side.steps) for side in self.trajectories)

    def is_of_pilot(self, judgement: Judgement) -> bool:
        """A pilot's ruling is not, once people have judged its trajectories outside the pilot."""
        if judgement.batch not in self.pilots or not is_ruling(judgement):
            return judgement.batch in self.pilots
        ruled = {side for side, _ in judgement.targets}
        return not any(
            other.origin == "person" and ruled <= {side for side, _ in other.targets}
            for other in self.judgements
            if other.batch not in self.pilots and not is_ruling(other)
        )

    @cached_property
    def opinions(self) -> list[Judgement]:
        """Its judgements that count as training targets. `votes` has the rules."""
        kept = [judgement for judgement in self.judgements if not self.is_of_pilot(judgement)]
        return count_votes(kept, pooled=True).judgements

    @cached_property
    def by_id(self) -> dict[str, Trajectory]:
        return {trajectory.id: trajectory for trajectory in self.trajectories}
