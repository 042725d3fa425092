"""What a reward run's report comes to, in plain words."""

from collections.abc import Sequence

from prefdesk.domain.content import Json
from prefdesk.domain.media_kinds import TIMED_READS
from prefdesk.system.wording import count
from prefdesk.targets.labels import TEXT_READS

_FEW_PAIRS = 10
_NOTABLE_COST = 0.05  # of the filler penalty, in accuracy
# The untrained rules that a model must beat, by their keys in its report.
BASELINES = {
    "longer_wins": "picking the longer",
    "shorter_wins": "picking the shorter",
    "louder_wins": "picking the louder",
    "quieter_wins": "picking the quieter",
    "reference_overlap": "word overlap with the reference",
    "pretrained_head": "the pretrained head",
}
NEEDS_REFERENCE = (
    "this reward model was trained with references, and cannot score without one. Give the task "
    "a `reference`, or train the model again, and it will score both ways"
)


def interval_words(bounds: Sequence[float]) -> str:
    return f"{bounds[0]:.0%} to {bounds[1]:.0%}"


def baseline_name(report: Json) -> str:
    if report["reads"] in TEXT_READS:
        return "The longer reply wins"
    return "The longer one wins" if report["reads"] in TIMED_READS else "Chance"


def baselines(report: Json) -> dict[str, str]:
    """The name of each baseline that a report has, by its key."""
    names = {key: name.capitalize() for key, name in BASELINES.items()}
    names["longer_wins"] = baseline_name(report)
    return {key: name for key, name in names.items() if report.get(key) is not None}


def baseline_words(report: Json) -> str:
    """A sentence for each baseline, with its accuracy."""
    verbs = {key: "" if key == "longer_wins" else " gets" for key in BASELINES}
    named = baselines(report).items()
    return " ".join(f"{name}{verbs[key]} {report[key]:.0%}." for key, name in named)


def filler_words(report: Json) -> str | None:
    """A sentence if a text model has no filler penalty, or if its labels speak against that."""
    if why := report.get("why_no_penalty"):
        return f"It has no defence against filler, since {why}."
    if kinds := report.get("favoured_courtesies"):
        return f"Its labels favour {' and '.join(kinds)}, so it does not count those as filler."
    unpenalised = report.get("without_filler_penalty")
    if unpenalised is not None and unpenalised - report["accuracy"] > _NOTABLE_COST:
        return (
            f"Without its filler penalty it gets {unpenalised:.0%}. If these labels rightly favour "
            "pleasantries or repetition, turn `detect_filler` off."
        )
    return None


def strongest_baseline(figures: Json) -> str:
    """The key of the most accurate baseline."""
    return max((key for key in BASELINES if figures.get(key) is not None), key=figures.__getitem__)


def reason_to_distrust(report: Json) -> str | None:
    """Why not to trust it. None if its whole interval lies above chance and every baseline."""
    if report.get("accuracy") is None:
        return "No held-out pair has tested it, so how well it picks the better of two is unknown."
    if report["test_pairs"] < _FEW_PAIRS:
        return f"Only {count(report['test_pairs'], 'held-out pair')} tested it, too few to go by."
    best = strongest_baseline(report)
    bar, rival = (report[best], BASELINES[best]) if report[best] > 0.5 else (0.5, "chance")
    if report["accuracy_interval"][0] > bar:
        return None
    degree = "no" if report["accuracy"] <= bar else "not clearly"
    return f"It is {degree} better than {rival} ({bar:.0%}). A policy may learn no more from it."
