"""Judgements that have a part in checking quality. Each is an ordinary one with a key in `meta`."""

from collections.abc import Iterable

from prefdesk.domain.judgement import Item, Judgement, Mark, Reviewed

RULING = "ruling"
GROUND_TRUTH = "ground_truth"  # Label Studio's name for a ruling
REPEAT = "repeat"
VERSIONS = "versions"  # of a ruled grade: the other versions of its rubric that ask the same


def is_ruling(judgement: Judgement) -> bool:
    """A lead's answer: it settles a dispute, and is the right answer of a gold item."""
    meta = judgement.meta or {}
    return meta.get(RULING) is True or meta.get(GROUND_TRUTH) is True


def is_marking(judgement: Judgement) -> bool:
    """Whether it says where a trajectory is good or bad: a region's mark, or a review."""
    if isinstance(judgement, Mark):
        return judgement.region is not None and judgement.verdict != "neutral"
    return isinstance(judgement, Reviewed)


def rules_on_marks(judgement: Judgement) -> bool:
    """Whether it is part of a ruling on a trajectory's marks.

    Label Studio's ground truth is not, since it may cover only some of the kinds of mark.
    """
    return (judgement.meta or {}).get(RULING) is True and is_marking(judgement)


def is_repeat(judgement: Judgement) -> bool:
    """A second answer of one judge, with the sides swapped. Its verdict is not a vote."""
    return (judgement.meta or {}).get(REPEAT) is True


def rulings(judgements: Iterable[Judgement]) -> dict[Item, Judgement]:
    """The last on each item. Give a task's standing judgements, oldest first."""
    verdicts = (
        judgement for judgement in judgements if judgement.is_verdict and judgement.kind != "skip"
    )
    return {
        judgement.item: judgement
        for judgement in verdicts
        if judgement.item and is_ruling(judgement)
    }
