"""An online run's curves, alarms and report, and the data sources that get curves of their own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import isnan, nan
from statistics import fmean

from prefdesk.domain.content import Json
from prefdesk.domain.task import Task, merge_details
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.keys.online import OnlineRecipe
from prefdesk.runs.alarms import WINDOW, curve_alarms, sampler_alarm
from prefdesk.training.backbone.packing import Ids
from prefdesk.training.engine.job import Job
from prefdesk.training.lm.collector import RolloutGroup

Metrics = dict[str, float]

_MOST_SOURCES = 12


def sources_of(tasks: Iterable[Task]) -> dict[str, str]:
    """By task, for the largest sources. A lone source would only repeat the whole run's curves."""
    named = {task.id: merge_details(task.details).get("source", "(none)") for task in tasks}
    largest = dict(Counter(named.values()).most_common(_MOST_SOURCES))
    return {task: name for task, name in named.items() if name in largest and len(largest) > 1}


def policy_metrics(sums: Counter[str], *, with_kl: bool) -> Metrics:
    """Of the policy that drew the replies, from the sums of its pass over the GRPO loss."""
    names = ("kl", "entropy") if with_kl else ("entropy",)
    gap = sums["sampler_gap"] / (sums["sampled_tokens"] or nan)
    return {name: sums[name] / sums["tokens"] for name in names} | {"sampler_gap": gap}


class OnlineMetrics:
    """Logs each step's metrics and rollouts, and raises the alarms that they call for."""

    def __init__(
        self, job: Job, recipe: OnlineRecipe, tasks: Sequence[Task], has_tools: bool
    ) -> None:
        self._has_tools = has_tools
        self._job = job
        self._recipe = recipe
        self._sources = sources_of(tasks)
        self._curves: dict[str, list[float]] = defaultdict(list)
        for _, name, step, value in job.folder.points():
            if job.forked_step < step <= job.resumed_step:  # a fork answers for its own steps alone
                self._curves[name].append(nan if value is None else value)
        kl = job.folder.curve("kl")  # which a step without a reference pass lacks
        self._curves["kl"] = [kl.get(n + 1, nan) for n in range(job.forked_step, job.resumed_step)]
        self._was_cut: dict[str, bool] = {}
        self._problems: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        passes = recipe.hints != "none" or recipe.prompt_sampler_spec.uses_pass_rate
        passes |= recipe.credit_gate or recipe.kl_control == "accuracy" or bool(recipe.clip_elastic)
        shown = {
            "clipped": recipe.updates > 1 or recipe.lora_dropout > 0 or recipe.hints != "none",
            "kl_weight": recipe.kl_control != "fixed",
            "value_loss": recipe.advantage_spec.needs_value_head,
            "sft_loss": recipe.sft_weight > 0,
            "pass_rate": passes,
            "hinted": recipe.hints != "none",
        }
        self._hidden = {name for name, is_shown in shown.items() if not is_shown}

    def log(
        self,
        step: int,
        groups: Sequence[RolloutGroup],
        updates: Sequence[Counter[str]],
        more: Metrics,
        seconds: float,
    ) -> None:
        """`updates` has each update's sums, and `more` at least the `policy_metrics`."""
        replies = [reply for group in groups for reply in group.replies]
        first = updates[0]
        tokens = sum(len(reply.ids) for reply in replies)
        metrics = {
            "reward": _mean(total for group in groups for total in group.scored.totals),
            "loss": fmean(sums["loss"] - sums["value_loss"] for sums in updates),
            "grad_norm": fmean(sums["grad_norm"] for sums in updates),
            **{name: first[name] for name in ("value_loss", "sft_loss")},
            "clipped": updates[-1]["clipped"] / first["tokens"],
            "length": tokens / len(replies),
            "tokens_per_second": tokens / seconds,
            "missing": sum(group.scored.totals.count(None) for group in groups),
            "cut_off": fmean(not reply.ended for reply in replies),
            "repetition": fmean(repeated_share(reply.ids) for reply in replies),
            "pass_rate": fmean(passed for group in groups for passed in group.passed),
            "hinted": fmean(bool(group.hint) for group in groups),
        } | more
        if traces := [reply.trace for reply in replies if reply.trace]:
            self._errors.update(error[:160] for trace in traces for error in trace.errors)
            calls = sum(trace.calls for trace in traces)
            metrics["turns"] = fmean(len(trace.turns) for trace in traces)
            metrics["tool_calls"] = calls / len(traces)
            metrics["tool_errors"] = sum(len(trace.errors) for trace in traces) / (calls or nan)
        rollouts = [
            reply.rollout(g.task, total, parts)
            for g in groups
            for reply, total, parts in zip(g.replies, g.scored.totals, g.scored.parts, strict=True)
        ]
        shown = {name: value for name, value in metrics.items() if name not in self._hidden}
        self._job.log(step, shown | self._breakdown(groups), rollouts)
        for name, value in ({"kl": nan} | metrics).items():
            self._curves[name].append(value)
        for group in groups:
            self._was_cut[group.task.id] = group.cut
            self._problems.update(group.problems)
        self._raise_alarms(step)

    def state(self) -> Json:
        return dict(self._was_cut)

    def restore(self, state: Json) -> None:
        self._was_cut = state

    def report(self) -> Json:
        means = [reward for reward in self._curves["reward"] if not isnan(reward)] or [0.0]
        window = max(1, len(means) // 5)
        return {
            "reward_first": fmean(means[:window]),
            "reward_last": fmean(means[-window:]),
            "window": window,
            "steps": len(self._curves["reward"]),
            "missing": round(sum(self._curves["missing"])),
            "cut_off": fmean(self._curves["cut_off"] or [0]),
            "prompts": len(self._was_cut),
            "prompts_cut": sum(self._was_cut.values()),
        }

    def _breakdown(self, groups: Sequence[RolloutGroup]) -> Metrics:
        """By reward term, by criterion, and by the prompts' source."""
        columns: dict[str, list[float | None]] = defaultdict(list)
        for group in groups:
            scored = group.scored
            for name in scored.terms if len(scored.terms) > 1 else ():
                columns[f"term/{name}"] += scored.terms[name]
            for name, scores in scored.criteria.items():
                columns[f"criterion/{name}"] += scores
            if source := self._sources.get(group.task.id):
                columns[f"source/{source}/reward"] += scored.totals
                columns[f"source/{source}/length"] += [len(reply.ids) for reply in group.replies]
        return {name: _mean(scores) for name, scores in columns.items()}

    def _raise_alarms(self, step: int) -> None:
        why = "; ".join(problem for problem, _ in self._problems.most_common(3))
        if missing := self._curves["missing"][-1]:
            self._job.alarm(
                "missing",
                f"A reward term is failing. At step {step:,}, {missing:,.0f} of the replies got no "
                f"reward: {why}. They teach nothing; mend the term, and fork the run.",
            )
        if text := sampler_alarm(self._curves["sampler_gap"][-1]):
            self._job.alarm("sampler_gap", text)
        if not (step == self._recipe.steps or step - self._job.forked_step >= WINDOW):
            return
        if all(map(isnan, self._curves["reward"])):
            raise PrefdeskError(f"No reply has got a reward: {why}.")
        failing = [share for share in self._curves["tool_errors"][-WINDOW:] if not isnan(share)]
        if failing and self._errors and fmean(failing) > 0.5:
            self._job.alarm(
                "tools",
                f"Tool calls are failing: {fmean(failing):.0%} of them lately. The commonest "
                f"result is “{self._errors.most_common(1)[0][0]}”. Read some rollouts.",
            )
        if self._has_tools and not any(self._curves["tool_calls"]):
            self._job.alarm(
                "tools",
                "The policy has not called a tool yet, so no reward can teach it to. Allow more "
                "reply tokens, take a larger model, or first run sft on some traces that do.",
            )
        for kind, text in curve_alarms(self._curves, self._recipe):
            self._job.alarm(kind, text)


def repeated_share(ids: Ids) -> float:
    """The share of its three-token phrases that it has used before."""
    phrases = list(zip(ids, ids[1:], ids[2:], strict=False))
    return 1 - len(set(phrases)) / len(phrases) if phrases else 0


def _mean(scores: Iterable[float | None]) -> float:
    return fmean([score for score in scores if score is not None] or [nan])
