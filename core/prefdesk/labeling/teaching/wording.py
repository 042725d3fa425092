"""Right answers and standings in practice, in words."""

from collections.abc import Sequence

from prefdesk.domain.judgement import Edit, Mark, Reviewed
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.domain.task import Trajectory
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.descriptions import annotation_words, region_words
from prefdesk.labeling.lettering import letters
from prefdesk.labeling.teaching.round import PracticeRound
from prefdesk.labeling.teaching.scoring import verdict_words
from prefdesk.study.teaching.practice import percent
from prefdesk.system.wording import count


def answer_summary(taught: TeachingItem, settings: ProjectSettings | None = None) -> str:
    """Such as "A better, 2 marks"."""
    annotation = Annotation.of(taught.judgements)
    verdict = (
        [verdict_words(annotation.verdict, taught.shown, settings or ProjectSettings())]
        if annotation.verdict
        else []
    )
    return ", ".join([*verdict, *annotation_words(annotation)])


def scored_parts(taught: TeachingItem) -> str:
    """What counts beside the verdict, which one key gives and so ends the item."""
    details = Annotation.of(taught.judgements).details
    parts = {
        "grades": any(getattr(each, "criterion", None) for each in details),
        "marks": any(isinstance(each, Mark | Reviewed) for each in details),
    }
    named = " and ".join(part for part, is_scored in parts.items() if is_scored)
    return f"Your {named} count here" if named else ""


def full_explanation(taught: TeachingItem, sides: Sequence[Trajectory]) -> str:
    """As Markdown, with the notes of its marks and its corrected replies after it."""
    letter = letters(taught.shown)
    steps = {side.id: side.steps for side in sides}
    parts = [taught.explanation]
    for each in taught.judgements:
        if isinstance(each, Mark) and each.region and each.note:
            where = region_words(each.region, steps[each.on])
            parts.append(f"In {letter(each.on)}, {where}: {each.note}")
        elif isinstance(each, Edit):
            parts.append(f"**{letter(each.on)} should have read:**\n\n{each.text}")
    return "\n\n".join(parts)


def round_status(practice: PracticeRound, leads: Sequence[str]) -> tuple[str, str]:
    """A title and a few sentences, for before a round and after one."""
    standing = practice.standing
    rules = standing.rules
    is_held = practice.record.holds_back(standing.name)
    if not standing.results or practice.done:
        size = count(len(practice.done) + len(practice.left), "item")
        text = f"The round has {size}. After each you see the right answer, and why. "
        text += "Your answers here are not labels."
        if is_held:
            text += f" You need {rules.pass_mark}% to start labelling{_tries(standing.tries_left)}."
        return "Go on with your practice" if practice.done else "A practice round", text
    last = max(standing.results, key=lambda result: (result.round, result.score))
    scored = f"You scored {percent(last.score)}% in your last round."
    if standing.has_passed and rules.mode == "required":
        return "You have passed", scored
    if not is_held:
        return "You can start labelling" if standing.is_waived else "Practice done", scored
    scored += f" The pass mark is {rules.pass_mark}%"
    if standing.tries_left == 0:
        whom = " or ".join(leads[:3]) or "your lead"
        return "No tries are left", f"{scored}. Ask {whom} how to go on."
    return "Not passed yet", f"{scored}{_tries(standing.tries_left)}."


def _tries(left: int | None) -> str:
    return "" if left is None else f", and you have {count(left, 'try', 'tries')} left"
