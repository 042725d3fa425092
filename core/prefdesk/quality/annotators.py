"""Each judge's own figures, beside those of the others of their origin."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import median

import numpy

from prefdesk.quality.agreement import Ratings, Scale
from prefdesk.quality.answers import FIRST, GOOD, SECOND, UNKNOWN
from prefdesk.quality.details import detail_kappas
from prefdesk.quality.flags import Flag, below_the_rest, falls_short, leans, level_for
from prefdesk.quality.gathering import JudgePanel
from prefdesk.quality.reliability import vote_weights
from prefdesk.quality.votes import Votes
from prefdesk.stats.intervals import Bools, Floats, Ints, Proportion, clustered_proportion, sums
from prefdesk.system.progress import CancelCheck

# What a judge is held to where the others give nothing to go by.
_GOLD, _CONSISTENT, _UNHURRIED = 0.8, 0.8, 0.9
_LEAST_UNHURRIED = 0.5  # or a team that all hurry would excuse each other


@dataclass(frozen=True)
class Annotator:
    """One judge's quality figures, and the flags that they raise."""

    name: str
    items: int
    skips: int
    median_seconds: float | None
    reliability: float | None  # None until they share an item, or answer one with a ruling
    weight: float
    agreement: Proportion | None
    gold: Proportion | None
    consistency: Proportion | None
    first_side: Proportion | None  # of their decided pairs
    longer: Proportion | None
    too_fast: Proportion | None
    details: float | None  # the kappa of their grades and marks with the others'
    flags: list[Flag]


def annotators(
    panel: JudgePanel,
    votes: Votes,
    ratings: Mapping[Scale, Ratings],
    reliability: Floats,
    evidence_counts: Ints,
    check_cancelled: CancelCheck = bool,
) -> list[Annotator]:
    """Each named judge's figures, from their latest answers. The flagged come first."""
    judges = len(panel.names)
    names = panel.names
    order = numpy.argsort(votes.judge, kind="stable")
    rows = numpy.split(order, numpy.searchsorted(votes.judge[order], numpy.arange(1, judges)))
    level = level_for(judges)
    paces = [panel.paces[n] for n in range(judges)]

    def shares(outcomes: Floats | Bools, where: Bools) -> list[Proportion | None]:
        check_cancelled()
        picked = (own[where[own]] for own in rows)
        return [clustered_proportion(outcomes[own], votes.task[own]) for own in picked]

    def disagreeing(trusted: Bools) -> tuple[list[Proportion | None], list[Flag | None]]:
        alike, peers = _peers(votes, trusted)
        found = shares(alike / numpy.maximum(peers, 1), peers > 0)
        return found, _low_agreement(votes, trusted, found, level)

    # Whoever shares most items with a careless judge looks careless too, so suspects get a second
    # hearing, against those who are not suspected.
    agreement, suspected = disagreeing(numpy.ones(judges, bool))
    trusted = numpy.array([flag is None for flag in suspected])
    confirmed = disagreeing(trusted)[1]
    gold = _gold_shares(panel, votes)
    consistency = [
        clustered_proportion(numpy.array(w.same), numpy.array(w.repeated_tasks)) for w in paces
    ]
    too_fast = [
        clustered_proportion(numpy.array(w.hurried), numpy.array(w.timed_tasks)) for w in paces
    ]
    unhurried = [share and replace(share, value=1 - share.value) for share in too_fast]
    first = votes.first_seen()
    is_decided = votes.answer <= SECOND
    first_side = shares(votes.answer == first, is_decided & (first != UNKNOWN))
    longer = shares(votes.answer == votes.longer, is_decided & (votes.longer != UNKNOWN))
    details = detail_kappas(ratings, judges, level)
    flags = [
        [before and after for before, after in zip(suspected, confirmed, strict=True)],
        below_the_rest("gold", gold, _GOLD, level),
        below_the_rest("consistency", consistency, _CONSISTENT, level),
        _leaning("side", votes, first, rows, trusted, level),
        _leaning("length", votes, votes.longer, rows, trusted, level),
        [
            flag and Flag(flag.kind, 1 - flag.value, 1 - flag.expected)
            for flag in below_the_rest("speed", unhurried, _UNHURRIED, level, _LEAST_UNHURRIED)
        ],
        [flag for _, flag in details],
    ]
    weights = vote_weights(reliability)
    found = [
        Annotator(
            name,
            paces[n].items,
            paces[n].skips,
            median(paces[n].seconds) if paces[n].seconds else None,
            float(reliability[n]) if evidence_counts[n] else None,
            float(weights[n]),
            agreement[n],
            gold[n],
            consistency[n],
            first_side[n],
            longer[n],
            too_fast[n],
            details[n][0],
            [flag for each in flags if (flag := each[n])],
        )
        for n, name in enumerate(names)
        if name is not None
    ]
    return sorted(found, key=lambda each: (-len(each.flags), -each.items, each.name))


def gold_answers(panel: JudgePanel, votes: Votes) -> Ints:
    """Of verdicts, grades and marks together, three columns: task, judge, and 1 if it is right."""
    scored = votes.only((votes.is_gold == 1) & (votes.is_ruler == 0))
    verdicts = numpy.column_stack((scored.task, scored.judge, scored.answer == scored.ruled))
    details = numpy.array(panel.gold_details, numpy.int64).reshape(-1, 3)
    return numpy.vstack((verdicts, details)).T


def _gold_shares(panel: JudgePanel, votes: Votes) -> list[Proportion | None]:
    task, judge, is_right = gold_answers(panel, votes)
    picked = (judge == n for n in range(len(panel.names)))
    return [clustered_proportion(is_right[own] == 1, task[own]) for own in picked]


def _peers(votes: Votes, trusted: Bools) -> tuple[Floats, Floats]:
    """For each vote: how many trusted others said the same, and how many said anything."""
    own = trusted[votes.judge]
    tally = votes.tally(own)
    return tally[votes.question, votes.answer] - own, tally.sum(1)[votes.question] - own


def _low_agreement(
    votes: Votes, trusted: Bools, shares: list[Proportion | None], level: float
) -> list[Flag | None]:
    """Against how often the others agree among themselves. Of two judges, neither is to blame."""
    own = trusted[votes.judge]
    judges = len(trusted)
    alike, peers = _peers(votes, trusted)
    counted = numpy.maximum(sums(votes.judge, peers > 0, judges), 1)
    usual, sizes = numpy.zeros((2, judges))
    # Thumbs are easier to agree on than pairs, so each judge is held to their own mix of the two.
    for kind in (votes.answer < GOOD, votes.answer >= GOOD):
        weight = own * kind / numpy.maximum(peers, 1)
        hits, answers = (sums(votes.judge, each * weight, judges) for each in (alike, peers))
        rest = answers.sum() - 2 * answers  # less their own, and the others' with them
        part = sums(votes.judge, kind & (peers > 0), judges) / counted
        usual += part * numpy.clip((hits.sum() - 2 * hits) / numpy.maximum(rest, 1), 0, 1)
        sizes += part * rest
    found: list[Flag | None] = []
    for share, expected, size in zip(
        shares, numpy.minimum(usual, 1).tolist(), sizes.tolist(), strict=True
    ):
        effective_size = size / 2 * share.effective_size / share.of if share else 0
        is_low = (
            share and effective_size >= 1 and falls_short(share, expected, effective_size, level)
        )
        found.append(Flag("agreement", share.value, expected) if share and is_low else None)
    return found


def _leaning(
    kind: str, votes: Votes, side: Ints, rows: list[Ints], trusted: Bools, level: float
) -> list[Flag | None]:
    """Against the others on the same pairs, since that side may really be the better one."""
    own = trusted[votes.judge]
    chose = (votes.answer == side).astype(float)
    tally = votes.tally(own)
    usable = (votes.answer <= SECOND) & (side != UNKNOWN)
    peers = tally[votes.question, FIRST] + tally[votes.question, SECOND] - own
    expected = (tally[votes.question, side] - own * chose) / numpy.maximum(peers, 1)
    has_reference = peers > 0
    if kind == "side":  # the window shuffles the sides, so a pair of one's own is an even bet
        expected = numpy.where(has_reference, expected, 0.5)
        has_reference |= votes.shown_first != UNKNOWN
    usable &= has_reference
    picked = (each[usable[each]] for each in rows)
    return [leans(kind, chose[at], expected[at], votes.task[at], level) for at in picked]
