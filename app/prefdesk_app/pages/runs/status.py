"""How a run stands, shown alike on the Runs page and the Rewards page."""

from prefdesk.recipes.method import method_of
from prefdesk.rewards.evaluation.verdict import reason_to_distrust
from prefdesk.runs.audits.review import AuditReview
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import result_lines
from prefdesk_app.widgets.notice import Notice

STATE_DOTS = {"running": "accent", "done": "good", "failed": "bad", "interrupted": "second"}


def dot_colour(status: Status) -> str:
    is_troubled = status.state == "done" and (status.alarm or _doubt(status))
    return "second" if is_troubled else STATE_DOTS.get(status.state, "faint")


def show_result(
    notice: Notice, status: Status, review: AuditReview | None = None, *, brief: bool = False
) -> None:
    """A reward model that is not to be trusted says that first."""
    lines = result_lines(status, review)
    if not lines:
        notice.hide()
        return
    headline = lines[0]
    details = "" if brief else lines[1]
    if warning := _doubt(status):
        measured = "" if (status.report or {}).get("accuracy") is None else headline
        notice.show_warning(warning, f"{measured} {details.removeprefix(warning).strip()}".strip())
    else:
        notice.show_result(headline, details)


def _doubt(status: Status) -> str | None:
    is_done = method_of(status.method).trains_reward and status.state == "done"
    return reason_to_distrust(status.report or {}) if is_done else None
