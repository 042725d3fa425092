"""The ways to finish an item, and the verdict that each one gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from prefdesk.domain.judgement import Choice, Edit, Judgement, Mark, Preference, Ranking, Skip
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation

Mode = Literal["single", "pair", "ranking"]
LETTERS = "ABCDEFGHI"
_THUMBS = {"thumb_up", "thumb_down"}


@dataclass(frozen=True)
class AnswerOption:
    """One of the buttons that finish an item: its words, its modes and its verdict."""

    words: str
    modes: tuple[Mode, ...]
    choice: Choice | None = None
    strength: int | None = None
    thumb: Literal["good", "bad"] | None = None


ANSWERS = {
    "a_much_better": AnswerOption("A much better", ("pair",), "a", 2),
    "a_better": AnswerOption("A better", ("pair",), "a", 1),
    "tie": AnswerOption("Tie", ("pair",), "tie"),
    "b_better": AnswerOption("B better", ("pair",), "b", 1),
    "b_much_better": AnswerOption("B much better", ("pair",), "b", 2),
    "both_bad": AnswerOption("Both bad", ("pair",), "both_bad"),
    "thumb_up": AnswerOption("Good", ("single",), thumb="good"),
    "thumb_down": AnswerOption("Bad", ("single",), thumb="bad"),
    "save": AnswerOption("Save", ("single", "ranking")),
    "skip": AnswerOption("Skip", ("single", "pair", "ranking")),
}


def mode_of(shown: Sequence[object], project_settings: ProjectSettings | None = None) -> Mode:
    """In a project of rankings two sides are ranked too, so that keys keep their meaning."""
    if len(shown) == 1:
        return "single"
    only_ranks = project_settings is not None and project_settings.compare == "rankings"
    return "pair" if len(shown) == 2 and not only_ranks else "ranking"


def offered(mode: Mode, project_settings: ProjectSettings) -> dict[str, str]:
    """The answers that the form has for an item of this mode, and the words on their buttons."""
    absent: set[str] = set()
    if len(project_settings.strengths) == 1:
        absent |= {"a_much_better", "b_much_better"}
    if not project_settings.ties:
        absent |= {"tie", "both_bad"}
    if not project_settings.both_bad:
        absent.add("both_bad")
    if project_settings.ask != "preference":
        absent |= {"thumb_down"} if project_settings.ask == "correction" else _THUMBS
    names = (name for name, answer in ANSWERS.items() if mode in answer.modes)
    return {name: answer_words(name, project_settings) for name in names if name not in absent}


def answer_words(name: str, project_settings: ProjectSettings) -> str:
    answer = ANSWERS[name]
    if answer.choice and answer.strength and answer.strength <= len(project_settings.strengths):
        return f"{answer.choice.upper()} {project_settings.strengths[answer.strength - 1]}"
    if name == "thumb_up" and project_settings.ask == "correction":
        return "Needs no correction"
    return answer.words


def verdict(
    name: str,
    shown: tuple[str, ...],
    annotation: Annotation,
    project_settings: ProjectSettings | None = None,
) -> Judgement | None:
    """None for a single trajectory that is saved with its grades and marks, and no thumb."""
    answer = ANSWERS[name]
    mode = mode_of(shown, project_settings)
    if mode not in answer.modes:
        raise BadInput(f"'{answer.words}' does not answer a {mode}.")
    asked = project_settings.ask if project_settings else "preference"
    if answer.choice:
        is_plain = project_settings and len(project_settings.strengths) == 1 == answer.strength
        strength = None if is_plain else answer.strength
        return Preference(a=shown[0], b=shown[1], choice=answer.choice, strength=strength)
    is_corrected = asked == "correction" and any(isinstance(j, Edit) for j in annotation.details)
    if is_corrected and name == "thumb_up":
        raise BadInput("You have corrected it. Save that, or go back to the original first.")
    if answer.thumb:
        return Mark(on=shown[0], verdict=answer.thumb)
    if name == "skip":
        return Skip(shown=shown)
    if mode == "single":
        if is_corrected:
            return None
        is_empty = not annotation.details and not isinstance(annotation.verdict, Mark)
        if is_empty and asked == "preference":  # another form says what it lacks
            raise BadInput("Nothing to save yet: give a thumb, a grade, a mark or a correction.")
        return annotation.verdict if isinstance(annotation.verdict, Mark) else None
    if left := [LETTERS[n] for n, side in enumerate(shown) if side not in annotation.ranks]:
        raise BadInput(f"Still without a place: {', '.join(left)}.")
    places = sorted(set(annotation.ranks.values()))
    return Ranking(order=tuple(tuple(s for s in shown if annotation.ranks[s] == p) for p in places))


def answer_of(judgement: Judgement | None, shown: Sequence[str]) -> str:
    """The answer that gives this verdict, or this preference, with the sides in this order."""
    if isinstance(judgement, Mark):
        return "thumb_up" if judgement.verdict == "good" else "thumb_down"
    if not isinstance(judgement, Preference):
        return "skip" if isinstance(judgement, Skip) else "save"
    choice = judgement.choice
    strength = None
    if choice in ("a", "b"):
        winner = judgement.a if choice == "a" else judgement.b
        choice = "a" if winner == shown[0] else "b"
        strength = judgement.strength or 1
    return next(n for n, a in ANSWERS.items() if (a.choice, a.strength) == (choice, strength))
