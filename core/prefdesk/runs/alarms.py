"""The alarms of an online run's own curves: each a sentence, its evidence and a next step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import isnan
from statistics import fmean
from typing import Protocol

from prefdesk.system.wording import count

WINDOW = 5  # steps
_FIRST = 3  # steps that stand for the start
_LARGE_GAP = 0.1  # nats a token
Curves = Mapping[str, Sequence[float]]


class SamplingKeys(Protocol):
    """The keys of an online recipe that the alarms read."""

    @property
    def samples(self) -> int: ...

    @property
    def overlong(self) -> str: ...

    @property
    def max_new_tokens(self) -> int | None: ...


def curve_alarms(curves: Curves, recipe: SamplingKeys) -> Iterator[tuple[str, str]]:
    """Each kind that holds now, with its text."""
    for kind, rule in CURVE_ALARMS.items():
        if text := rule(curves, recipe):
            yield kind, text


def sampler_alarm(gap: float) -> str | None:
    """For one step's mean gap between the sampler's and the learner's log-probabilities."""
    if not gap > _LARGE_GAP:
        return None
    return (
        "The sampler and the learner disagree, so the replies are not from the policy that is "
        f"being trained. Their log-probabilities of the same tokens differ by {gap:.2f} nats a "
        "token, which is more than rounding explains. Stop the run, and try another device or "
        "another version of torch."
    )


def _then_and_now(curve: Sequence[float]) -> tuple[float, float]:
    return fmean(curve[:_FIRST]), fmean(curve[-WINDOW:])


def _kl(curves: Curves, _: SamplingKeys) -> str | None:
    kl = curves["kl"]  # NaN for a step that did not measure it
    half = len(kl) // 2
    earlier, recent = ([x for x in part if not isnan(x)] for part in (kl[:half], kl[-WINDOW:]))
    # As many points on both sides, so that a sparse curve is not compared with its distant past.
    then, now = fmean(earlier[-len(recent) :] or [0]), fmean(recent or [0])
    if now < max(1, 2 * then):
        return None
    return (
        f"The policy is running away from its start. Its KL went from {then:.2f} to {now:.2f} nats "
        f"a token in {len(kl) - half:,} steps. Raise the KL weight, or lower the learning rate."
    )


def _entropy(curves: Curves, _: SamplingKeys) -> str | None:
    then, now = _then_and_now(curves["entropy"])
    if now >= then / 5:
        return None
    return (
        f"The policy has nearly stopped exploring. Its entropy fell from {then:.2f} to {now:.2f} "
        "nats a token. Read its replies; if they are all alike, raise the KL weight."
    )


def _length(curves: Curves, _: SamplingKeys) -> str | None:
    then, now = _then_and_now(curves["length"])
    if now < max(2 * then, then + 8):
        return None
    return (
        f"Replies are growing long. They went from {then:,.0f} to {now:,.0f} tokens. "
        "See whether the reward pays for length, and if so add a length term."
    )


def _repetition(curves: Curves, _: SamplingKeys) -> str | None:
    then, now = _then_and_now(curves["repetition"])
    if now < max(2 * then, 0.25):
        return None
    return (
        f"Replies are repeating themselves. {now:.0%} of their three-token phrases are repeats, "
        f"against {then:.0%} at the start. Send some to annotators, and retrain the reward."
    )


def _no_signal(curves: Curves, recipe: SamplingKeys) -> str | None:
    recent = curves["tied_groups"][-WINDOW:]
    if recipe.samples == 1 or min(recent) < 1:
        return None
    if min(curves.get("pass_rate", [0])[-WINDOW:]) == 1:
        return (
            f"The reward teaches nothing more. For {count(len(recent), 'step')} every reply "
            "passed. Read some: if they are right, stop the run or add harder prompts."
        )
    return (
        f"The reward is teaching nothing. For {count(len(recent), 'step')} all replies to a prompt "
        "got the same reward. Raise the temperature, or check the reward."
    )


def _cut_off(curves: Curves, recipe: SamplingKeys) -> str | None:
    then, now = _then_and_now(curves["cut_off"])
    if not (then == now == 1 or (now >= 0.9 and then <= 0.5)):
        return None
    result = "nothing is learned" if recipe.overlong == "mask" else "only openings are scored"
    return (
        f"Replies are being cut off, so {result}. {now:.0%} reach the limit of "
        f"{recipe.max_new_tokens:,} tokens, and {then:.0%} did at the start. "
        "Allow more reply tokens, or penalise over-long replies."
    )


CURVE_ALARMS: dict[str, Callable[[Curves, SamplingKeys], str | None]] = {
    "kl": _kl,
    "entropy": _entropy,
    "length": _length,
    "repetition": _repetition,
    "no_signal": _no_signal,
    "cut_off": _cut_off,
}
