"""All of a project's quality figures. Each origin has its own."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

import numpy

from prefdesk.domain.judgement import Origin
from prefdesk.quality.agreement import Agreement, Ratings, Scale, agreement
from prefdesk.quality.annotators import Annotator, annotators
from prefdesk.quality.disputes import Dispute
from prefdesk.quality.gathering import QualityData
from prefdesk.quality.leaderboard import Standing, leaderboard
from prefdesk.quality.pace import recent_days
from prefdesk.quality.reliability import fit, vote_weights
from prefdesk.quality.scope import EVERYTHING, Scope
from prefdesk.quality.versus_people import VersusPeople, peoples_answers, versus_people
from prefdesk.store.queries.run_names import RunNames
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.system.progress import CancelCheck, Progress, no_progress

_KINDS = ("preferences", "thumbs", "criterion", "regions", "question")
_READING = 0.85  # of the time


@dataclass(frozen=True)
class Figures:
    """The quality figures of the judges of one origin."""

    items: int
    coverage: dict[str, int]  # items with 1, 2 and 3+ judges
    median_seconds: float | None
    days: dict[str, int]
    agreement: list[Agreement]
    annotators: list[Annotator]
    leaderboard: list[Standing]


@dataclass(frozen=True)
class Report:
    """All that the Quality page and `prefdesk quality` show."""

    origins: dict[str, Figures]
    versus_people: list[VersusPeople]
    disputes: list[Dispute]  # the most urgent first


def measure(store: Store, progress: Progress = no_progress, scope: Scope = EVERYTHING) -> Report:
    """As the project stands now, whatever is labelled meanwhile. `progress` may cancel it."""
    if scope.source:
        catch_up(store.db, lambda *_: progress(0))
    with Store(store.folder, as_of=store.clock()) as snapshot:
        is_single = snapshot.task_count() == 1
        gathered = QualityData(
            snapshot.rubric,
            single_task=is_single,
            run_label=RunNames(snapshot).label,
            questions=snapshot.project_settings().questions,
        )
        for judged in scope.tasks(snapshot, lambda done, _="": progress(done * _READING)):
            gathered.add(judged)
    return report_of(gathered, lambda: progress(_READING))


def report_of(gathered: QualityData, check_cancelled: CancelCheck = bool) -> Report:
    origins = {}
    versus = []
    people = gathered.settled
    for origin in (each for each in get_args(Origin) if each in gathered.panels):
        panel = gathered.panels[origin]
        votes = panel.verdicts().latest()
        ratings = panel.ratings()
        reliability, evidence_counts = fit(votes, len(panel.names), check_cancelled)
        weights = vote_weights(reliability)
        seconds = [each for pace in panel.paces.values() for each in pace.seconds]
        once = panel.coverage[1]
        twice = panel.coverage[2]
        items = panel.coverage.total()
        origins[origin] = Figures(
            items,
            {"1": once, "2": twice, "3+": items - once - twice},
            float(numpy.median(seconds)) if seconds else None,
            recent_days(panel.paces.values(), date.today()),
            _agreements(ratings, panel.names, check_cancelled),
            annotators(panel, votes, ratings, reliability, evidence_counts, check_cancelled),
            leaderboard(votes, weights, gathered.makers, check_cancelled),
        )
        if origin == "person":  # it comes first
            people = peoples_answers(votes, weights, gathered.settled)
        else:
            versus += versus_people(origin, votes, panel.names, people)
    disputes = sorted(gathered.disputes, key=lambda each: each.urgency, reverse=True)
    return Report(origins, versus, disputes)


def _agreements(
    ratings: dict[Scale, Ratings], names: list[str | None], check_cancelled: CancelCheck
) -> list[Agreement]:
    found = []
    for scale in sorted(ratings, key=lambda scale: (_KINDS.index(scale.kind), scale)):
        check_cancelled()
        found.append(agreement(scale, ratings[scale], names))
    return [each for each in found if each]
