"""The `sample` recipe: a model answers the project's prompts, which gives pairs to label."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean

import torch

from prefdesk.errors import PrefdeskError
from prefdesk.model.case import Case
from prefdesk.model.content import Json, content_id
from prefdesk.model.task import Trajectory
from prefdesk.runs.methods import SampleRecipe
from prefdesk.runs.record import Rollout
from prefdesk.runs.replies import reply_fields
from prefdesk.training.budget import Budget
from prefdesk.training.checkpoints import Checkpoints
from prefdesk.training.job import Job
from prefdesk.training.packing import Ids
from prefdesk.training.policy.model import Policy, Reply


class _Counts(Counter[str]):
    def state(self) -> Json:
        return dict(self)

    def restore(self, state: Json) -> None:
        self.update(state)


def run(job: Job, recipe: SampleRecipe) -> None:
    job.phase("Reading the prompts")
    sizes = {case.task.id: len(case.trajectories) for case in job.store.cases() if case.is_text}
    tasks = sorted(sizes, key=sizes.__getitem__)[: recipe.steps]
    stored = sum(sizes.values())
    if not tasks:
        raise PrefdeskError("The project has no text prompts to answer. Import some first.")
    job.phase(f"Loading {recipe.model}")
    policy = Policy(job.model, recipe, job.device)
    report = _Counts(prompts=0, prompts_cut=0, replies=0, repeats=0, cut_off=0)
    checkpoints = Checkpoints(job, parts={"report": report})
    at_once = Budget(recipe.prompts_per_batch, "prompts", job.alarm)

    def answer(prompts: Sequence[Ids], most: int) -> list[list[Reply]]:
        batches = (prompts[place : place + most] for place in range(0, len(prompts), most))
        return [
            group for some in batches for group in policy.sample(some, recipe.samples, job.breathe)
        ]

    with job.stepping(len(tasks)):
        for start in range(job.resumed, len(tasks), recipe.prompts_per_batch):
            began = time.monotonic()
            # With the seed alone, a second run would draw the very replies that the project has.
            torch.manual_seed(int(content_id(recipe.seed, stored, start)[:8], 16))
            cases = [job.store.case(t) for t in tasks[start : start + recipe.prompts_per_batch]]
            prompts, cuts = zip(*(policy.prompt(case.task) for case in cases), strict=True)
            groups = at_once.spend(partial(answer, prompts))
            answered = list(zip(cases, groups, strict=True))
            lines = [_line(case, group, recipe.model, job.folder.name) for case, group in answered]
            job.send(lines, f"{start:09d}")

            replies = [reply for group in groups for reply in group]
            new = sum(len(_new_texts(case, group)) for case, group in answered)
            report.update(
                prompts=len(cases),
                prompts_cut=sum(cuts),
                replies=new,
                repeats=len(replies) - new,
                cut_off=sum(not reply.ended for reply in replies),
            )
            lengths = [len(reply.ids) for reply in replies]
            speed = sum(lengths) / (time.monotonic() - began)
            rollouts = [
                Rollout(case.task.id, case.task.steps[-1].text, r.text, None, not r.ended)
                for case, group in answered
                for r in group
            ]
            metrics = {"length": fmean(lengths), "tokens_per_second": speed}
            job.log(start + len(cases), metrics, rollouts)
            checkpoints.reached(start + len(cases))
    job.finish(dict(report))


def _new_texts(case: Case, replies: Sequence[Reply]) -> set[str]:
    texts = {reply.text for reply in replies}
    return {text for text in texts if Trajectory(case.task.id, {"text": text}).id not in case.by_id}


def _line(case: Case, replies: Sequence[Reply], model: str, run: str) -> Json:
    made = (reply_fields(case.task.id, r.text, not r.ended, model=model, run=run) for r in replies)
    sides = {side["id"]: side for side in made}
    # Requests bring the new pairs to the front, ahead of older unlabelled ones.
    requests = [{"trajectories": pair, "run": run} for pair in pairwise(sides)]
    return case.task.body | {"trajectories": list(sides.values()), "requests": requests}
