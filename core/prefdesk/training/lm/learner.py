"""A language model in training: sampling, log-probabilities and updates."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

import torch

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.generation import Generation, GenerationRequest
from prefdesk.domain.steps import steps_of
from prefdesk.domain.task import Task
from prefdesk.media.pictures import images_in
from prefdesk.recipes.keys.policy import PolicyRecipe
from prefdesk.training.backbone.layers import checkpoint_activations
from prefdesk.training.backbone.loading import adapter_base, revision_of
from prefdesk.training.backbone.packing import PackedGroup
from prefdesk.training.engine.checkpoints import Stateful, TrainingState, tuning_to_train
from prefdesk.training.engine.device_sums import DeviceSums
from prefdesk.training.engine.devices import return_freed_memory
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.engine.optimizers import apply_gradients, make_optimizer
from prefdesk.training.engine.shuffling import in_batches
from prefdesk.training.lm.actor import Actor, RolloutRequest
from prefdesk.training.lm.memory import estimate_for_job
from prefdesk.training.lm.policy import Policy, PolicyOutput
from prefdesk.training.lm.reply import Reply

T = TypeVar("T")
MicroBatchLoss = Callable[[list[int], PolicyOutput], Mapping[str, torch.Tensor]]


class Objective(NamedTuple):
    """A batch and its loss, in a form that can be cut into micro-batches.

    `loss` takes the indices of some `packs` and the policy's output for them, and gives sums by
    name. They are added up over micro-batches and processes. The one named "loss" is minimised.
    """

    packs: Sequence[PackedGroup]
    loss: MicroBatchLoss


class TokenOutputs(NamedTuple):
    """The log-probability and the value of each token of one reply, on the CPU."""

    log_probs: torch.Tensor
    values: torch.Tensor


class Learner:
    """A policy with its optimisers.

    Every method takes a whole batch. It splits that among the run's processes, cuts each share
    into micro-batches that fit the memory, and gives every process the whole result.
    """

    def __init__(self, job: Job, recipe: PolicyRecipe, max_replies: int) -> None:
        """`max_replies` is the most that it samples at once."""
        self._job = job
        self._recipe = recipe
        self._distributed = job.distributed
        job.phase(f"Loading {recipe.model}")
        estimate = estimate_for_job(job, recipe)
        job.say(estimate.sentence)
        tuning = tuning_to_train(job, recipe.tuning_choice)
        self.policy = policy = Policy(
            job.model, recipe, job.device, tuning, job.distributed, job.store.media
        )
        self.actor = Actor(policy, recipe, job.heartbeat)
        if self.actor.notice:
            job.say(self.actor.notice)
        if estimate.checkpoints_activations:
            checkpoint_activations(policy.model)

        adamw = partial(
            make_optimizer, learning_rate=recipe.learning_rate, weight_decay=recipe.weight_decay
        )
        self._optimizers = [adamw(policy.tuning.parameters)]
        self._prm_optimizers = []
        if policy.implicit_prm_parameters:
            self._prm_optimizers.append(adamw(policy.implicit_prm_parameters))
        self._rng = random.Random(recipe.seed)
        self._seeds_drawn = 0
        # A sharded pass that fails leaves the other processes in the middle of theirs.
        fixed = job.distributed.sharded
        self._token_budget = OomBackoff(
            recipe.batch_tokens, "tokens", job.alarm, self._checkpoint_activations, fixed=fixed
        )
        self._reply_budget = OomBackoff(max_replies, "replies", job.alarm, fixed=fixed)

    def add_value_head(self, learning_rate: float) -> None:
        """Adds a linear critic on the policy's hidden states, which starts at 0."""
        head = self.policy.value_head = torch.nn.Linear(self.policy.width, 1)
        for parameter in head.to(self.policy.device).parameters():
            torch.nn.init.zeros_(parameter)
        self._optimizers.append(
            make_optimizer(head.parameters(), learning_rate, recipe_key="value_learning_rate")
        )

    def sample(
        self,
        tasks: Sequence[Task],
        samples: int,
        *,
        reference: bool = False,
        rng: random.Random | None = None,
        hints: Sequence[str] = (),
    ) -> list[list[Reply]]:
        """Samples a group of replies to each task, from the policy or the `reference` model.

        With an `rng`, the replies' seeds come from that, and the run's own draws are left alone.
        """
        seeds = rng or self._rng
        requests = [
            RolloutRequest(
                task, seeds.getrandbits(32), self._environment_seed(task), hint, reference=reference
            )
            for task, hint in zip(tasks, hints or [""] * len(tasks), strict=True)
            for _ in range(samples)
        ]
        if rng is None:
            self._seeds_drawn += len(requests)
        return list(in_batches(self._rollout(requests, reference), samples))

    def generate(self, requests: Sequence[GenerationRequest], reference: bool) -> list[Generation]:
        """Samples with the requests' own seeds, so the run's own draws are left alone."""
        rollouts = [
            RolloutRequest(each.task, each.seed, each.environment_seed, reference=reference)
            for each in requests
        ]
        return [reply.generation for reply in self._rollout(rollouts, reference)]

    def sample_audit_pairs(self, tasks: Sequence[Task], rng: random.Random) -> list[list[Reply]]:
        """For each task, the policy's reply and the reference model's."""
        policy = self.sample(tasks, 1, rng=rng)
        reference = self.sample(tasks, 1, reference=True, rng=rng)
        return [a + b for a, b in zip(policy, reference, strict=True)]

    def compute_log_probs(
        self, packs: Sequence[PackedGroup], *, reference: bool = False, implicit_prm: bool = False
    ) -> list[TokenOutputs]:
        """Of each pack's replies in turn, without gradients.

        They are the policy's, or the `reference` model's, or the implicit process reward model's.
        """
        local = self._distributed.split(packs)

        def forward(max_tokens: int) -> list[TokenOutputs]:
            passes = []
            for micro_batch in self.policy.batches(local, max_tokens):
                self._job.heartbeat()
                output = self.policy.forward([local[index] for index in micro_batch])
                passes.append((micro_batch, output.log_probs, output.values))
            # Read only now, so that the device never waits for the next pass.
            by_pack: list[list[TokenOutputs]] = [[] for _ in local]
            for micro_batch, log_probs, values in passes:
                rows = zip(log_probs.cpu(), values.cpu(), strict=True)
                for index in micro_batch:
                    for reply, row in zip(local[index].trained_positions, rows, strict=False):
                        by_pack[index].append(TokenOutputs(*(x[: len(reply)].clone() for x in row)))
            return [reply for pack in by_pack for reply in pack]

        with self._acting_as(reference=reference, implicit_prm=implicit_prm):
            return self._infer(self._token_budget, forward)

    def update(self, *objectives: Objective, implicit_prm: bool = False) -> Counter[str]:
        """Takes one optimiser step on the sum of the objectives' losses.

        Gives all their sums, and the gradient's norm before the clip as "grad_norm".
        """
        optimizers = self._prm_optimizers if implicit_prm else self._optimizers
        parameters = [p for each in optimizers for p in each.param_groups[0]["params"]]

        def accumulate_gradients(max_tokens: int) -> Counter[str]:
            for optimizer in optimizers:
                optimizer.zero_grad()
            sums = DeviceSums()
            for parts in self._micro_batch_losses(objectives, max_tokens):
                parts["loss"].backward()
                sums.add(parts)
                del parts  # or its graph would lie scattered in the memory that the next pass needs
            return sums.read()

        seeds = self._recipe.seed, self._distributed.rank
        dropout = self.policy.tuning.dropout(optimizers[0], *seeds)
        with self._acting_as(implicit_prm=implicit_prm):
            with dropout, self._distributed.join_passes(self.policy.idle):
                local_sums = self._token_budget.run(accumulate_gradients)
            self.policy.tuning.reduce_gradients()
            self._distributed.sum_gradients(parameters)
            norms = [apply_gradients(each, self._recipe.max_grad_norm) for each in optimizers]
            self.policy.tuning.weights_updated()
        if not implicit_prm:
            self.policy.sampler.weights_updated()
        return _total([*self._distributed.gather([local_sums]), {"grad_norm": norms[0]}])

    def measure(self, objective: Objective) -> Counter[str]:
        """The objective's sums, without dropout and without an update."""

        def add_up(max_tokens: int) -> list[Counter[str]]:
            sums = DeviceSums()
            for parts in self._micro_batch_losses([objective], max_tokens):
                sums.add(parts)
            return [sums.read()]

        return _total(self._infer(self._token_budget, add_up))

    def training_state(self, **parts: Stateful) -> TrainingState:
        """What `StepDriver` keeps in checkpoints: the learner's own state, and the `parts`."""
        return TrainingState(
            self._optimizers,
            {**parts, "learner": self},
            self.policy.save,
            self._prm_optimizers,
            self.policy.tuning.gathered,
        )

    def state(self) -> Json:
        return {"drawn": self._seeds_drawn}

    def restore(self, state: Json) -> None:
        """The checkpoint's weights are in place by now."""
        self._seeds_drawn = state["drawn"]
        for _ in range(self._seeds_drawn):
            self._rng.getrandbits(32)
        self.policy.tuning.weights_updated()
        self.policy.sampler.weights_updated()

    def finish(self, report: Json) -> None:
        """Saves the policy, and the report with all that is needed to load and prompt it."""
        base = adapter_base(self._job.model) or self._job.model
        about = {
            "base": base,
            "base_revision": revision_of(base),
            "max_new_tokens": self.policy.limits.reply,
            "prompt_suffix": self.policy.prompts.reasoning.suffix,
        }
        with self.policy.tuning.gathered():
            self._job.finish(report | about, self.policy.save)

    def _rollout(self, requests: Sequence[RolloutRequest], reference: bool) -> list[Reply]:
        local = self._distributed.split(requests)
        # A process that has no reply left to write still lends its shards of these weights.
        with self._acting_as(reference=reference), self.policy.keeping_gathered():
            replies = self._infer(self._reply_budget, partial(self.actor.rollout, local))
        return_freed_memory(self.policy.device)
        if vision := self.policy.prompts.vision:  # another process may have met a tool's pictures
            traces = (steps_of(x.trace.messages, "user") for x in replies if x.trace)
            vision.pictures.register(chain(*map(images_in, traces)), self.policy.media)
        return replies

    def _micro_batch_losses(
        self, objectives: Sequence[Objective], max_tokens: int
    ) -> Iterator[Mapping[str, torch.Tensor]]:
        """Of this process's share of the packs, which is the same in every call."""
        for packs, loss in objectives:
            local = self._distributed.split(range(len(packs)))
            for micro_batch in self.policy.batches([packs[n] for n in local], max_tokens):
                self._job.heartbeat()
                indices = [local[n] for n in micro_batch]
                yield loss(indices, self.policy.forward([packs[n] for n in indices]))

    def _environment_seed(self, task: Task) -> int:
        """The replies that are compared with each other share it."""
        return int(content_id(self._recipe.seed, self._job.step, task.id)[:8], 16)

    def _acting_as(
        self, *, reference: bool = False, implicit_prm: bool = False
    ) -> AbstractContextManager[None]:
        if implicit_prm:
            return self.policy.as_implicit_prm()
        return self.policy.as_reference() if reference else nullcontext()

    def _infer(self, budget: OomBackoff, work: Callable[[int], list[T]]) -> list[T]:
        """Does this process's work without gradients, and gathers every process's results."""
        with torch.no_grad(), self._distributed.join_passes(self.policy.idle):
            local = budget.run(work)
        return self._distributed.gather(local)

    def _checkpoint_activations(self) -> bool:
        allowed = self._recipe.activation_checkpointing != "off"
        return allowed and checkpoint_activations(self.policy.model)


def _total(sums: Iterable[Mapping[str, float]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in sums:
        total.update(each)
    return total
