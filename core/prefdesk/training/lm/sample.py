"""The `sample` recipe: a model answers the project's prompts, which gives pairs to label."""

import random
import time
from collections.abc import Sequence
from functools import partial
from statistics import fmean

from prefdesk.domain.content import content_id
from prefdesk.recipes.methods.sample import SampleRecipe
from prefdesk.training.engine.checkpoints import Checkpoints, TrainingState
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.lm.actor import Actor, RolloutRequest
from prefdesk.training.lm.memory import estimate_for_job
from prefdesk.training.lm.policy import Policy
from prefdesk.training.lm.prompts import AnswerInstructions, answerable, settle_limits
from prefdesk.training.lm.reply import Reply
from prefdesk.training.lm.sample_output import AnsweredPrompt, SampleOutput, least_answered
from prefdesk.training.lm.search import Searcher
from prefdesk.training.scoring import ScoringContext


def run(job: Job, recipe: SampleRecipe) -> None:
    job.phase("Reading the prompts")
    tasks, stored = least_answered(answerable(job, recipe), recipe.steps)
    job.phase(f"Loading {recipe.model}")
    recipe = settle_limits(job, recipe)
    job.say(estimate_for_job(job, recipe).sentence)
    policy = Policy(job.model, recipe, job.device, media=job.store.media)
    actor = Actor(policy, recipe, job.heartbeat)
    searcher = None
    if actor.notice:
        job.say(actor.notice)
    if recipe.search != "none" and job.folder.reward:
        policy.add_instructions = AnswerInstructions(recipe, job.folder.reward, job.say)
        context = ScoringContext(job.store, job.device, job.heartbeat, alarm=job.alarm)
        searcher = Searcher(policy, actor, recipe, job.folder.reward, context)
    is_good: dict[str, bool] = {}  # by task, of the reply that the search found
    output = SampleOutput(job, recipe)
    checkpoints = Checkpoints(job, TrainingState(parts={"report": output.report}))
    backoff = OomBackoff(recipe.prompts_per_batch, "prompts", job.alarm)

    def answer(requests: Sequence[Sequence[RolloutRequest]], batch_size: int) -> list[list[Reply]]:
        groups: list[list[Reply]] = [[] for _ in requests]
        for group, (first, *_) in zip(groups, requests, strict=True):
            if searcher:
                found, is_good[first.task.id] = searcher.find(first)
                group.append(found)
        plain = [(n, each) for n, group in enumerate(groups) for each in requests[n][len(group) :]]
        replies = actor.rollout([request for _, request in plain], batch_size * recipe.samples)
        for (number, _), reply in zip(plain, replies, strict=True):
            groups[number].append(reply)
        return groups

    with job.stepping(len(tasks)):
        for start in range(job.resumed_step, len(tasks), recipe.prompts_per_batch):
            began = time.monotonic()
            # With the seed alone, a second run would draw the very replies that the project has.
            rng = random.Random(content_id(recipe.seed, stored, start))
            all_task_data = [
                job.store.task_data(t) for t in tasks[start : start + recipe.prompts_per_batch]
            ]
            environments = [(task_data.task, rng.getrandbits(32)) for task_data in all_task_data]
            requests = [
                [
                    RolloutRequest(task, rng.getrandbits(32), environment_seed)
                    for _ in range(recipe.samples)
                ]
                for task, environment_seed in environments
            ]
            groups = backoff.run(partial(answer, requests))
            lengths = [len(reply.ids) for group in groups for reply in group]
            speed = sum(lengths) / (time.monotonic() - began)
            answered = [
                AnsweredPrompt(
                    task_data,
                    [reply.generation for reply in group],
                    searcher.score(task_data.task, group) if searcher else (),
                    is_good.get(task_data.task.id),
                )
                for task_data, group in zip(all_task_data, groups, strict=True)
            ]
            output.report.update(prompts_cut=sum(policy.prompt(x.task)[1] for x in all_task_data))
            batch = range(start, start + len(answered))
            output.add(batch, answered, {"length": fmean(lengths), "tokens_per_second": speed})
            checkpoints.end_step(batch.stop)
    output.finish()
