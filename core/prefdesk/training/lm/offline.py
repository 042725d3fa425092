"""The offline loop, for DPO, IPO, KTO, SFT and their kin: a policy learns from stored labels."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from statistics import fmean

import torch

from prefdesk.domain.content import Json
from prefdesk.recipes.methods.offline import OfflineRecipe
from prefdesk.runs.state.record import Rollout
from prefdesk.stats.accuracy import accuracy
from prefdesk.targets.labels import LabelFilter
from prefdesk.training.audit.auditor import Auditor
from prefdesk.training.engine.driver import StepDriver
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.shuffling import in_batches, shuffled_epochs
from prefdesk.training.lm.examples import (
    OfflineExample,
    OfflineExamples,
    encode_labels,
    read_policy_labels,
)
from prefdesk.training.lm.learner import Learner
from prefdesk.training.lm.losses.offline_batch import OfflineBatch, sequence_log_probs
from prefdesk.training.lm.metrics import sources_of
from prefdesk.training.lm.prompts import settle_limits, split_tasks
from prefdesk.training.lm.references import ReferenceLogProbs

_MIN_STEPS = 10
_EXAMPLES_PER_PROMPT = 3  # that are kept together, so that they share one pass over it
_REPLIES_PER_TEST = 3
_AUDIT_BATCH_SIZE = 8  # replies


def run(job: Job, recipe: OfflineRecipe) -> None:
    """Trains a policy on the project's labels, with the recipe's `loss`."""
    # The labels, the policy (which is also its own reference model), and the labels as token ids.
    label_filter = LabelFilter(
        recipe.origins, recipe.signals, recipe.judges, recipe.sources, consensus=recipe.consensus
    )
    labels = read_policy_labels(job, label_filter, recipe.label_data, recipe.demonstrations)
    recipe = settle_limits(job, recipe)
    learner = Learner(job, recipe, _AUDIT_BATCH_SIZE)
    data = encode_labels(job, learner.policy, labels, recipe.label_data)
    sources = sources_of(labels.tasks.values())

    batch_size = min(recipe.batch_size, len(data.train))
    total_steps = _count_steps(recipe, len(data.train), batch_size)
    total_steps = max(total_steps, job.resumed_step)  # a fork may ask for fewer than were made
    order = _shuffled(data.train, recipe, recipe.seed)
    batches = in_batches(order, batch_size, skip=job.resumed_step)
    builder = BatchBuilder(job, recipe, learner, data)
    test = HeldOutTest(job, recipe, learner, builder, data.held_out, total_steps)
    audit_tasks = job.distributed.from_main_process(
        lambda: split_tasks(job, recipe)[1] if recipe.audit_every else []
    )
    auditor = Auditor(job, recipe, learner.sample_audit_pairs, audit_tasks)
    state = learner.training_state()
    report = _describe(data, recipe)

    with StepDriver(
        job, recipe, total_steps, state, evaluate=test.run_if_due, auditor=auditor
    ) as steps:
        for step in steps:
            # The next examples, with the reference model's log-probabilities of their replies.
            batch = builder.build(next(batches))
            # The policy's log-probabilities, the loss (in losses/preference.py), and one update.
            sums = learner.update(batch.objective(sources))
            job.log(step.number, _step_metrics(sums, recipe, sources, step.seconds))
        # Only this test is of the model that gets saved.
        report |= test.final_report()

    report["examples_seen"] = min(job.step * batch_size, len(data.train))
    learner.finish(report)


class BatchBuilder:
    """Gives examples all that their loss needs besides the policy's own log-probabilities."""

    def __init__(
        self, job: Job, recipe: OfflineRecipe, learner: Learner, data: OfflineExamples
    ) -> None:
        self._recipe = recipe
        self._learner = learner
        self._references = ReferenceLogProbs(job, recipe, learner)
        good = sum(example.weight for example in data.train if example.target >= 0.5)
        bad = sum(example.weight for example in data.train if example.target < 0.5)
        balance = good / bad if good and bad else 1
        self._bad_weight = (recipe.bad_weight or balance) if recipe.label_data == "unpaired" else 1

    def build(self, examples: Sequence[OfflineExample], *, training: bool = True) -> OfflineBatch:
        reference = torch.zeros(len(examples), 2)
        loss = self._recipe.loss_spec
        if loss.needs_reference:
            reference = sequence_log_probs(
                examples, self._references.of([e.packed for e in examples])
            )
        kl = self._mismatched_kl(examples) if training and loss.needs_kl_baseline else 0
        return OfflineBatch(examples, self._recipe, reference, self._bad_weight, kl)

    def _mismatched_kl(self, examples: Sequence[OfflineExample]) -> float:
        """KTO's reference point, z = max(0, mean of log pi(y'|x) - log pi_ref(y'|x)).

        y' is the reply of the example before x's, where that has another prompt.
        """
        pairs = zip(examples, [examples[-1], *examples], strict=False)
        packs = [
            other.packed._replace(prompt=e.prompt) for e, other in pairs if e.task != other.task
        ]
        packs = [pack for pack in packs if pack.length <= self._learner.policy.context]
        policy = self._learner.compute_log_probs(packs, reference=False)
        reference = self._learner.compute_log_probs(packs, reference=True)
        log_ratios = [
            (a.log_probs - b.log_probs).sum().item() for a, b in zip(policy, reference, strict=True)
        ]
        return max(fmean(log_ratios or [0]), 0)


class HeldOutTest:
    """The loss and accuracy on the audit split, with a few of the policy's replies to look at."""

    def __init__(
        self,
        job: Job,
        recipe: OfflineRecipe,
        learner: Learner,
        builder: BatchBuilder,
        examples: Sequence[OfflineExample],
        total_steps: int,
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._learner = learner
        self._builder = builder
        self._total_steps = total_steps
        # Not by the run's own seed, so that runs can be compared.
        order = _shuffled(examples, recipe, seed=0)
        self._examples = list(islice(order, min(recipe.test_examples, len(examples))))
        self._start_loss: float | None = None
        if recipe.test_examples and not examples:
            job.say("No usable label is in the audit split, so there will be no held-out curves")

    def run_if_due(self, step: int) -> None:
        """At step 0 and at each planned checkpoint but the last, unless it was made already."""
        job = self._job
        is_due = step < self._total_steps and self._recipe.is_planned(step, self._total_steps)
        if is_due and self._examples:
            tested = job.distributed.from_main_process(lambda: job.folder.curve("held_out_loss"))
            if step not in tested:
                self._run(step)

    def final_report(self) -> Json:
        """Tests the last step. The starting model's loss is by this run's keys, not a parent's."""
        if not self._examples:
            return {}
        if self._start_loss is None:  # after a resume or a fork
            self._start_loss = self._measure(reference=True)["held_out_loss"]
        return self._run(self._total_steps) | {"held_out_before": self._start_loss}

    def _run(self, step: int) -> Json:
        """Logs the figures at this step, and gives them for the run's report."""
        self._job.phase("Testing on held-out labels")
        result = self._measure()
        metrics = {"held_out_loss": result["held_out_loss"]}
        if "accuracy" in result:
            metrics["held_out_accuracy"] = result["accuracy"]
        if not step:
            self._start_loss = result["held_out_loss"]
        rollouts = self._sample_rollouts()
        if step not in self._job.folder.curve("held_out_loss"):  # a resumed run may have it
            self._job.log(step, metrics, rollouts)
        return result

    def _measure(self, *, reference: bool = False) -> Json:
        examples = self._examples
        packs = [example.packed for example in examples]
        outputs = self._learner.compute_log_probs(packs, reference=reference)
        log_probs = sequence_log_probs(examples, [output.log_probs for output in outputs])
        batch = self._builder.build(examples, training=False)
        losses, margins = batch.losses(list(range(len(examples))), log_probs)
        result: Json = {"held_out_loss": losses.sum().item(), "test_examples": len(examples)}
        decided = [
            (example.cluster, margin * (example.target - 0.5))
            for example, margin in zip(examples, margins.tolist(), strict=True)
            if example.target != 0.5
        ]
        if decided and self._recipe.label_data != "winners":
            share = accuracy(decided)
            result |= {"accuracy": share.value, "accuracy_interval": share.interval}
        return result

    def _sample_rollouts(self) -> list[Rollout]:
        task_ids = dict.fromkeys(example.task for example in self._examples)
        all_task_data = map(self._job.store.task_data, task_ids)
        text_tasks = (task_data.task for task_data in all_task_data if task_data.asks_for_words)
        tasks = list(islice(text_tasks, _REPLIES_PER_TEST))
        replies = self._learner.sample(tasks, 1)
        return [reply.rollout(task) for task, (reply,) in zip(tasks, replies, strict=True)]


def _count_steps(recipe: OfflineRecipe, examples: int, batch_size: int) -> int:
    if recipe.steps:
        return recipe.steps
    if recipe.epochs:
        return math.ceil(recipe.epochs * examples / batch_size)
    return max(_MIN_STEPS, math.ceil(examples / batch_size))


def _shuffled(
    examples: Sequence[OfflineExample], recipe: OfflineRecipe, seed: int
) -> Iterator[OfflineExample]:
    """Epoch after epoch, with a few examples of each prompt side by side."""
    # A KL baseline needs neighbours with other prompts.
    size = 1 if recipe.loss_spec.needs_kl_baseline else _EXAMPLES_PER_PROMPT
    by_task = groupby(examples, lambda example: example.task)
    bundles = [bundle for _, of_task in by_task for bundle in in_batches(of_task, size)]
    return (example for bundle in shuffled_epochs(bundles, seed) for example in bundle)


def _step_metrics(
    sums: Counter[str], recipe: OfflineRecipe, sources: dict[str, str], seconds: float
) -> dict[str, float]:
    metrics = {
        "loss": sums["loss"],
        "grad_norm": sums["grad_norm"],
        "tokens_per_second": sums["tokens"] / seconds,
    }
    if sums["decided"] and recipe.label_data != "winners":
        metrics["accuracy"] = sums["right"] / sums["decided"]
        metrics["margin"] = sums["margin"] / sums["decided"]
    for source in sorted(set(sources.values())):
        if share := sums[f"share/{source}"]:
            metrics[f"source/{source}/loss"] = sums[f"loss/{source}"] / share
    return metrics


def _describe(data: OfflineExamples, recipe: OfflineRecipe) -> Json:
    return {
        "loss": recipe.loss,
        "train_examples": len(data.train),
        "train_judgements": data.origins.total(),
        "origins": data.origins,
        "demonstrations": data.demonstrations,
        "thoughts_left_out": data.thoughts_left_out,
        "left_out": dict(data.left_out),
        "replies": data.replies,
        "replies_cut": data.replies_cut,
        "prompts_cut": data.prompts_cut,
        "held_out_before": None,
        "held_out_loss": None,
        "accuracy": None,
    }
