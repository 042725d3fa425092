"""GRPO's advantages and loss."""

import torch


def group_advantages(rewards: torch.Tensor) -> torch.Tensor:
    """Each row is one prompt's rewards. Equal rewards give exactly 0, and so does a missing one."""
    # In float32 the mean of eight equal numbers need not equal them, and dividing by a
    # deviation of nearly 0 would blow that rounding up into a signal.
    shifted = rewards.double() - rewards.double().nanmedian(1, keepdim=True).values
    centred = (shifted - shifted.nanmean(1, keepdim=True)).nan_to_num()
    known = (~rewards.isnan()).sum(1, keepdim=True)
    variance = centred.square().sum(1, keepdim=True) / (known - 1).clamp(min=1)
    return (centred / (variance.sqrt() + 1e-4)).float()


def token_kl(log_probs: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """An estimate of the KL to the reference that is unbiased and never negative."""
    difference = reference - log_probs
    return difference.expm1() - difference


def grpo_loss(
    log_probs: torch.Tensor,
    reference: torch.Tensor,
    advantages: torch.Tensor,
    mask: torch.Tensor,
    kl_weight: float,
) -> torch.Tensor:
    """A loss for each reply: the mean over its tokens.

    Each batch makes one update, so the policy ratio is exactly 1 and clipping never applies.
    """
    ratio = (log_probs - log_probs.detach()).exp()
    # Padding is masked before the exponential, which could overflow there.
    kl = token_kl(log_probs * mask, reference * mask)
    return ((kl_weight * kl - ratio * advantages[:, None]) * mask).sum(1) / mask.sum(1)
