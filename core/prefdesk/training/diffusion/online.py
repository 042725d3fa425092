"""The DDPO loop: an image generator samples, is scored, and moves towards its better images."""

import random
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import chain
from math import isnan, nan
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from prefdesk.domain.content import Json, content_id, random_id
from prefdesk.domain.generation import GenerationRequest
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.ddpo import DdpoRecipe
from prefdesk.runs.alarms import WINDOW
from prefdesk.runs.state.record import Rollout
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.audit.held_out import HeldOutRewards
from prefdesk.training.diffusion.ddpo_loss import DdpoLearner, DenoisingRollout, advantages
from prefdesk.training.diffusion.sampler import save_image
from prefdesk.training.diffusion.trainer import DiffusionTrainer, split_prompts
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.kl_steps import needs_kl
from prefdesk.training.engine.shuffling import in_batches, shuffled_epochs
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward, GroupScores

_IMAGES_SHOWN = 16  # of a step


def run(job: Job, recipe: DdpoRecipe) -> None:
    """Trains an image generator on its own images, against the run's reward."""
    prompts = split_prompts(job)
    job.phase(f"Loading {recipe.reward}")
    assert job.folder.reward is not None
    context = ScoringContext(job.store, job.device, job.heartbeat)
    reward = CompositeReward(job.folder.reward, context)
    trainer = DiffusionTrainer(job, recipe, prompts, guided=True)
    auditor = Auditor(job, recipe, trainer.sample_audit_pairs, prompts.audit, reward)
    learner = DdpoLearner(recipe, trainer)
    order = shuffled_epochs(prompts.train, recipe.seed)
    batches = in_batches(order, recipe.prompts_per_step, skip=job.resumed_step)
    tied_shares = []
    state = trainer.training_state()
    scratch = tempfile.TemporaryDirectory(prefix="prefdesk-", ignore_cleanup_errors=True)
    sample_held_out = partial(_sample_to_files, trainer, learner, Path(scratch.name))
    held_out = HeldOutRewards(job, recipe, sample_held_out, prompts.audit, reward)

    with (
        scratch,
        StepDriver(
            job,
            recipe,
            recipe.steps,
            state,
            reward=reward,
            evaluate=held_out.run_if_due,
            auditor=auditor,
        ) as steps,
    ):
        for step in steps:
            rng = random.Random(content_id(recipe.seed, step.number))
            tasks = next(batches)
            groups = [learner.sample(task, rng) for task in tasks]
            scores = [_score(reward, *each) for each in zip(tasks, groups, strict=True)]
            group_advantages = [advantages(each.totals) for each in scores]
            rollouts = list(chain(*groups))
            kl_weight = step.recipe.kl_weight
            with_kl = needs_kl(recipe, step.number, kl_weight)
            metrics = _reward_metrics(scores) | learner.update(
                rollouts, list(chain(*group_advantages)), kl_weight if with_kl else None, rng
            )

            metrics["tied_groups"] = fmean(not any(each) for each in group_advantages)
            metrics["images_per_second"] = len(rollouts) / step.seconds
            job.log(step.number, metrics, _images_to_show(job, tasks, groups, scores))
            tied_shares.append(metrics["tied_groups"])
            _raise_alarms(job, reward, metrics, tied_shares)
    trainer.finish(_report(job, recipe) | held_out.report)


class _ImageFile(NamedTuple):
    """An image that is only scored, and never reaches the project."""

    path: Path
    ids: Sequence[int] = ()  # it has no tokens

    def trajectory(self, task: str) -> Trajectory:
        return Trajectory(task, {"image": str(self.path)})


def _saved(rollouts: Sequence[DenoisingRollout], folder: Path) -> list[_ImageFile]:
    """A scorer may cache by a file's name, so none is used twice."""
    files = [_ImageFile(folder / f"{random_id()}.png") for _ in rollouts]
    for rollout, file in zip(rollouts, files, strict=True):
        rollout.image.save(file.path, compress_level=1)
    return files


def _sample_to_files(
    trainer: DiffusionTrainer,
    learner: DdpoLearner,
    folder: Path,
    requests: Sequence[GenerationRequest],
    reference: bool,
) -> list[_ImageFile]:
    with trainer.policy.tuning.as_reference() if reference else nullcontext():
        return _saved(learner.generate(requests), folder)


def _score(reward: CompositeReward, task: Task, group: Sequence[DenoisingRollout]) -> GroupScores:
    with tempfile.TemporaryDirectory(prefix="prefdesk-", ignore_cleanup_errors=True) as folder:
        images = [file.trajectory(task.id) for file in _saved(group, Path(folder))]
        return reward.score(ReplyGroup(task, images))


def _images_to_show(
    job: Job,
    tasks: Sequence[Task],
    groups: Sequence[Sequence[DenoisingRollout]],
    scores: Sequence[GroupScores],
) -> list[Rollout]:
    scored = [
        (task, *each)
        for task, group, group_scores in zip(tasks, groups, scores, strict=True)
        for each in zip(group, group_scores.totals, group_scores.parts, strict=True)
    ]
    return [
        save_image(job, rollout.image).rollout(task, "", total, parts)
        for task, rollout, total, parts in scored[:_IMAGES_SHOWN]
    ]


def _reward_metrics(scores: Sequence[GroupScores]) -> dict[str, float]:
    columns = {"reward": [total for each in scores for total in each.totals]}
    if len(scores[0].terms) > 1:
        for name in scores[0].terms:
            columns[f"term/{name}"] = [score for each in scores for score in each.terms[name]]
    means = {name: fmean([x for x in xs if x is not None] or [nan]) for name, xs in columns.items()}
    return means | {"missing": columns["reward"].count(None)}


def _raise_alarms(
    job: Job, reward: CompositeReward, metrics: dict[str, float], tied_shares: Sequence[float]
) -> None:
    why = "; ".join(problem for problem, _ in reward.problems.most_common(3))
    if isnan(metrics["reward"]) and not job.folder.curve("reward"):
        raise PrefdeskError(f"No image has got a reward: {why}.")
    if metrics["missing"]:
        job.alarm(
            "missing",
            f"A reward term is failing. At step {job.step:,}, {metrics['missing']:,.0f} of the "
            f"images got no reward: {why}. They teach nothing; mend the term, and fork the run.",
        )
    if len(tied_shares) >= WINDOW and min(tied_shares[-WINDOW:]) == 1:
        job.alarm(
            "no_signal",
            f"The reward is teaching nothing. For {WINDOW} steps all images of a prompt got the "
            "same reward. Check the reward.",
        )


def _report(job: Job, recipe: DdpoRecipe) -> Json:
    """The run's report. A fork's covers only its own steps."""
    rewards, missing = (
        [value for step, value in job.folder.curve(name).items() if step > job.forked_step]
        for name in ("reward", "missing")
    )
    window = max(1, len(rewards) // 5)
    return {
        "reward_first": fmean(rewards[:window] or [0]),
        "reward_last": fmean(rewards[-window:] or [0]),
        "window": window,
        "steps": len(missing),
        "missing": round(sum(missing)),
        "images": len(missing) * recipe.prompts_per_step * recipe.samples,
    }
