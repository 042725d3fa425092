"""Making a run's update from its folder."""

import math
import platform
import time
from collections.abc import Sequence

from prefdesk.domain.content import Json
from prefdesk.runs.audits.results import Audit, audit_line, judges_name
from prefdesk.runs.audits.review import AuditReview, review_audits
from prefdesk.runs.export.public_names import shown_name
from prefdesk.runs.remote import update
from prefdesk.runs.remote.requests import answered_requests, ending_of
from prefdesk.runs.remote.sharing import RunSharing
from prefdesk.runs.remote.update import RunUpdate, one_line, plain
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.record import Rollout
from prefdesk.runs.summary import device_line, listed_state, progress_line, result_lines
from prefdesk.store.queries.audit_labels import is_live, is_removed
from prefdesk.store.store import Store
from prefdesk.system.settings import default_annotator

# A long curve becomes the means of equal spans of steps. Its last point stays as it is.
_CURVES = """
    WITH spans AS (
        SELECT name, max(step) AS last,
            CASE WHEN count(*) > ?1 THEN max(step) / (?1 - 1) + 1 ELSE 1 END AS width
        FROM metrics WHERE step >= 0 GROUP BY name
        ORDER BY instr(name, '/') > 0, min(n) LIMIT ?2)
    SELECT name, max(step), avg(value) FROM metrics JOIN spans USING (name) WHERE step >= 0
    GROUP BY name, CASE WHEN step = last THEN -1 ELSE step / width END ORDER BY 2"""


def machine_name() -> str:
    return one_line(platform.node().partition(".")[0]) or "unnamed"


def describe_run(run: RunFolder, store: Store, *, with_quotes: bool = True) -> RunUpdate:
    """Without quotes, it has no text that an unfinished erasure may still have to clear."""
    review = review_audits(run, store) if run.audited_steps() else AuditReview()
    status = run.status()  # after the review, which may raise an alarm
    sharing = RunSharing.of(run)
    progress = filter(None, [progress_line(status), device_line(status)])
    fields: Json = {
        "at": time.time(),
        "id": status.id and one_line(status.id),
        "name": one_line(status.name),
        "machine": machine_name(),
        "owner": one_line(default_annotator()),
        "method": one_line(status.method),
        "based_on": one_line(status.based_on),
        "model": one_line(shown_name(str(run.recipe.get("env") or run.recipe.get("model") or ""))),
        "ending": ending_of(status),
        "summary": one_line(listed_state(status, narrow=True)),
        "progress": one_line(" · ".join(progress)),
        "judges": one_line(judges_name(review.audits, review.origin)) if review.origin else "",
        "control": sharing.control,
        "answered": answered_requests(run),
        "shares_rollouts": sharing.rollouts,
        "shares_outside_prompts": sharing.outside_prompts,
        "metrics": _curves(run),
        "audits": [_audit(audit, review) for audit in review.audits[-update.MAX_ROWS :]],
    }
    fields |= {key: getattr(status, key) for key in ("state", "step", "steps", "attempt")}
    fields["queued_at"] = status.queued_at
    if with_quotes:
        fields |= {key: plain(getattr(status, key) or "") for key in ("note", "error", "alarm")}
        fields |= {
            "result": plain("\n".join(result_lines(status, review))),
            "alarms": _events(run.alarms()),
            "events": _events([vars(event) for event in run.events()]),
            "rollouts": list(map(_rollout, _sample(run, store, sharing))),
        }
    return RunUpdate.parse(fields)


def _curves(run: RunFolder) -> dict[str, list[tuple[int, float | None]]]:
    curves: dict[str, list[tuple[int, float | None]]] = {}
    for name, step, value in run.db.rows(_CURVES, (update.MAX_POINTS, update.MAX_CURVES)):
        curves.setdefault(name, []).append((step, _finite(value)))
    return {one_line(name): points for name, points in curves.items()}


def _sample(run: RunFolder, store: Store, sharing: RunSharing) -> list[Rollout]:
    """Of the latest step, evenly from the highest reward to the lowest.

    None is on an audit's prompt, where it would show a judge how the policy answers.
    """
    if not sharing.rollouts:
        return []
    audited = {pair.task for pair in run.audit_pairs()}
    latest = [each for each in run.rollouts() if each.task not in audited]
    shared = {task for task in {each.task for each in latest} if _is_shared(store, task, sharing)}
    found = [each for each in latest if each.task in shared]
    found.sort(key=lambda each: -(_finite(each.reward) or 0))
    if len(found) <= update.MAX_ROLLOUTS:
        return found
    gap = (len(found) - 1) / (update.MAX_ROLLOUTS - 1)
    return [found[round(place * gap)] for place in range(update.MAX_ROLLOUTS)]


def _is_shared(store: Store, task: str, sharing: RunSharing) -> bool:
    """Never one that was withdrawn or erased."""
    return is_live(store, task) or (sharing.outside_prompts and not is_removed(store, task))


def _rollout(rollout: Rollout) -> Json:
    terms = list(rollout.terms.items())[: update.MAX_ROWS]
    return {
        "step": rollout.step,
        "prompt": plain(rollout.prompt),
        "reply": plain(rollout.reply),
        "reward": _finite(rollout.reward),
        "cut_off": rollout.cut_off,
        "terms": {one_line(name): _finite(value) for name, value in terms},
    }


def _audit(audit: Audit, review: AuditReview) -> Json:
    votes = audit.verdicts.get(review.origin) if review.origin else None
    return {
        "step": audit.step,
        "text": plain(audit_line(audit)),
        "win_rate": votes and votes.rate.value,
        "interval": votes and [min(max(end, 0), 1) for end in votes.rate.interval],
        "reward_win_rate": audit.reward_rate,
    }


def _events(events: Sequence[Json]) -> list[Json]:
    return [
        {"kind": one_line(each["kind"]), "step": each["step"], "text": plain(each["text"])}
        for each in events[-update.MAX_ROWS :]
    ]


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
