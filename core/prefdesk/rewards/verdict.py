"""What a reward run's report comes to, in plain words."""

from collections.abc import Sequence

from prefdesk.model.content import Json
from prefdesk.rewards.labels import WORDS
from prefdesk.wording import count

_FEW_PAIRS = 10


def interval_words(bounds: Sequence[float]) -> str:
    return f"{bounds[0]:.0%} to {bounds[1]:.0%}"


def baseline_name(report: Json) -> str:
    return {**dict.fromkeys(WORDS, "The longer reply wins"), "image": "Chance"}.get(
        report["reads"], "The longer one wins"
    )


def doubt(report: Json) -> str | None:
    """Why not to trust it. None if its whole interval lies above both chance and length."""
    if report.get("accuracy") is None:
        return "No held-out pair has tested it, so how well it picks the better of two is unknown."
    if report["test_pairs"] < _FEW_PAIRS:
        return f"Only {count(report['test_pairs'], 'held-out pair')} tested it, too few to go by."
    longer = report["longer_wins"]
    bar, rival = (longer, "picking the longer") if longer > 0.5 else (0.5, "chance")
    if report["accuracy_interval"][0] > bar:
        return None
    degree = "no" if report["accuracy"] <= bar else "not clearly"
    return f"It is {degree} better than {rival} ({bar:.0%}). A policy may learn no more from it."
