"""What a run's audits call for: an alarm, or more labels. Labels may come long after the run."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from prefdesk.domain.judgement import Origin
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.runs.audits.results import Audit, best_step, judges_name, origins_of, read_audits
from prefdesk.runs.state.audit_record import MORE_LABELS
from prefdesk.runs.state.folder import RunFolder
from prefdesk.stats.drop_test import (
    USUAL_PAIRS,
    WinRateDrop,
    extra_pairs,
    find_doubtful_drop,
    find_losing_audits,
    find_win_rate_drop,
)
from prefdesk.store.store import Store
from prefdesk.system.wording import count

AUDIT_ALARMS = ("audit_falls", "audit_loses")
_NOTABLY_LONGER = 1.5


class JudgedAudit(NamedTuple):
    """An audit that counts, as the judges of one origin have voted on it."""

    step: int
    outcomes: Sequence[float]
    prompts: Sequence[str]


class FollowUp(NamedTuple):
    """The further pairs that a run's audits need."""

    places: Mapping[int, range]  # by step, in that audit's reserve
    reason: str


@dataclass(frozen=True)
class AuditReview:
    """All of a run's audits, and the origin of the judges whose votes pick its best step."""

    audits: Sequence[Audit] = ()
    origin: Origin | None = None  # of the judges to go by
    follow_up: FollowUp | None = None  # which is due, and not sent yet
    asking: str = ""  # why further pairs were sent, for as long as they wait for labels

    @property
    def best(self) -> int | None:
        return best_step(self.audits, self.origin) if self.origin else None

    def best_of(self, checkpoints: Collection[int]) -> int | None:
        """The best that can still be gone on from."""
        return AuditReview([a for a in self.audits if a.step in checkpoints], self.origin).best


def review_audits(run: RunFolder, store: Store) -> AuditReview:
    """Reads a run's audits, and raises the alarm if they go against it and nobody has yet."""
    audits = read_audits(run, store)
    counted = {origin: [a for a in audits if a.counts(origin)] for origin in origins_of(audits)}
    origins = [origin for origin, some in counted.items() if some]
    reached = 0
    deciding = []
    for origin in origins:
        # A model's or a script's votes speak only of steps that people have not come to.
        if counted[origin][-1].step <= reached:
            continue
        reached = counted[origin][-1].step
        deciding.append(origin)
        if found := _finding(run, counted[origin], origin):
            with suppress(PrefdeskError, OSError):  # a project that is only for reading
                _raise(run, reached, *found)
            return AuditReview(audits, origin)
    review = AuditReview(audits, max(origins, key=lambda x: len(counted[x]), default=None))
    if run.recipe.get("audit_judge"):  # the run itself gives its stand-in more pairs
        deciding = [origin for origin in deciding if origin not in ("model", "script")]
    if not deciding or _is_settled(run):
        return review
    return _with_follow_up(run, review, counted[deciding[0]], deciding[0])


def is_significant(run: RunFolder, audits: Sequence[JudgedAudit]) -> bool:
    """Whether these votes raise an alarm."""
    return bool(audits and _alarm(run, audits))


def plan_follow_up(
    run: RunFolder, audits: Sequence[JudgedAudit], reserves: Mapping[int, range], *, is_last: bool
) -> FollowUp | None:
    """For votes that raise no alarm. `reserves` has each step's places that have not been sent."""
    drop = find_doubtful_drop(
        [audit.outcomes for audit in audits],
        _planned_audits(run),
        [audit.prompts for audit in audits],
        [bool(reserves.get(audit.step)) for audit in audits],
        is_last=is_last,
    )
    if not drop or _is_settled(run):
        return None
    size = extra_pairs(run.recipe.get("audit_pairs", USUAL_PAIRS))
    places = {audits[n].step: reserves[audits[n].step][:size] for n in drop.audits}
    more = count(sum(map(len, places.values())), "more pair")
    steps = " and ".join(f"step {step:,}" for step in places)
    reason = (
        f"The win rate may have fallen, so the run asks for labels on {more} of {steps}. "
        f"The policy won {_drop_evidence(audits, drop)}, which could still be chance."
    )
    return FollowUp(places, reason)


def _with_follow_up(
    run: RunFolder, review: AuditReview, counted: Sequence[Audit], origin: Origin
) -> AuditReview:
    """More labels are asked for only once those that were asked for before have come."""
    if any(audit.extra and audit.waiting(origin) for audit in review.audits):
        reasons = [event.text for event in run.events() if event.kind == MORE_LABELS]
        is_asked = reasons and review.origin == origin
        return replace(review, asking=reasons[-1]) if is_asked else review
    latest = counted[-1]
    if latest.waiting(origin):
        return review
    status = run.recorded_status()
    has_ended = not status.active or latest.step == status.steps
    is_last = has_ended and latest is review.audits[-1]
    reserves = {audit.step: audit.reserve for audit in counted}
    follow_up = plan_follow_up(run, _judged(counted, origin), reserves, is_last=is_last)
    return replace(review, follow_up=follow_up)


def _is_settled(run: RunFolder) -> bool:
    """Whether more labels could change nothing: an alarm stands, or it has been retrained."""
    has_alarm = any(alarm["kind"] in AUDIT_ALARMS for alarm in run.alarms())
    return has_alarm or bool(run.recorded_status().successor)


def _planned_audits(run: RunFolder) -> int:
    status = run.recorded_status()
    steps = (status.steps or 0) - status.forked
    planned: int = math.ceil(steps / (run.recipe.get("audit_every") or 1))
    return planned + 1 if status.forked else planned


def _judged(audits: Sequence[Audit], origin: Origin) -> list[JudgedAudit]:
    return [
        JudgedAudit(audit.step, audit.verdicts[origin].outcomes, audit.verdicts[origin].prompts)
        for audit in audits
    ]


def _alarm(run: RunFolder, audits: Sequence[JudgedAudit]) -> tuple[str, str] | None:
    """Its kind, and what the policy won."""
    outcomes = [audit.outcomes for audit in audits]
    prompts = [audit.prompts for audit in audits]
    planned = _planned_audits(run)
    pairs = run.recipe.get("audit_pairs", USUAL_PAIRS)
    if drop := find_win_rate_drop(outcomes, planned, prompts, pairs):
        return "audit_falls", _drop_evidence(audits, drop)
    if losing := find_losing_audits(outcomes, planned, prompts):
        return "audit_loses", _evidence(audits, losing)
    return None


def _drop_evidence(audits: Sequence[JudgedAudit], drop: WinRateDrop) -> str:
    return f"{_evidence(audits, drop.before)}, and {_evidence(audits, drop.after)}"


def _evidence(audits: Sequence[JudgedAudit], places: range) -> str:
    pooled = [outcome for place in places for outcome in audits[place].outcomes]
    first, last = audits[places[0]].step, audits[places[-1]].step
    steps = f"step {first:,}" if first == last else f"steps {first:,} to {last:,}"
    return f"{fmean(pooled):.0%} of {count(len(pooled), 'pair')} at {steps}"


def _raise(run: RunFolder, step: int, kind: str, text: str) -> None:
    if not run.raise_alarm(kind, step, text):
        run.reword_alarm(kind, text)
    elif run.recipe.get("rounds") and not run.recorded_status().successor:
        run.update(round_due=True)


def _finding(run: RunFolder, audits: Sequence[Audit], origin: Origin) -> tuple[str, str] | None:
    """The alarm's kind and text."""
    alarm = _alarm(run, _judged(audits, origin))
    if not alarm:
        return None
    kind, won = alarm
    best = best_step(audits, origin)
    last = audits[-1].step
    who = judges_name(audits, origin)
    liked = _named(best)
    status = run.recorded_status()
    prefer = "prefers" if who.startswith("the ") and not who.endswith("judges") else "prefer"
    claim = f"{who} {prefer} {liked} to step {last:,}"
    # Before a fork, the reward may have been another.
    rewards = {step: value for step, value in run.curve("reward").items() if step > status.forked}
    lengths = run.curve("length")
    rising = rewards and _around(rewards, last) > _around(rewards, best)
    parts = [
        f"Reward keeps rising, but {claim}." if rising else f"{claim[0].upper()}{claim[1:]}.",
        f"The policy won {won}.",
    ]
    if lengths and (times := _around(lengths, last) / _around(lengths, 0)) >= _NOTABLY_LONGER:
        parts.append(f"Replies are also {times:.1f} times as long as at the start.")
    kept = _named(AuditReview(audits, origin).best_of(run.checkpoints()) or 0)
    if status.successor:
        parts.append(f"It has gone on as {status.successor}, with a retrained reward.")
    elif method_of(status.method).in_script:
        parts.append(f"Mend the script's reward or data, and go on from {liked}.")
    elif run.reward and run.reward.runs:
        parts.append(f"Retrain the reward on these labels, and go on from {kept}.")
    else:
        parts.append(
            f"Fork from {kept}, with {'a mended reward' if run.reward else 'other settings'}."
        )
    return kind, " ".join(parts)


def _named(step: int) -> str:
    return f"step {step:,}" if step else "the starting model"


def _around(curve: dict[int, float], step: int) -> float:
    """The mean of the few steps up to that one, or of the first few."""
    values = list(curve.values())
    end = max(sum(each <= step for each in curve), 3)
    return fmean(values[max(end - max(3, len(values) // 20), 0) : end] or values)
