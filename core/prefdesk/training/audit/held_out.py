"""An online run's held-out curves: its reward and pass rate on prompts of the audit split."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

import numpy

from prefdesk.domain.content import Json
from prefdesk.domain.generation import GenerationRequest
from prefdesk.domain.splits.split import task_cluster
from prefdesk.domain.task import Task
from prefdesk.recipes.keys.held_out import HeldOutKeys
from prefdesk.rewards.passing import pass_outcomes
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.stats.intervals import Floats
from prefdesk.stats.paired import cluster_numbers, paired_difference
from prefdesk.training.audit.auditor import audit_tasks
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.shuffling import in_batches
from prefdesk.training.scoring.composite import CompositeReward
from prefdesk.training.scoring.sampled import (
    ReplyScore,
    Scorable,
    is_relative,
    score_replies,
    seeded_requests,
)

_REWARD, _PASS_RATE = "held_out_reward", "held_out_pass_rate"
# An output for each request: the policy's, or if the flag is set the reference model's.
RequestSampler = Callable[[Sequence[GenerationRequest], bool], Sequence[Scorable]]


class HeldOutRewards:
    """Samples the same prompts with the same seeds at each test, and scores them by the reward.

    It keeps nothing in checkpoints. After a resume or a fork, the reference model gives the
    starting model's outputs again, and the run's present reward scores them.
    """

    def __init__(
        self,
        job: Job,
        recipe: HeldOutKeys,
        sample: RequestSampler,
        tasks: Sequence[Task],
        reward: CompositeReward,
    ) -> None:
        """`tasks` are the audit split's. Where they are too few, each is sampled several times."""
        self._job = job
        self._recipe = recipe
        self._sample = sample
        self._reward = reward
        self._tasks = audit_tasks(tasks, min(recipe.held_out_samples, len(tasks)))
        self._per_task = recipe.held_out_samples // max(len(self._tasks), 1)
        self._requests = [x for task in self._tasks for x in seeded_requests(task, self._per_task)]
        self._start_scores: tuple[RewardTerms, list[ReplyScore]] | None = None
        self.report: Json = {}  # of the final model, once the last step has been tested
        if recipe.held_out_samples and not tasks:
            job.say("No prompt is in the audit split, so there will be no held-out curves")

    def run_if_due(self, step: int) -> None:
        """Logs the step's figures, unless a run that was resumed or forked has them."""
        job = self._job
        if not (self._tasks and self._recipe.tests_held_out(step)):
            return
        is_logged = job.distributed.from_main_process(lambda: step in job.folder.curve(_REWARD))
        is_last = step == self._recipe.steps
        if is_logged and not is_last:
            return
        job.phase("Testing on held-out prompts")
        scores = self._score(self._sample(self._requests, False)) if step else self._score_start()
        if is_last:
            self.report = self._compare(self._score_start(), scores)
        means = {name: float(numpy.nanmean(each)) for name, each in self._figures(scores).items()}
        if means and not is_logged:
            job.log(step, means)
        job.phase("")

    @cached_property
    def _start_outputs(self) -> Sequence[Scorable]:
        # Until the first update the policy is the starting model, and samples without a swap.
        return self._sample(self._requests, self._job.step > 0)

    def _score_start(self) -> list[ReplyScore]:
        """Anew if the reward's weights have been changed since."""
        if not self._start_scores or self._start_scores[0] != self._reward.recipe:
            self._start_scores = self._reward.recipe, self._score(self._start_outputs)
        return self._start_scores[1]

    def _score(self, outputs: Sequence[Scorable]) -> list[ReplyScore]:
        baselines = self._start_outputs if is_relative(self._reward.recipe) else outputs
        by_task = (in_batches(each, self._per_task) for each in (outputs, baselines))
        groups = self._job.distributed.split(list(zip(self._tasks, *by_task, strict=True)))
        local = [score_replies(self._reward, *group) for group in groups]
        return list(chain(*self._job.distributed.gather(local)))

    def _figures(self, scores: Sequence[ReplyScore]) -> dict[str, Floats]:
        """By curve, a value for each output, with NaN for a missing one. No curve is all NaN."""
        totals = [score.total for score in scores]
        passes = pass_outcomes(self._reward.recipe, totals, [score.terms for score in scores])
        figures = {_REWARD: numpy.array(totals, float), _PASS_RATE: numpy.array(passes, float)}
        return {name: each for name, each in figures.items() if not numpy.isnan(each).all()}

    def _compare(self, start: Sequence[ReplyScore], final: Sequence[ReplyScore]) -> Json:
        """Each figure before and after, and the paired difference with its interval."""
        clusters = cluster_numbers([task_cluster(request.task) for request in self._requests])
        if len(self._tasks) == 1:  # with no prompts to vary over, each output stands alone
            clusters = numpy.arange(len(self._requests))
        report: Json = {"held_out_prompts": len(self._tasks), "held_out_samples": len(final)}
        for name, both in self._figures([*start, *final]).items():
            before, after = both.reshape(2, -1)
            if gain := paired_difference(after, before, clusters, is_share=name == _PASS_RATE):
                report |= {
                    name: float(numpy.nanmean(after)),
                    f"{name}_before": float(numpy.nanmean(before)),
                    f"{name}_gain": gain.value,
                    f"{name}_gain_interval": gain.interval,
                }
        return report
