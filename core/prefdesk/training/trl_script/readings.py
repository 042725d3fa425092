"""Reading a TRL trainer's metrics and rollouts, under our names."""

import math
import re
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from prefdesk.domain.content import printable
from prefdesk.runs.state.record import Rollout
from prefdesk.training.lm.metrics import repeated_share
from prefdesk.training.trl_script.conversations import body_of, task_of, text_of

_NAMES = {
    "completions/mean_length": "length",
    "completions/clipped_ratio": "cut_off",
    "frac_reward_zero_std": "tied_groups",
    "clip_ratio/region_mean": "clipped",
    "sampling/sampling_logp_difference/mean": "sampler_gap",
    "tools/call_frequency": "tool_calls",
    "tools/failure_frequency": "tool_errors",
    "rewards/accuracies": "accuracy",
    "rewards/margins": "margin",
    "mean_token_accuracy": "token_accuracy",
    "eval_loss": "held_out_loss",
    "eval_reward": "held_out_reward",
    "eval_accuracy": "held_out_accuracy",
    "eval_rewards/accuracies": "held_out_accuracy",
}
_LEFT_OUT = re.compile(
    r"epoch|total_flos|train_.*|eval_.*|num_tokens|step_time|.*/(std|m[ai][xn].*)"
)
_MOST_ROLLOUTS = 256  # a step


class TrainerReadings:
    """What a trainer has gathered from all its processes for its own log. It is only read.

    That gives a point for every step, whatever the script's `logging_steps`.
    """

    def __init__(self, trainer: Any, tokenizer: Any) -> None:
        self._trainer = trainer
        self._tokenizer = tokenizer
        self.is_online = hasattr(trainer, "reward_funcs")
        self._read: dict[str, int] = {}  # how many values of each metric

    def of_step(self) -> tuple[dict[str, float], list[Rollout]]:
        """A step that trains on earlier rollouts again has none."""
        new = {}
        for name, values in self._gathered().items():
            if fresh := values[self._read.get(name, 0) :]:
                new[name] = fmean([x for x in fresh if not math.isnan(x)] or [math.nan])
            self._read[name] = len(values)
        metrics = self._renamed(new)
        if not (self.is_online and "reward" in new):
            return metrics, []
        rollouts, repetition = self._rollouts()
        metrics["missing"] = sum(rollout.reward is None for rollout in rollouts)
        return metrics | {"repetition": repetition}, rollouts

    def of_log(self, logs: Mapping[str, Any]) -> dict[str, float]:
        """What only the trainer's log has: the loss, the gradient's norm, and evaluations."""
        gathered = self._gathered()
        if self._trainer.model.training:  # it is about to clear them
            self._read.clear()
        numbers = {k: v for k, v in logs.items() if isinstance(v, int | float)}
        return self._renamed({k: v for k, v in numbers.items() if k not in gathered})

    def _gathered(self) -> Mapping[str, list[float]]:
        gathered: Mapping[str, list[float]] = getattr(self._trainer, "_metrics", {}).get(
            "train", {}
        )
        return gathered

    def _renamed(self, values: Mapping[str, float]) -> dict[str, float]:
        metrics = {}
        for name, value in values.items():
            if name in _NAMES:
                metrics[_NAMES[name]] = value
            elif term := re.fullmatch("rewards/(.+)/mean", name):
                metrics[f"term/{term[1]}"] = value
            elif name == "kl" and not self.is_online:  # KTO's is of whole, mismatched replies
                metrics["kl_baseline"] = value
            elif not _LEFT_OUT.fullmatch(name):
                metrics[name.replace("/", "_")] = value
        return metrics

    def _rollouts(self) -> tuple[list[Rollout], float]:
        trainer = self._trainer
        logs = trainer._logs
        weights = zip(trainer.reward_func_names, trainer.reward_weights.tolist(), strict=True)
        columns = {name: [weight * x for x in logs["rewards"][name]] for name, weight in weights}
        limit = trainer.args.max_completion_length or math.inf
        rollouts, repeats = [], []
        rows = zip(range(_MOST_ROLLOUTS), logs["prompt"], logs["completion"], strict=False)
        for n, prompt, completion in rows:
            task, body = task_of(prompt), body_of(completion)
            own = [each for each in body.get("messages", ()) if each["role"] == "assistant"]
            text = body.get("text") or text_of(own)
            ids = self._tokenizer.encode(text, add_special_tokens=False)
            shares = {name: x[n] if math.isfinite(x[n]) else None for name, x in columns.items()}
            scored = [share for share in shares.values() if share is not None]
            repeats.append(repeated_share(ids))
            rollouts.append(
                Rollout(
                    task.id,
                    printable(task.steps[-1].text),
                    text,
                    sum(scored) if scored else None,
                    len(ids) >= limit,
                    shares if len(shares) > 1 else {},
                    messages=body.get("messages"),
                )
            )
        return rollouts, fmean(repeats or [0])
