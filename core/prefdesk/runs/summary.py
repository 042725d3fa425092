"""A run's state and result in plain words."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from prefdesk.domain.content import Json
from prefdesk.errors import describe
from prefdesk.recipes.method import METHODS, method_of, unknown_method
from prefdesk.recipes.summaries import plain_summary, sentences
from prefdesk.rewards.evaluation.verdict import interval_words
from prefdesk.runs.audits.results import Audit, final_audit, judges_name
from prefdesk.runs.audits.review import AuditReview
from prefdesk.runs.state.record import RunEvent
from prefdesk.runs.state.status import Status
from prefdesk.system.logs import log_error
from prefdesk.system.wording import count, duration


class HeadlineFigure(NamedTuple):
    """The one number that stands for a run's result. It is never a figure of training."""

    name: str
    value: float
    higher_is_better: bool = True
    is_share: bool = False

    def __str__(self) -> str:
        if self.is_share:
            return f"{self.name} {self.value:.0%}"
        return f"{self.name} {self.value:{'z,.0f' if abs(self.value) >= 100 else 'z.3g'}}"


# By their keys in a report. The first that a run has is its headline.
_FIGURES = {
    "true_return": partial(HeadlineFigure, "return"),
    "held_out_pass_rate": partial(HeadlineFigure, "held-out pass rate", is_share=True),
    "held_out_reward": partial(HeadlineFigure, "held-out reward"),
    "accuracy": partial(HeadlineFigure, "accuracy", is_share=True),
    "held_out_loss": partial(HeadlineFigure, "held-out loss", higher_is_better=False),
}


def headline_figure(status: Status) -> HeadlineFigure | None:
    """From the run's report. None until it has one, or if the run held nothing out."""
    report = status.report or {}
    # A control run's accuracy is that of its learned reward, and not its result.
    keys = ["true_return"] if method_of(status.method).policy == "actions" else list(_FIGURES)
    known = (key for key in keys if isinstance(report.get(key), int | float))
    return next((_FIGURES[key](report[key]) for key in known), None)


def audited_figure(status: Status, audits: Sequence[Audit]) -> HeadlineFigure | None:
    """The final model's win rate. Its name says who judged, unless people did."""
    if not (status.report and (final := final_audit(status, audits))):
        return None
    audit, origin = final
    by = {"person": "", "unknown": " by unknown judges"}.get(origin, f" by a {origin}")
    return HeadlineFigure(f"win rate{by}", audit.verdicts[origin].rate.value, is_share=True)


def state_line(status: Status) -> str:
    """Short, for a list."""
    if status.state == "running":
        if status.requeueing:
            return "saving, to be requeued"
        if status.stop_by:
            return "pausing" if status.pausing else "stopping"
        begun = status.steps and (status.step or not status.phase)
        return f"running · {status.step:,} of {status.steps:,}" if begun else "starting"
    if status.state == "done" and (figure := headline_figure(status)):
        return f"done · {figure}"
    if status.state in ("paused", "stopped", "interrupted") and status.step:
        return f"{status.state} at {status.step:,}"
    return status.state


def listed_state(status: Status, place: str = "", *, narrow: bool = False) -> str:
    """An error speaks for itself, but a run that is done can hide an alarm.

    A `narrow` list has room for a figure or for an alarm, but not for both.
    """
    state = state_line(status)
    if narrow and status.state == "done":
        state = "done" if status.alarm else state.replace("held-out ", "")
    parts = [state + place]
    if status.alarm and not status.error:
        parts.append("alarm")
    if _lacks_method(status):
        parts.append("no plugin")
    return " · ".join(parts)


def progress_line(status: Status) -> str:
    parts = [state_line(status), status.phase]
    if status.seconds_left is not None and not (status.phase or status.stop_by):
        parts.append(f"{duration(status.seconds_left)} left")
    if status.started_at and status.ended_at and not status.active:
        parts.append(
            f"took {duration(status.seconds_before + status.ended_at - status.started_at)}"
        )
    return " · ".join(filter(None, parts))


def plugins_line(status: Status) -> str:
    """Empty for a run that uses none."""
    used = ", ".join(f"{name} {version}" for name, version in (status.plugins or {}).items())
    return used and f"Plugins: {used}"


def device_line(status: Status) -> str:
    parts = [(status.device or "").upper().replace(",", ", ")]
    if use := status.usage:
        parts.append(f"{use['used'] / 1e9:,.1f} of {use['total'] / 1e9:,.0f} GB")
        if use["busy"] is not None:
            parts.append(f"{use['busy']:.0%} busy")
    return " · ".join(filter(None, [job_line(status), ", ".join(filter(None, parts))]))


def job_line(status: Status) -> str:
    """A cluster's job that the run has or last had, with its nodes. Empty for a local run."""
    if not (job := status.cluster_job):
        return ""
    nodes = f" on {job['nodes']}" if job["nodes"] else ""
    requeued = f", requeued {count(job['restarts'], 'time')}" if job["restarts"] else ""
    return f"job {job['id']}{nodes}{requeued}"


def result_lines(status: Status, review: AuditReview | None = None) -> list[str]:
    """The result, and then what one needs to read it rightly.

    A policy can exploit its reward on held-out prompts too. So where the `review` has a judged
    audit of the final model, that is the result, and the run's own figures follow it.
    """
    lines = _reported_lines(status)
    audited = _audited_result(status, review) if lines and review else ""
    return [audited, sentences(*lines)] if audited else lines


def _audited_result(status: Status, review: AuditReview) -> str:
    if not (final := final_audit(status, review.audits)):
        return ""
    audit, origin = final
    votes = audit.verdicts[origin]
    return (
        f"Its win rate against the starting model is {votes.rate.value:.0%} "
        f"(95% interval {interval_words(votes.rate.interval)}), "
        f"in {count(len(votes.pairs), 'blind comparison')} by {judges_name([audit], origin)}."
    )


def _reported_lines(status: Status) -> list[str]:
    if _lacks_method(status):
        return list(unknown_method(status.method))
    if not status.report:
        return []
    try:
        return list(method_of(status.method).summary(status.report))
    except Exception as error:  # a plugin's fault must not hide the run
        log_error(f"the summary of a {status.method} run", error)
        fault = f"The summary of the method {status.method} failed: {describe(error)}"
        return [plain_summary(status.report).headline, fault]


def _lacks_method(status: Status) -> bool:
    """A run that cannot be read has no method at all."""
    return bool(status.method) and status.method not in METHODS


def history(alarms: Sequence[Json], events: Sequence[RunEvent]) -> list[RunEvent]:
    """Both by step, with the changes that wait for the next step last. An alarm has no time."""
    raised = (RunEvent(alarm["step"], 0, "alarm", alarm["text"], {}) for alarm in alarms)
    return sorted([*raised, *events], key=lambda each: (each.step is None, each.step))
