"""A judge's grades and marks of one trajectory, in words to read beside the others'."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from prefdesk.domain.judgement import Grade, Judgement, Mark, Preference, Reviewed
from prefdesk.domain.task import Trajectory
from prefdesk.domain.votes import PEOPLE
from prefdesk.labeling.answers import ANSWERS, LETTERS, answer_of
from prefdesk.labeling.descriptions import judgement_words, region_words
from prefdesk.labeling.lettering import keyed_note
from prefdesk.store.store import Store
from prefdesk.system.wording import count


def summary(store: Store, given: Sequence[Judgement], sides: Sequence[Trajectory]) -> str:
    """Such as "4, No · 2 faults"."""
    values = ", ".join(_value(store, each, sides) for each in given if _is_grade(each))
    faults = sum(isinstance(each, Mark) and each.verdict == "bad" for each in given)
    marks = count(faults, "fault") if faults else ""
    if not faults and any(isinstance(each, Reviewed) for each in given):
        marks = "no faults"
    elif not faults and (good := sum(isinstance(each, Mark) for each in given)):
        marks = count(good, "good part")
    words = " · ".join(filter(None, [values, marks]))
    return words[:1].upper() + words[1:]


def who_gave_what(store: Store, grades: Iterable[Judgement], sides: Sequence[Trajectory]) -> str:
    """On one criterion, with a line for each answer that was given: "4: ann, bo"."""
    names: dict[str, list[str]] = defaultdict(list)
    for grade in grades:
        origin = "" if grade.origin in PEOPLE else f" ({grade.origin})"
        names[_value(store, grade, sides)].append(f"{grade.by or '(unnamed)'}{origin}")
    return "\n".join(f"{value}: {', '.join(own)}" for value, own in sorted(names.items()))


def marks_and_notes(given: Sequence[Judgement], sides: Sequence[Trajectory]) -> str:
    """A line for each."""
    found = []
    here = {side.id: letter for side, letter in zip(sides, LETTERS, strict=False)}
    for each in given:
        if isinstance(each, Mark) and each.region:
            where = region_words(each.region, sides[0].steps)
            found.append(f"{each.tag or each.verdict.capitalize()}: {where}")
    return "\n".join([*found, *(keyed_note(each, here.get) for each in given if each.note)])


def _is_grade(judgement: Judgement) -> bool:
    return isinstance(judgement, Grade | Preference)


def _value(store: Store, grade: Judgement, sides: Sequence[Trajectory]) -> str:
    if isinstance(grade, Preference):
        return ANSWERS[answer_of(grade, [side.id for side in sides])].words
    return judgement_words(grade, store.criterion(grade)).partition(" · ")[0]
