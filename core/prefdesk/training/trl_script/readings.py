"""Reading a TRL trainer's metrics and rollouts, under our names."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Mapping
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


class _SharedColumn(deque[float]):
    """TRL's log of the scores under one name, which also keeps those of each function of that name.

    In TRL's own, each function's scores push out those of the one before.
    """

    def __init__(self, scores: deque[float], functions: int) -> None:
        super().__init__(scores, scores.maxlen)
        self.by_function: deque[list[float]] = deque(maxlen=functions)

    def extend(self, scores: Iterable[float], /) -> None:
        self.by_function.append(list(scores))
        super().extend(self.by_function[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return deque, (list(self), self.maxlen)  # TRL's own, for whatever copies or saves its log


def _term_name(name: str, place: int) -> str:
    return f"{name} {place + 1}" if place else name


class TrainerReadings:
    """What a trainer has gathered from all its processes for its own log. It is only read.

    That gives a point for every step, whatever the script's `logging_steps`.
    """

    def __init__(self, trainer: Any, tokenizer: Any) -> None:
        self._trainer = trainer
        self._tokenizer = tokenizer
        self.is_online = hasattr(trainer, "reward_funcs")
        self._read: dict[str, int] = {}  # how many values of each metric
        names = Counter(getattr(trainer, "reward_func_names", ()))
        self._shared = {name: number for name, number in names.items() if number > 1}
        for name, number in self._shared.items():
            columns = trainer._logs["rewards"]
            columns[name] = _SharedColumn(columns[name], number)

    def of_step(self) -> tuple[dict[str, float], list[Rollout]]:
        """A step that trains on earlier rollouts again has none."""
        new = {}
        for name, values in self._gathered().items():
            for own, fresh in self._by_function(name, values[self._read.get(name, 0) :]).items():
                if fresh:
                    new[own] = fmean([x for x in fresh if not math.isnan(x)] or [math.nan])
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

    def _by_function(self, metric: str, values: list[float]) -> dict[str, list[float]]:
        """Reward functions of one name add to one metric in turn."""
        name = metric.removeprefix("rewards/").removesuffix("/mean")
        if metric != f"rewards/{name}/mean" or not (number := self._shared.get(name)):
            return {metric: values}
        return {f"rewards/{_term_name(name, n)}/mean": values[n::number] for n in range(number)}

    def _weighted_scores(self) -> dict[str, list[float]]:
        trainer = self._trainer
        columns = {}
        seen: Counter[str] = Counter()
        weights = trainer.reward_weights.tolist()
        for name, weight in zip(trainer.reward_func_names, weights, strict=True):
            scores = trainer._logs["rewards"][name]
            if name in self._shared:
                scores = scores.by_function[seen[name]]
            columns[_term_name(name, seen[name])] = [weight * x for x in scores]
            seen[name] += 1
        return columns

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
        columns = self._weighted_scores()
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
