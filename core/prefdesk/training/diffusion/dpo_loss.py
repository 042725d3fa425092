"""The Diffusion-DPO loss, over whole images or over regions of them.

Wallace et al. 2023, "Diffusion Model Alignment Using Direct Preference Optimization",
arXiv:2311.12908. The winner x_w and the loser x_l are noised alike, and

    gain(x) = MSE(reference model, target) - MSE(policy, target)
    loss    = -log sigmoid(beta / 2 * (gain(x_w) - gain(x_l)))

Here a gain is kept for each cell of the latents, so that a `Contrast` can take its mean in a mask.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from prefdesk.domain.content import Json
from prefdesk.media.files import media_path, unreadable
from prefdesk.recipes.methods.diffusion_dpo import DiffusionDpoRecipe
from prefdesk.stats.accuracy import accuracy
from prefdesk.store.media import load_image
from prefdesk.targets.labels import Labels
from prefdesk.training.diffusion.contrasts import Contrast, ImageGroup
from prefdesk.training.diffusion.sampler import prompt_of
from prefdesk.training.diffusion.trainer import DiffusionTrainer
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.shuffling import in_batches

_DIFFUSION_BETA = 5000
_FLOW_BETA = 100
_TEST_NOISE_LEVELS = (0.2, 0.4, 0.6, 0.8)


class NoisedGroup(NamedTuple):
    """Labelled images of one prompt, with the noise that they all get."""

    group: ImageGroup
    noise_level: float  # from 0, the image itself, to 1, pure noise
    seed: int


def count_images(item: NoisedGroup) -> int:
    return len(item.group.sides)


def log_odds(contrast: Contrast, gains: dict[str, torch.Tensor], beta: float) -> torch.Tensor:
    """beta / 2 times the sum, over the contrast's parts, of factor * the mean gain in the mask."""
    terms = []
    for side, mask, factor in contrast.parts:
        weights = torch.from_numpy(mask / max(mask.sum(), 1e-9)).to(gains[side].device)
        terms.append(factor * (weights * gains[side]).sum())
    return beta / 2 * torch.stack(terms).sum()


class DiffusionDpoLoss:
    """The loss and accuracy of a policy on labelled images, whose latents it caches."""

    def __init__(
        self, job: Job, recipe: DiffusionDpoRecipe, trainer: DiffusionTrainer, labels: Labels
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._trainer = trainer
        self._labels = labels
        is_flow = trainer.denoiser.schedule.is_flow
        self._beta = recipe.beta or (_FLOW_BETA if is_flow else _DIFFUSION_BETA)
        self._latents = lru_cache(4096)(self._encode)

    def __call__(self, batch: Sequence[NoisedGroup]) -> dict[str, torch.Tensor]:
        """The weighted sums of the loss, of the decided contrasts, and of those that are right."""
        contrasts = [each for group in self._log_odds(batch) for each in group]
        if not contrasts:  # regions too small to cover anything
            nothing = torch.zeros((), requires_grad=True)
            return {"loss": nothing, "right": nothing, "decided": nothing}
        logits = torch.stack([logit for _, logit in contrasts])
        rows = [(c.target, c.weight, c.margin, c.is_decided) for c, _ in contrasts]
        target, weight, margin, decided = logits.new_tensor(rows).T
        losses = binary_cross_entropy_with_logits(logits - margin, target, reduction="none")
        right = ((logits.detach() * (target - 0.5)).sign() + 1) / 2
        values = {"loss": losses, "right": right * decided, "decided": decided}
        return {name: (weight * each).sum() for name, each in values.items()}

    @torch.no_grad()
    def evaluate(self, groups: Sequence[ImageGroup]) -> Json:
        """On held-out groups, always at the same noise. A label is right if its mean logit is."""
        items = [
            NoisedGroup(group, level, seed)
            for seed, group in enumerate(groups)
            for level in _TEST_NOISE_LEVELS
        ]
        batches = self._trainer.map_micro_batches(items, self._log_odds, count_images)
        by_group = in_batches(
            (each for batch in batches for each in batch), len(_TEST_NOISE_LEVELS)
        )
        losses: list[float] = []
        start_losses: list[
            float
        ] = []  # the starting model is the reference model, so its logits are 0
        margins = []
        for group, by_level in zip(groups, by_group, strict=True):
            for draws in zip(*by_level, strict=True):
                contrast = draws[0][0]
                logits = torch.stack([logit for _, logit in draws])
                target = torch.full_like(logits, contrast.target)
                for each, found in ((logits, losses), (torch.zeros_like(logits), start_losses)):
                    loss = binary_cross_entropy_with_logits(each - contrast.margin, target)
                    found.append(contrast.weight * loss.item())
                if contrast.is_decided:
                    margin = logits.mean().item() * (contrast.target - 0.5)
                    margins.append((group.examples[0].group, margin))
        right = accuracy(margins) if margins else None
        return {
            "held_out_before": sum(start_losses) / len(groups) if losses else None,
            "held_out_loss": sum(losses) / len(groups) if losses else None,
            "accuracy": right and right.value,
            "accuracy_interval": right and right.interval,
            "test_examples": len(groups),
        }

    def _log_odds(self, batch: Sequence[NoisedGroup]) -> list[list[tuple[Contrast, torch.Tensor]]]:
        """For each group, its contrasts with the policy's log-odds of each."""
        denoiser, device = self._trainer.denoiser, self._job.device
        rows = [(item, side) for item in batch for side in item.group.sides]
        clean = torch.stack([self._latents(side) for _, side in rows]).to(device)
        generators = (torch.Generator().manual_seed(item.seed) for item, _ in rows)
        noise = torch.stack([torch.randn(denoiser.shape, generator=g) for g in generators])
        times = denoiser.schedule.times(torch.tensor([item.noise_level for item, _ in rows]))
        noisy, target = denoiser.schedule.add_noise(clean, noise.to(device), times)
        prompts = [prompt_of(self._labels.tasks[item.group.examples[0].task]) for item, _ in rows]
        with self._trainer.policy.tuning.as_reference():
            reference_error = (denoiser(prompts, noisy, times) - target).square().mean(1)
        policy_error = (denoiser(prompts, noisy, times) - target).square().mean(1)
        gains = iter(reference_error - policy_error)

        grid = denoiser.shape[1], denoiser.shape[2]
        by_group = []
        for item in batch:
            by_side = dict(zip(item.group.sides, gains, strict=False))
            contrasts = item.group.contrasts(grid, self._recipe.between_weight)
            by_group.append([(each, log_odds(each, by_side, self._beta)) for each in contrasts])
        return by_group

    def _encode(self, side: str) -> torch.Tensor:
        with unreadable("image"):
            name = self._labels.replies[side].body["image"]
            image = load_image(media_path(self._job.store.media, name))
        return self._trainer.denoiser.encode(image)
