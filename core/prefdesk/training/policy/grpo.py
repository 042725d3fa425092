"""The `grpo` recipe: sample, score, and move towards each group's better replies."""

import time
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from math import isnan, nan
from statistics import fmean

import torch

from prefdesk.errors import PrefdeskError
from prefdesk.model.split import task_split
from prefdesk.model.task import Task, Trajectory
from prefdesk.runs.folder import Rollout
from prefdesk.runs.methods import GrpoRecipe
from prefdesk.store.store import Store
from prefdesk.training.job import Job
from prefdesk.training.policy.loss import group_advantages, grpo_loss, token_kl
from prefdesk.training.policy.model import Policy, Reply
from prefdesk.training.reward.composite import Composite, Scored
from prefdesk.training.reward.scorers import Group, Setting
from prefdesk.training.tokens import by_token_budget
from prefdesk.training.updates import apply_gradients, endless

_ALARM_STEPS = 5
_BASELINES = 2  # of the starting model's replies to each prompt, for PAR


def run(job: Job, recipe: GrpoRecipe) -> None:
    job.phase("Reading the prompts")
    tasks = training_tasks(job.store)
    job.phase(f"Loading {recipe.reward}")
    assert job.folder.reward is not None
    reward = Composite(job.folder.reward, Setting(job.store, job.device, job.breathe))
    job.phase(f"Loading {recipe.model}")
    policy = Policy(job.model, recipe, job.device, recipe.lora_rank)
    adapter = [p for p in policy.model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(adapter, lr=recipe.learning_rate, weight_decay=0)
    order = endless(tasks, recipe.seed)
    history: list[dict[str, float]] = []
    was_cut: dict[str, bool] = {}

    with job.stepping(recipe.steps):
        for step in range(1, recipe.steps + 1):
            began = time.monotonic()
            batch = list(islice(order, recipe.prompts_per_step))
            prompts, cuts = zip(*map(policy.prompt, batch), strict=True)
            groups = policy.sample(prompts, recipe.samples, job.breathe)
            scored = score(reward, policy, batch, prompts, groups, job)
            rewards = torch.tensor([[nan if r is None else r for r in s.totals] for s in scored])
            advantages = group_advantages(rewards)
            metrics = add_gradients(job, recipe, policy, prompts, groups, advantages)
            apply_gradients(optimizer)

            replies = [reply for group in groups for reply in group]
            tokens = sum(len(reply.ids) for reply in replies)
            metrics |= _term_means(scored) | {
                "reward": rewards.nanmean().item(),
                "missing": rewards.isnan().sum().item(),
                "length": tokens / len(replies),
                "cut_off": fmean(not reply.ended for reply in replies),
                "tied_groups": (advantages == 0).all(1).float().mean().item(),
                "tokens_per_second": tokens / (time.monotonic() - began),
            }
            job.log(step, metrics, _rollouts(batch, groups, scored))
            was_cut.update(zip((task.id for task in batch), cuts, strict=True))
            history.append(metrics)
            if metrics["missing"]:
                _report_missing(job, reward, history, is_last=step == recipe.steps)
            if step >= min(_ALARM_STEPS, recipe.steps):
                _raise_alarms(job, history)

    means = [metrics["reward"] for metrics in history if not isnan(metrics["reward"])] or [0.0]
    window = max(1, len(means) // 5)
    report = {
        "reward_first": fmean(means[:window]),
        "reward_last": fmean(means[-window:]),
        "window": window,
        "missing": sum(metrics["missing"] for metrics in history),
        "cut_off": fmean(metrics["cut_off"] for metrics in history),
        "prompts": len(was_cut),
        "prompts_cut": sum(was_cut.values()),
    }
    job.finish(report, policy.save)


def training_tasks(store: Store) -> list[Task]:
    """Policies never train on the audit or the test split. A lone task has no such split."""
    tasks = [case.task for case in store.cases() if case.is_text]
    chosen = [task for task in tasks if len(tasks) == 1 or task_split(task) == "train"]
    if not chosen:
        raise PrefdeskError("Too few prompts: no text prompt is in the train split. Import more.")
    return chosen


def add_gradients(
    job: Job,
    recipe: GrpoRecipe,
    policy: Policy,
    prompts: Sequence[list[int]],
    groups: Sequence[Sequence[Reply]],
    advantages: torch.Tensor,
) -> dict[str, float]:
    """Of the mean loss over all replies, a few replies at a time."""
    sums: Counter[str] = Counter()
    for prompt, group, group_advantage in zip(prompts, groups, advantages, strict=True):
        lengths = [len(prompt) + len(reply.ids) for reply in group]
        for batch in by_token_budget(lengths, recipe.batch_tokens):
            job.breathe()
            replies = [group[index] for index in batch]
            with policy.as_it_started():
                reference, _, _ = policy.log_probs(prompt, replies)
            log_probs, entropy, mask = policy.log_probs(prompt, replies)
            advantage = group_advantage[batch].to(mask.device)
            losses = grpo_loss(log_probs, reference, advantage, mask, recipe.kl_weight)
            loss = losses.sum() / advantages.numel()
            loss.backward()
            kl = token_kl(log_probs.detach() * mask, reference * mask)
            parts = {"loss": loss, "kl": kl, "entropy": entropy * mask, "tokens": mask}
            sums.update({name: part.sum().item() for name, part in parts.items()})
    tokens = sums["tokens"]
    return {"loss": sums["loss"], "kl": sums["kl"] / tokens, "entropy": sums["entropy"] / tokens}


def score(
    reward: Composite,
    policy: Policy,
    tasks: Sequence[Task],
    prompts: Sequence[list[int]],
    groups: Sequence[Sequence[Reply]],
    job: Job,
) -> list[Scored]:
    def group(task: Task, replies: Sequence[Reply]) -> Group:
        sides = [Trajectory(task.id, {"text": reply.text}) for reply in replies]
        return Group(task, sides, [reply.ids for reply in replies])

    baselines: Sequence[Group | None] = [None] * len(tasks)
    if reward.needs_baseline:
        with policy.as_it_started():
            baselines = list(map(group, tasks, policy.sample(prompts, _BASELINES, job.breathe)))
    return list(map(reward.score, map(group, tasks, groups), baselines))


def _term_means(scored: Sequence[Scored]) -> dict[str, float]:
    known = {n: [v for s in scored for v in s.terms[n] if v is not None] for n in scored[0].terms}
    return {f"term/{name}": fmean(v or [nan]) for name, v in known.items() if len(known) > 1}


def _rollouts(
    tasks: Sequence[Task], groups: Sequence[Sequence[Reply]], scored: Sequence[Scored]
) -> list[Rollout]:
    return [
        Rollout(task.id, task.steps[-1].text, reply.text, total, not reply.ended)
        for task, group, scores in zip(tasks, groups, scored, strict=True)
        for reply, total in zip(group, scores.totals, strict=True)
    ]


def _report_missing(
    job: Job, reward: Composite, history: Sequence[dict[str, float]], is_last: bool
) -> None:
    why = "; ".join(problem for problem, _ in reward.problems.most_common(3))
    job.alarm("missing", f"Some replies got no reward, and teach nothing. {why}.")
    recent = history[-_ALARM_STEPS:]
    if (is_last or len(recent) == _ALARM_STEPS) and all(isnan(m["reward"]) for m in history):
        raise PrefdeskError(f"No reply has got a reward: {why}.")


def _raise_alarms(job: Job, history: Sequence[dict[str, float]]) -> None:
    recent = history[-_ALARM_STEPS:]
    if all(metrics["tied_groups"] == 1 for metrics in recent):
        job.alarm(
            "no_signal",
            f"For {len(recent)} steps all replies to a prompt got the same reward, so nothing was "
            "learned. Raise the temperature, or check the reward.",
        )
    if all(metrics["cut_off"] == 1 for metrics in history):
        job.alarm(
            "cut_off",
            "Every reply so far was cut off, so only openings are being scored. "
            "Allow more reply tokens to train on whole replies.",
        )
