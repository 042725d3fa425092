"""The offline control loop: stored episodes are relabelled by a learned reward, then fed to IQL."""

from typing import Any

import torch
from gymnasium import spaces

from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.iql import IqlRecipe
from prefdesk.system.wording import count
from prefdesk.targets.labels import MIN_JUDGEMENTS
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.control.agent import start_control
from prefdesk.training.control.environments import FlatEnv, action_choices, unbounded_states
from prefdesk.training.control.evaluator import PolicyEvaluator
from prefdesk.training.control.iql import Iql
from prefdesk.training.control.offline_dataset import OfflineDataset, read_offline_dataset
from prefdesk.training.control.reward import LearnedReward
from prefdesk.training.control.targets import TargetBuilder
from prefdesk.training.engine.checkpoints import TrainingState
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.optimizers import gradient_norm


def run(job: Job, recipe: IqlRecipe) -> None:
    """Trains a policy on a task's stored episodes. An `env` serves only to test it."""
    start_control(job, recipe)
    job.phase("Reading the episodes")
    dataset = read_offline_dataset(job, recipe)
    task = dataset.task_data.task
    transitions = dataset.transitions
    env = FlatEnv(recipe) if recipe.env else None
    state_space, action_space = _spaces(dataset, env)
    reward = _learn_reward(job, recipe, dataset, action_choices(action_space))
    learner = Iql(recipe, transitions, reward(transitions), state_space, action_space, job.device)
    evaluator = PolicyEvaluator(job, recipe, task, learner.act) if env else None
    auditor = Auditor(job, recipe, evaluator.sample_audit_pairs, [task]) if evaluator else None
    if recipe.audit_every and not evaluator:
        job.say("It has no `env` to act in, so there will be no audits")
    state = TrainingState([learner.optimizer], save_model=learner.save)

    with StepDriver(job, recipe, recipe.steps, state, auditor=auditor) as steps:
        learner.update_acting_policy()
        if evaluator and not job.resumed_step:
            job.log(0, {"true_return": evaluator.held_out_return()})
        for step in steps:
            rng = torch.Generator().manual_seed(recipe.seed << 24 | step.number)
            updates = []
            for _ in range(recipe.updates):
                job.heartbeat()
                updates.append(learner.update(rng))
            metrics = {n: torch.stack([u[n] for u in updates]).mean().item() for n in updates[0]}
            weights = learner.optimizer.param_groups[0]["params"]
            metrics["grad_norm"] = gradient_norm(each.grad for each in weights)  # the last update's
            metrics["updates_per_second"] = recipe.updates / step.seconds
            learner.update_acting_policy()
            rollouts = []
            if evaluator:
                metrics["true_return"] = evaluator.held_out_return()
                rollouts = evaluator.rollouts(step.number, reward)
            job.log(step.number, metrics, rollouts)

    report = reward.report() | (evaluator.report() if evaluator else {})
    report["left_out"] |= dataset.left_out
    report |= {"algorithm": "iql", "episodes": dataset.episodes}
    report["env_steps"] = len(transitions.terminated)
    report["wrapped"] = bool(env and not env.has_original_spaces)
    job.finish(report, learner.save)


def _spaces(dataset: OfflineDataset, env: FlatEnv | None) -> list[spaces.Space[Any]]:
    """Of states and of actions: the environment's, which must fit the episodes, or their own."""
    widths = dataset.transitions.states.shape[1], dataset.transitions.actions.shape[1]
    if env is None:
        return [unbounded_states(widths[0]), dataset.action_space]
    if widths != env.widths:
        raise PrefdeskError(
            f"The episodes have states and actions of {widths[0]} and {widths[1]} numbers, "
            f"and {env.name} has {env.widths[0]} and {env.widths[1]}."
        )
    actions = dataset.transitions.actions
    choices = action_choices(env.action_space)
    if choices and ((actions % 1).any() or (actions < 0).any() or (actions >= choices).any()):
        raise PrefdeskError(f"The episodes have actions that {env.name} does not take.")
    return [env.observation_space, env.action_space]


def _learn_reward(
    job: Job, recipe: IqlRecipe, dataset: OfflineDataset, choices: list[int]
) -> LearnedReward:
    job.phase(f"Loading {recipe.reward}" if recipe.reward else "Fitting the reward")
    widths = dataset.transitions.states.shape[1], dataset.transitions.actions.shape[1]
    reward = LearnedReward(job, recipe, *widths, choices)
    targets = TargetBuilder(job.folder.path, recipe, *widths).read(job.store, dataset.task_data)
    given = targets.origins.total()
    if not recipe.reward and given < MIN_JUDGEMENTS:
        unused = targets.describe_left_out()
        aside = f" (not counted: {unused})" if unused else ""
        raise PrefdeskError(
            f"Too few labels: these episodes have {count(given, 'judgement')}, and a reward needs "
            f"at least {MIN_JUDGEMENTS}{aside}. Label more."
        )
    reward.fit(targets)
    reward.normalize(dataset.transitions)
    return reward
