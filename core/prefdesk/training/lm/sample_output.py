"""What a `sample` run does with its replies: it sends them to the project, logs and counts them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, zip_longest
from statistics import fmean
from typing import NamedTuple

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.generation import Generation
from prefdesk.domain.judgement import Mark
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.media.pictures import images_in
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.rewards.combining import Score
from prefdesk.runs.judge_names import search_signature
from prefdesk.runs.replies import reply_fields
from prefdesk.runs.state.record import Rollout
from prefdesk.training.engine.checkpoints import Counts
from prefdesk.training.engine.job import Job


class AnsweredPrompt(NamedTuple):
    """A task and its new replies. After a search, the first is the one that it found."""

    task_data: TaskData
    replies: Sequence[Generation]
    scores: Sequence[Score] = ()
    is_good: bool | None = None  # of what a search found: it deserves a thumb up


def least_answered(all_task_data: Iterable[TaskData], most: int | None) -> tuple[list[str], int]:
    """The ids of the tasks with the fewest replies, and how many replies all the tasks have."""
    sizes = {task_data.task.id: len(task_data.trajectories) for task_data in all_task_data}
    if not sizes:
        raise PrefdeskError("The project has no text prompts to answer. Import some first.")
    return sorted(sizes, key=sizes.__getitem__)[:most], sum(sizes.values())


class SampleOutput:
    """A `sample` run's outbox, curves and report."""

    def __init__(self, job: Job, recipe: SampleRecipe) -> None:
        self._job = job
        self._recipe = recipe
        self._signature = search_signature(job.folder) if recipe.search != "none" else None
        self.report = Counts(prompts=0, prompts_cut=0, replies=0, repeats=0, cut_off=0, failed=0)

    def add(
        self, batch: range, answered: Sequence[AnsweredPrompt], metrics: Mapping[str, float]
    ) -> None:
        """`batch` has the prompts' places among all of the run's."""
        if answered:
            self._job.send(map(self._line, answered), f"{batch.start:09d}")
        replies = [reply for each in answered for reply in each.replies]
        new = sum(map(_count_new, answered))
        self.report.update(
            prompts=len(answered),
            replies=new,
            repeats=len(replies) - new,
            failed=sum(each.is_good is False for each in answered),
            cut_off=sum(reply.cut_off for reply in replies),
        )
        rewards = {}
        for name, which in (("reward", slice(1)), ("plain_reward", slice(1, None))):
            known = [x for each in answered for x in each.scores[which] if x is not None]
            if known:
                rewards[name] = fmean(known)
        rollouts = [rollout for each in answered for rollout in _rollouts(each)]
        self._job.log(batch.stop, {**metrics, **rewards}, rollouts)

    def finish(self) -> None:
        job = self._job
        curves = {name: job.folder.curve(name).values() for name in ("reward", "plain_reward")}
        job.finish(dict(self.report) | {name: fmean(xs) for name, xs in curves.items() if xs})

    def _line(self, answered: AnsweredPrompt) -> Json:
        task = answered.task_data.task
        recipe = self._recipe
        run = self._job.folder.origin
        trajectories = [
            reply_fields(task.id, x.body, x.cut_off, model=recipe.model, **run, **x.details)
            for x in answered.replies
        ]
        line = task.body
        if recipe.search != "none":
            # Named apart, so that standings tell whether people like what the search finds.
            trajectories[0]["model"] = f"{recipe.model} ({recipe.search})"
        if self._signature and answered.is_good:
            thumb = {"on": trajectories[0]["id"], "verdict": "good"}
            mark = Mark.parse(thumb | self._signature.fields).dump()
            line |= {"judgements": [mark | {"id": content_id(mark)}]}
        sides = {side["id"]: side for side in reversed(trajectories)}
        # Requests bring the new pairs to the front, ahead of older unlabelled ones.
        requests = [{"trajectories": pair} | run for pair in pairwise(sides)]
        return line | {"trajectories": list(sides.values()), "requests": requests}


def _count_new(answered: AnsweredPrompt) -> int:
    task_data = answered.task_data
    made = {reply.trajectory(task_data.task.id).id for reply in answered.replies}
    return len(made - task_data.by_id.keys())


def _rollouts(answered: AnsweredPrompt) -> list[Rollout]:
    task = answered.task_data.task
    return [
        Rollout(
            task.id,
            task.steps[-1].text,
            reply.text,
            score,
            reply.cut_off,
            messages=reply.messages,
            images=images_in(task.steps),
        )
        for reply, score in zip_longest(answered.replies, answered.scores)
    ]
