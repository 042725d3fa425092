"""DDPO's sampling, advantages and loss: PPO, where each denoising step is a Gaussian action.

Black et al. 2023, "Training Diffusion Models with Reinforcement Learning", arXiv:2305.13301.
Flow models follow Flow-GRPO (github.com/yifan123/flow_grpo), and `guard` follows GRPO-Guard.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil
from statistics import fmean
from typing import NamedTuple

import torch
from PIL import Image

from prefdesk.domain.generation import GenerationRequest
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.ddpo import DdpoRecipe
from prefdesk.training.diffusion.noise_schedule import DenoisingStep
from prefdesk.training.diffusion.sampler import prompt_of
from prefdesk.training.diffusion.trainer import DiffusionTrainer

_MAX_ADVANTAGE = 5


@dataclass(frozen=True)
class DenoisingRollout:
    """One image, with every step that led to it."""

    prompt: str
    latents: torch.Tensor  # at each time, on the CPU
    means: torch.Tensor  # of the Gaussian that each next one was drawn from
    image: Image.Image


class _Action(NamedTuple):
    rollout: DenoisingRollout
    step: int
    advantage: float


def advantages(rewards: Sequence[float | None]) -> list[float]:
    """A = clip((r - mean) / (std + 1e-4), -5, 5), among the images of one prompt.

    An image without a reward gets 0, and is left out of the mean.
    """
    known = torch.tensor([reward for reward in rewards if reward is not None], dtype=torch.float64)
    if len(known) < 2 or not known.std() > 1e-12:
        return [0.0] * len(rewards)
    standardised = (known - known.mean()) / (known.std() + 1e-4)
    clipped = iter(standardised.clamp(-_MAX_ADVANTAGE, _MAX_ADVANTAGE).tolist())
    return [0.0 if reward is None else next(clipped) for reward in rewards]


def log_ratios(
    step: DenoisingStep, old_mean: torch.Tensor, action: torch.Tensor, *, guard: bool
) -> torch.Tensor:
    """log pi(x') - log pi_old(x') = mean((x' - mu_old)^2 - (x' - mu)^2) / (2 sigma^2).

    x' is the `action`, the next latents, and the mean is over their elements. That has an
    expectation below 0, and a spread that follows the noise level. With `guard` it is
    GRPO-Guard's instead, which has neither: sigma (log pi - log pi_old + KL(pi, pi_old)).
    """
    closer = ((action - old_mean).square() - (action - step.mean).square()).flatten(1).mean(1)
    log_ratio = closer / (2 * step.std.square())
    return step.std * (log_ratio + gaussian_kl(step, old_mean)) if guard else log_ratio


def gaussian_kl(step: DenoisingStep, other_mean: torch.Tensor) -> torch.Tensor:
    """KL = mean((mu - mu_other)^2) / (2 sigma^2): nats an element, with one sigma for both."""
    return (step.mean - other_mean).square().flatten(1).mean(1) / (2 * step.std.square())


class DdpoLearner:
    """Samples images by steps whose densities are known, and trains on those steps."""

    def __init__(self, recipe: DdpoRecipe, trainer: DiffusionTrainer) -> None:
        self._recipe = recipe
        self._trainer = trainer
        self._device = trainer.policy.device
        self._denoiser = trainer.denoiser
        self._times = trainer.denoiser.times
        self._action_count = len(self._times) - 1
        if not self._denoiser.schedule.is_flow:
            self._action_count -= 1  # diffusion's last step adds no noise, so it is no action
        if self._action_count < 1 or len(self._times) < 3:
            raise PrefdeskError("DDPO needs at least 2 `denoising_steps`.")

    def sample(self, task: Task, rng: random.Random) -> list[DenoisingRollout]:
        """A group of images for the task."""
        seeds = (rng.getrandbits(32) for _ in range(self._recipe.samples))
        return self.generate([GenerationRequest(task, seed) for seed in seeds])

    @torch.no_grad()
    def generate(self, requests: Sequence[GenerationRequest]) -> list[DenoisingRollout]:
        """An image for each request. Its noise depends only on its own seed."""
        batches = self._trainer.map_micro_batches(requests, self._denoise, lambda _: 1)
        return [rollout for batch in batches for rollout in batch]

    def update(
        self,
        rollouts: Sequence[DenoisingRollout],
        image_advantages: Sequence[float],
        kl_weight: float | None,
        rng: random.Random,
    ) -> dict[str, float]:
        """Takes `updates` optimiser steps, each on its part of the images. Gives the mean metrics.

        Of each image, only a random `trained_share` of the denoising steps is trained on.
        Without a `kl_weight`, the reference model is not run.
        """
        shuffled = rng.sample(list(zip(rollouts, image_advantages, strict=True)), len(rollouts))
        steps_per_image = ceil(self._recipe.trained_share * self._action_count)
        updates = min(self._recipe.updates, len(shuffled))
        metrics = []
        for update in range(updates):
            actions = [
                _Action(rollout, step, advantage)
                for rollout, advantage in shuffled[update::updates]
                for step in rng.sample(range(self._action_count), steps_per_image)
            ]
            metrics.append(self._trainer.update(actions, partial(self._loss, kl_weight)))
        return {name: fmean(each[name] for each in metrics) for name in metrics[0]}

    def _loss(self, kl_weight: float | None, actions: list[_Action]) -> dict[str, torch.Tensor]:
        """The sum of -min(rho A, clip(rho, 1 - eps, 1 + eps) A) + kl_weight KL(pi, pi_ref).

        GRPO-Guard divides the first term by the step's length.
        """
        recipe, device = self._recipe, self._device
        prompts = [action.rollout.prompt for action in actions]
        steps = [action.step for action in actions]
        latents = torch.stack([a.rollout.latents[a.step] for a in actions]).to(device)
        next_latents = torch.stack([a.rollout.latents[a.step + 1] for a in actions]).to(device)
        old_mean = torch.stack([a.rollout.means[a.step] for a in actions]).to(device)
        reference = None
        if kl_weight is not None:
            with self._trainer.policy.tuning.as_reference():
                reference = self._step(prompts, latents, steps)
        policy = self._step(prompts, latents, steps)

        ratio = log_ratios(policy, old_mean, next_latents, guard=recipe.guard).exp()
        advantage = ratio.new_tensor([action.advantage for action in actions])
        clipped = ratio.clamp(1 - recipe.clip, 1 + recipe.clip)
        pg_loss = -torch.minimum(ratio * advantage, clipped * advantage)
        if recipe.guard:
            pg_loss = pg_loss / policy.length
        values = {"loss": pg_loss, "clipped": (clipped != ratio).float()}
        if reference is not None:
            kl = gaussian_kl(policy, reference.mean)
            values |= {"loss": pg_loss + kl * (kl_weight or 0), "kl": kl}
        return {name: each.sum() for name, each in values.items()}

    def _denoise(self, requests: list[GenerationRequest]) -> list[DenoisingRollout]:
        prompts = [prompt_of(request.task) for request in requests]
        generators = [torch.Generator().manual_seed(request.seed) for request in requests]

        def noise() -> torch.Tensor:
            return torch.stack([torch.randn(self._denoiser.shape, generator=g) for g in generators])

        latents = [noise()]
        means = []
        for index in range(len(self._times) - 1):
            current = latents[-1].to(self._device)
            step = self._step(prompts, current, [index] * len(prompts))
            means.append(step.mean.cpu())
            latents.append(means[-1] + step.std.cpu()[:, None, None, None] * noise())
        images = self._denoiser.decode(latents[-1])
        by_image = zip(prompts, torch.stack(latents, 1), torch.stack(means, 1), images, strict=True)
        return [DenoisingRollout(*each) for each in by_image]

    def _step(
        self, prompts: Sequence[str], latents: torch.Tensor, steps: Sequence[int]
    ) -> DenoisingStep:
        """The model's distribution over the next latents, each image at its own step."""
        indices = torch.tensor(steps)
        times, next_times = self._times[indices], self._times[indices + 1]
        prediction = self._denoiser(prompts, latents, times)
        return self._denoiser.schedule.step(
            latents, prediction, times, next_times, self._recipe.flow_noise
        )
