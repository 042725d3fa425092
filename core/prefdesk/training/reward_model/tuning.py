"""Tuning the backbone and the head together, from the head that was fitted to fixed features."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import torch

from prefdesk.recipes.keys.tuning import TuningChoice
from prefdesk.training.backbone.layers import checkpoint_activations
from prefdesk.training.backbone.tokens import by_token_budget
from prefdesk.training.engine.device_sums import DeviceSums, to_device
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.engine.optimizers import (
    apply_gradients,
    make_optimizer,
    set_learning_rates,
)
from prefdesk.training.engine.shuffling import shuffled_epochs
from prefdesk.training.reward_model.dataset import RewardDataset

# A task's examples share their replies, so each is read once for all of them. This caps a group,
# which keeps several tasks in every step.
_REPLIES_PER_GROUP = 5
# Unless `epochs` or `steps` is given.
_EPOCHS = 3
_MIN_STEPS = 30


@dataclass
class _ExampleGroup:
    """Examples of one task that share replies, which one pass then serves."""

    task: str
    examples: list[int] = field(default_factory=list)
    sides: set[str] = field(default_factory=set)


class RewardTuner:
    """Trains the backbone and the heads together by AdamW, on the same loss and priors."""

    def __init__(
        self,
        dataset: RewardDataset,
        alarm: Callable[[str, str], None] = lambda *_: None,
        tuning: TuningChoice | None = None,
    ) -> None:
        """`tuning` takes the place of the recipe's."""
        self._dataset = dataset
        recipe = dataset.recipe
        recompute = partial(checkpoint_activations, dataset.encoder.backbone)
        self._budget = OomBackoff(recipe.batch_tokens, "tokens", alarm, recompute)
        # A pass's terms are picked out on the CPU, which then need not wait for the device.
        self._terms = dataset.table.terms.moved(torch.Tensor.cpu)
        self._groups = list(self._grouped())
        per_pass = sum(len(group.sides) for group in self._groups) / recipe.batch_size
        wanted = recipe.epochs * per_pass if recipe.epochs else max(_EPOCHS * per_pass, _MIN_STEPS)
        self.steps = recipe.steps or math.ceil(wanted)
        self._priors = [(head, dataset.prior(head)) for head in dataset.heads]
        backbone = dataset.encoder.tune(tuning or recipe.tuning_choice)
        first, *others = (
            {"params": [head.weight], "lr": recipe.head_learning_rate} for head in dataset.heads
        )
        # Checkpoints keep weights by their place in this list.
        parameter_groups: list[dict[str, Any]] = [first, {"params": backbone}, *others]
        self.optimizer = make_optimizer(
            parameter_groups, recipe.learning_rate, weight_decay=recipe.weight_decay
        )

    def train(self, done: int = 0) -> Iterator[dict[str, float]]:
        """Takes each step after those that are `done`, and gives its metrics."""
        recipe = self._dataset.recipe
        optimizer = self.optimizer
        # A prior counts once for all the labels, and a step's loss is a mean over some of them.
        size = self._dataset.table.terms.weight.sum() * len(self._priors)
        for step, batch in islice(enumerate(self._batches()), done, self.steps):
            set_learning_rates(optimizer, recipe.learning_rate_factor(step + 1, self.steps))
            with self._dataset.encoder.dropout(optimizer, recipe.seed):
                loss = self._budget.run(partial(self._add_gradients, batch, optimizer))
            for head, prior in self._priors:
                (prior.penalty(head.weight) / size).backward()
            grad_norm = apply_gradients(optimizer, recipe.max_grad_norm)
            self._dataset.encoder.weights_updated()
            yield {"loss": loss, "grad_norm": grad_norm}

    def _batches(self) -> Iterator[list[_ExampleGroup]]:
        recipe = self._dataset.recipe
        most = len(self._groups)
        order = shuffled_epochs(self._groups, recipe.seed)
        while True:
            batch = [next(order)]
            while sum(len(each.sides) for each in batch) < recipe.batch_size and len(batch) < most:
                batch.append(next(order))
            yield batch

    def _add_gradients(
        self, batch: Sequence[_ExampleGroup], optimizer: torch.optim.Optimizer, budget: int
    ) -> float:
        """Of the mean loss over the groups' terms, a few groups at a time."""
        dataset = self._dataset
        terms = self._terms
        upload = partial(to_device, device=dataset.encoder.device)
        optimizer.zero_grad()

        def among(groups: Sequence[_ExampleGroup]) -> torch.Tensor:
            numbers = [number for group in groups for number in group.examples]
            return torch.isin(terms.example, torch.tensor(numbers))

        size = sum(terms.weight[among([group])].sum().item() for group in batch)
        sums = DeviceSums()
        costs = [
            dataset.encoder.cost([dataset.encoded[side] for side in group.sides]) for group in batch
        ]
        for chosen in by_token_budget(costs, budget):
            parts = [among([batch[n]]).nonzero()[:, 0] for n in chosen]
            some = terms[torch.cat(parts)]
            used = torch.cat([some.first, some.second[some.second >= 0]]).unique()
            pooled = dataset.pooled(used, budget)
            second = torch.where(some.second >= 0, torch.searchsorted(used, some.second), -1)
            some = replace(some, first=torch.searchsorted(used, some.first), second=second)
            some, is_whole = some.moved(upload), dataset.is_whole[upload(used)]
            losses = [some.losses(head(pooled, is_whole)).sum() for head in dataset.heads]
            loss = torch.stack(losses).mean() / size
            loss.backward()
            sums.add({"loss": loss})
        return sums.read()["loss"]

    def _grouped(self) -> Iterator[_ExampleGroup]:
        most = min(self._dataset.recipe.batch_size, _REPLIES_PER_GROUP)
        open_groups: list[_ExampleGroup] = []
        for number, example in enumerate(self._dataset.examples):
            sides = set(example.label_target.sides)
            if open_groups and open_groups[0].task != example.task:
                yield from open_groups
                open_groups = []
            group = next(
                (each for each in open_groups[-8:] if len(each.sides | sides) <= most), None
            )
            if group is None:
                group = _ExampleGroup(example.task)
                open_groups.append(group)
            group.examples.append(number)
            group.sides |= sides
        yield from open_groups
