"""The figures of batches in words, alike for the window and the command."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

from prefdesk.errors import describe
from prefdesk.labeling.batches.overview import BatchFigures, MemberStatus, StudyOverview
from prefdesk.quality.words import NOTHING, alpha_words, pace
from prefdesk.system.wording import count, duration

BATCH_TITLES = (
    "Batch",
    "State",
    "Priority",
    "Overlap",
    "Tasks",
    "Answers",
    "Agreement",
    "Time left",
)
_SCALES = 3  # of agreement, that a batch's summary names
PERSON_TITLES = ("Person", "Answers", "Each", "Last synced")


def in_order(batches: Sequence[BatchFigures]) -> list[BatchFigures]:
    """As they are served, with the closed ones last."""
    return sorted(batches, key=lambda each: (each.batch.state == "closed", -each.batch.priority))


def batch_row(figures: BatchFigures) -> list[str]:
    batch = figures.batch
    is_done = batch.state == "open" and not figures.left and not figures.problem
    return [
        batch.name,
        ("Done" if is_done else batch.state.capitalize()) + (", pilot" if batch.is_pilot else ""),
        str(batch.priority),
        str(batch.overlap),
        f"{figures.tasks:,}",
        f"{figures.done:,} of {figures.done + figures.left:,}",
        alpha_words(figures.agreement[0]) if figures.agreement else NOTHING,
        time_left(figures),
    ]


def person_rows(figures: BatchFigures, members: Sequence[MemberStatus]) -> list[list[str]]:
    seen = {member.name: last_seen(member) for member in members}
    return [
        [p.name, f"{p.done:,} of {p.done + p.left:,}", pace(p.seconds), seen.get(p.name, NOTHING)]
        for p in figures.people
    ]


def agreement_words(figures: BatchFigures) -> str:
    if not figures.agreement:
        return "Agreement is not known until two people have answered the same item."
    said = [
        f"{each.name}: {alpha_words(each)}, and {each.agree:.0%} the same over "
        f"{count(each.units, each.unit)}."
        for each in figures.agreement[:_SCALES]
    ]
    return " ".join(said + ["The Quality page has more."] * (len(figures.agreement) > _SCALES))


def time_left(figures: BatchFigures) -> str:
    seconds = figures.seconds_left
    if not figures.left or figures.batch.state == "closed" or seconds is None:
        return NOTHING
    work = f"{duration(max(seconds, 1))} of work"
    days = figures.days_left
    if days is None or figures.batch.state == "paused":
        return work
    return f"{work}, about {count(math.ceil(days), 'day')}"


def last_seen(member: MemberStatus) -> str:
    if member.last_seen is None:
        return "Not seen yet"
    minutes = int((datetime.now(UTC) - member.last_seen).total_seconds() // 60)
    if minutes < 60:
        return "Within the hour"
    hours = minutes // 60
    return f"{count(hours, 'hour') if hours < 48 else count(hours // 24, 'day')} ago"


def rest_words(overview: StudyOverview) -> str:
    if not overview.batches:
        return "There is no batch, so every task is given out."
    fate = "given out after the batches" if overview.is_rest_released else "held back"
    if not overview.rest:
        return f"All work is in batches. New tasks will be {fate}."
    verb = "is" if overview.rest == 1 else "are"
    return f"{count(overview.rest, 'task')} in no batch {verb} {fate}."


def warnings(overview: StudyOverview) -> list[str]:
    """What needs the lead, as sentences."""
    found = [f"In {each.batch.name}, {each.problem}." for each in overview.batches if each.problem]
    if quiet := [member for member in overview.members if member.is_quiet]:
        named = (f"{m.name} ({last_seen(m).lower()}, {count(m.left, 'item')} left)" for m in quiet)
        found.append(f"Not synced lately: {', '.join(named)}.")
    return found


def sentence(error: Exception) -> str:
    """A refusal as a dialog shows it."""
    text = describe(error)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
