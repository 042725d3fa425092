"""The online loop, for GRPO, RLOO, PPO and their kin: sample, score, advantages, loss, update."""

from statistics import fmean
from typing import get_args

from prefdesk.domain.content import Json
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.keys.online import OnlineRecipe
from prefdesk.targets.labels import LabelFilter, Signal
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.audit.held_out import HeldOutRewards
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.kl_steps import needs_kl
from prefdesk.training.engine.shuffling import in_batches, shuffled_epochs
from prefdesk.training.lm.collector import RolloutCollector
from prefdesk.training.lm.examples import OfflineExamples, encode_labels, read_policy_labels
from prefdesk.training.lm.implicit_prm import with_implicit_credit
from prefdesk.training.lm.learner import Learner
from prefdesk.training.lm.losses.grpo import KlController
from prefdesk.training.lm.losses.offline_batch import sft_objective
from prefdesk.training.lm.losses.online_batch import grpo_objective
from prefdesk.training.lm.metrics import OnlineMetrics, policy_metrics
from prefdesk.training.lm.prompt_pool import PromptPool
from prefdesk.training.lm.prompts import (
    AnswerInstructions,
    settle_limits,
    split_tasks,
)
from prefdesk.training.scoring import ScoringContext
from prefdesk.training.scoring.composite import CompositeReward


def run(job: Job, recipe: OnlineRecipe) -> None:
    """Trains a policy on its own replies, against the run's reward."""
    # The prompts, the reward, and with `sft_weight` the labels whose winners are imitated too.
    job.phase("Reading the prompts")
    tasks, audit_tasks = job.distributed.from_main_process(lambda: split_tasks(job, recipe))
    if not tasks:
        raise PrefdeskError("Too few prompts: no prompt is in the train split. Import more.")
    reward = _load_reward(job, recipe)
    sft_filter = LabelFilter(recipe.sft_origins, get_args(Signal))
    sft_labels = read_policy_labels(job, sft_filter, "winners") if recipe.sft_weight else None

    # The policy, which is also its own reference model.
    recipe = settle_limits(job, recipe)
    learner = Learner(job, recipe, recipe.prompts_per_step * recipe.samples)
    instructions = AnswerInstructions(recipe, reward.recipe, job.say)
    learner.policy.add_instructions = instructions
    if recipe.advantage_spec.needs_value_head:
        learner.add_value_head(recipe.value_learning_rate)

    pool = PromptPool(tasks, recipe)
    collector = RolloutCollector(job, recipe, learner, reward, pool)
    metrics = OnlineMetrics(job, recipe, tasks, bool(learner.policy.tools))
    sft_data = encode_labels(job, learner.policy, sft_labels, "winners") if sft_labels else None
    sft_order = shuffled_epochs(sft_data.train if sft_data else [], recipe.seed)
    sft_batches = in_batches(sft_order, recipe.prompts_per_step, skip=job.resumed_step)
    kl_control = KlController(recipe)
    auditor = Auditor(job, recipe, learner.sample_audit_pairs, audit_tasks, reward)
    held_out = HeldOutRewards(job, recipe, learner.generate, audit_tasks, reward)
    state = learner.training_state(pool=pool, progress=metrics, kl=kl_control)

    with StepDriver(
        job,
        recipe,
        recipe.steps,
        state,
        reward=reward,
        evaluate=held_out.run_if_due,
        auditor=auditor,
    ) as steps:
        for step in steps:
            # Sample a group of replies to each prompt, and score them. The curves show the first
            # groups; hints and refills may give others to learn from.
            first_groups, groups = collector.collect()
            extra = {}
            if recipe.credit == "implicit":
                groups, extra["implicit_loss"] = with_implicit_credit(groups, learner, recipe)

            # Advantages from the scores (losses/advantages.py), and the clipped policy-gradient
            # loss with its KL penalty (losses/grpo.py).
            pass_rate = fmean(passed for group in first_groups for passed in group.passed)
            kl_weight = kl_control.for_step(step.recipe.kl_weight, pass_rate)
            with_kl = needs_kl(recipe, step.number, kl_weight)
            objectives = [
                grpo_objective(groups, learner, recipe, reward.recipe, kl_weight, with_kl)
            ]
            if sft_data:
                objectives.append(sft_objective(next(sft_batches), recipe.sft_weight))

            # Update. Each one after the first is off-policy, which is what the clip is for.
            # With dropout the first is too, so the policy that sampled needs a pass of its own.
            undropped = learner.measure(objectives[0]) if recipe.lora_dropout else None
            updates = [learner.update(*objectives) for _ in range(recipe.updates)]

            extra["tied_groups"] = fmean(not collector.has_signal(group) for group in groups)
            extra["kl_weight"] = kl_weight
            extra |= policy_metrics(undropped or updates[0], with_kl=with_kl)
            metrics.log(step.number, first_groups, updates, extra, step.seconds)
            if with_kl:
                kl_control.observe(extra["kl"])

    report = (
        metrics.report() | held_out.report | {"answer_instructions": sorted(instructions.added)}
    )
    if sft_data:
        report |= _describe_sft(sft_data, job.step * recipe.prompts_per_step)
    learner.finish(report)


def _load_reward(job: Job, recipe: OnlineRecipe) -> CompositeReward:
    job.phase(f"Loading {recipe.reward}")
    assert job.folder.reward is not None
    context = ScoringContext(job.store, job.device, job.heartbeat, alarm=job.alarm)
    return CompositeReward(job.folder.reward, context)


def _describe_sft(data: OfflineExamples, drawn: int) -> Json:
    return {
        "origins": data.origins,
        "train_examples": len(data.train),
        "examples_seen": min(drawn, len(data.train)),
        "demonstrations": data.demonstrations,
    }
