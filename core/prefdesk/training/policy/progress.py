"""What an online run shows of itself: its curves, its alarms and its report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import isnan, nan
from statistics import fmean

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import Json
from prefdesk.runs.folder import Rollout
from prefdesk.runs.policy_keys import OnlineRecipe
from prefdesk.training.job import Job
from prefdesk.training.policy.groups import Answered

_ALARM_STEPS = 5
Metrics = dict[str, float]


class Progress:
    def __init__(self, job: Job, recipe: OnlineRecipe) -> None:
        self._job, self._recipe = job, recipe
        self._history: list[Metrics] = []
        self._was_cut: dict[str, bool] = {}
        self._problems: Counter[str] = Counter()
        passes = recipe.hints != "none" or recipe.prompt_sampling == "pass_rate"
        passes |= recipe.credit_gate or recipe.kl_control == "accuracy" or bool(recipe.clip_elastic)
        shown = {
            "clipped": recipe.updates > 1 or recipe.hints != "none",
            "kl_weight": recipe.kl_control != "fixed",
            "value_loss": recipe.advantage == "ppo",
            "sft_loss": recipe.sft_weight > 0,
            "pass_rate": passes,
            "hinted": recipe.hints != "none",
        }
        self._hidden = {name for name, is_shown in shown.items() if not is_shown}

    def log(
        self,
        step: int,
        groups: Sequence[Answered],
        updates: Sequence[Counter[str]],
        more: Metrics,
        seconds: float,
    ) -> Metrics:
        """`updates` has each update's sums. The first read the policy that drew the replies."""
        replies, first = [reply for group in groups for reply in group.replies], updates[0]
        tokens, names = sum(len(reply.ids) for reply in replies), list(groups[0].scored.terms)
        metrics = {
            "reward": _mean(total for group in groups for total in group.scored.totals),
            "loss": fmean(sums["loss"] - sums["value_loss"] for sums in updates),
            **{name: first[name] / first["tokens"] for name in ("kl", "entropy")},
            **{name: first[name] for name in ("value_loss", "sft_loss")},
            "clipped": updates[-1]["clipped"] / first["tokens"],
            "length": tokens / len(replies),
            "tokens_per_second": tokens / seconds,
            "missing": sum(group.scored.totals.count(None) for group in groups),
            "cut_off": fmean(not reply.ended for reply in replies),
            "pass_rate": fmean(passed for group in groups for passed in group.passed),
            "hinted": fmean(bool(group.hint) for group in groups),
        } | more
        for name in names if len(names) > 1 else ():
            metrics[f"term/{name}"] = _mean(s for g in groups for s in g.scored.terms[name])
        rollouts = [
            Rollout(group.task.id, group.task.steps[-1].text, reply.text, total, not reply.ended)
            for group in groups
            for reply, total in zip(group.replies, group.scored.totals, strict=True)
        ]
        self._job.log(step, {k: v for k, v in metrics.items() if k not in self._hidden}, rollouts)
        self._history.append(metrics)
        for group in groups:
            self._was_cut[group.task.id] = group.cut
            self._problems.update(group.problems)
        self._raise_alarms(step)
        return metrics

    def report(self) -> Json:
        means = [m["reward"] for m in self._history if not isnan(m["reward"])] or [0.0]
        window = max(1, len(means) // 5)
        return {
            "reward_first": fmean(means[:window]),
            "reward_last": fmean(means[-window:]),
            "window": window,
            "missing": sum(metrics["missing"] for metrics in self._history),
            "cut_off": fmean(metrics["cut_off"] for metrics in self._history),
            "prompts": len(self._was_cut),
            "prompts_cut": sum(self._was_cut.values()),
        }

    def _raise_alarms(self, step: int) -> None:
        job, recipe, recent = self._job, self._recipe, self._history[-_ALARM_STEPS:]
        why = "; ".join(problem for problem, _ in self._problems.most_common(3))
        if recent[-1]["missing"]:
            job.alarm("missing", f"Some replies got no reward. {why}.")
        if step < min(_ALARM_STEPS, recipe.steps):
            return
        if all(isnan(metrics["reward"]) for metrics in self._history):
            raise PrefdeskError(f"No reply has got a reward: {why}.")
        if recipe.samples > 1 and all(metrics["tied_groups"] == 1 for metrics in recent):
            job.alarm(
                "no_signal",
                f"For {len(recent)} steps all replies to a prompt got the same reward, so nothing "
                "was learned. Raise the temperature, or check the reward.",
            )
        if all(metrics["cut_off"] == 1 for metrics in self._history):
            result = (
                "nothing is learned" if recipe.overlong == "mask" else "only openings are scored"
            )
            job.alarm(
                "cut_off",
                f"Every reply so far was cut off, so {result}. "
                "Allow more reply tokens to train on whole replies.",
            )


def _mean(scores: Iterable[float | None]) -> float:
    return fmean([score for score in scores if score is not None] or [nan])
