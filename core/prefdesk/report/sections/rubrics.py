"""The project's rubrics with their versions and grades, and the tasks' own."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import get_args

from prefdesk.domain.judgement import Origin
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.quality.words import NOTHING, ORIGINS
from prefdesk.report.context import ReportContext
from prefdesk.report.html import Html, facts, joined, note, table, tag, titled
from prefdesk.study.rubrics.submissions import SubmittedRubric, live_tasks_among, submitted_rubrics
from prefdesk.system.wording import count

_MOST_RUBRICS = 50
_OUTCOMES = (
    *("Submitted", "Accepted", "Edited and accepted", "Returned", "Rejected"),
    *("Used without review", "Withdrawn", "Revised", "Waiting"),
)


def rubrics_section(context: ReportContext) -> Iterator[Html]:
    submissions = submitted_rubrics(context.store)
    authors = _authors(context, submissions)
    in_use = context.store.project_settings().rubrics
    found = sorted(context.store.rubric_versions().items(), key=lambda each: each[0] not in in_use)
    for name, versions in found[:_MOST_RUBRICS]:
        yield tag("h3", context.names.text(name) + (" (in use)" if name in in_use else ""))
        yield from _versions(context, versions, authors)
    if len(found) > _MOST_RUBRICS:
        yield note(f"The first {_MOST_RUBRICS} of {len(found):,} rubrics are listed.")
    yield titled("Tasks’ own rubrics", _of_tasks(context))
    yield titled("Submitted rubrics", _reviews(context, submissions))


def _authors(context: ReportContext, submissions: Sequence[SubmittedRubric]) -> dict[str, str]:
    """Who wrote and who accepted each stored version, in words."""
    judge = context.names.judge
    found: dict[str, str] = {}
    for each in submissions:
        for review in each.reviews:
            verb = "edited and accepted" if review.edited else "accepted"
            more = "" if each.is_by(review.by) else f", {verb} by {judge(review.by)}"
            if review.version:
                found.setdefault(review.version, f"Written by {_author(context, each)}{more}.")
    return found


def _author(context: ReportContext, submission: SubmittedRubric) -> str:
    event = submission.event
    name = context.names.judge(event.by)
    return name if event.origin == "person" else f"{name} ({event.origin})"


def _reviews(context: ReportContext, submissions: Sequence[SubmittedRubric]) -> Html:
    """By author. One that was returned and then revised counts as returned."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for each in submissions:
        review = each.review
        outcome = review.decision.capitalize() if review else each.state.capitalize()
        if each.is_direct:
            outcome = "Used without review"
        elif review and review.edited:
            outcome = "Edited and accepted"
        counts[_author(context, each)].update(["Submitted", outcome])
    titles = [x for x in _OUTCOMES if any(own[x] for own in counts.values())]
    rows = [[name, *(f"{own[x]:,}" for x in titles)] for name, own in sorted(counts.items())]
    return table(["Author", *titles], rows)


def _versions(
    context: ReportContext, versions: Sequence[Rubric], authors: Mapping[str, str]
) -> Iterator[Html]:
    """The newest, and each other that a label was given by."""
    for number, rubric in reversed(list(enumerate(versions, 1))):
        labels = context.labels.in_version[rubric.version]
        if labels or number == len(versions):
            yield tag("h4", f"Version {number} of {len(versions)} · {count(labels, 'label')}")
            if author := authors.get(rubric.version):
                yield note(author)
            yield _criteria(context, rubric)


def _criteria(context: ReportContext, rubric: Rubric) -> Html:
    grades = context.labels.grades
    by_origin = {
        origin: [grades.get((rubric.version, each.id, origin)) for each in rubric.criteria]
        for origin in get_args(Origin)
    }
    graded = {origin: values for origin, values in by_origin.items() if any(values)}
    rows = [
        [
            _wording(context, each),
            "{} to {}".format(*each.bounds) if each.scale else "no or yes",
            f"{each.points:g}",
            *(_mean(values[place]) for values in graded.values()),
        ]
        for place, each in enumerate(rubric.criteria)
    ]
    means = (f"{ORIGINS[origin]}: mean (grades)" for origin in graded)
    return table(["Criterion", "Scale", "Weight", *means], rows)


def _wording(context: ReportContext, criterion: Criterion) -> Html:
    text = context.names.text
    points = enumerate(criterion.levels or (), criterion.bounds[0])
    notes = [f"{point}: {text(level)}" for point, level in points if level]
    notes += ["A hard rule"] if criterion.hard else []
    notes += [f"Graded by a {criterion.check.kind} check"] if criterion.check else []
    return joined([text(criterion.text), *(tag("small", each) for each in notes)])


def _mean(values: Counter[float] | None) -> str:
    if not values:
        return NOTHING
    mean = sum(value * times for value, times in values.items()) / values.total()
    return f"{mean:z.2f} ({values.total():,})"


def _of_tasks(context: ReportContext) -> Html:
    """Only counts, since a task's criteria can give its answer away."""
    versions = [rubric for rubric in context.store.rubrics() if rubric.task]
    live = live_tasks_among(context.store, [rubric.task or "" for rubric in versions])
    versions = [rubric for rubric in versions if rubric.task in live]
    if not versions:
        return Html()
    newest = {(rubric.task, rubric.rubric): rubric for rubric in versions}
    in_use = [rubric for rubric in newest.values() if not rubric.is_retired]
    sizes = [len(rubric.criteria) for rubric in in_use]
    labels = sum(context.labels.in_version[rubric.version] for rubric in versions)
    return facts(
        [
            ("Tasks that have one", f"{len({rubric.task for rubric in in_use}):,}"),
            ("Versions", f"{len(versions):,}"),
            ("Criteria", f"{sum(sizes):,}, with a median of {median(sizes or [0]):g} in a rubric"),
            ("Labels given by them", f"{labels:,}"),
        ]
    )
