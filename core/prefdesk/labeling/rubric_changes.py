"""What becomes of an annotation's grades when their rubric gets a new version.

A grade holds for as long as its criterion has the same wording and scale. Weights, hard rules,
order and ids may change under it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from prefdesk.domain.judgement import Grade, Judgement, Preference
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.labeling.annotation import Annotation, question_key
from prefdesk.labeling.rubrics import ActiveRubric
from prefdesk.system.wording import count

_NAMED_CRITERIA = 3
_NAME_LENGTH = 60


def carry_over_grades(
    annotation: Annotation, used: ActiveRubric, sides: Collection[str]
) -> Annotation:
    """The annotation with these sides' grades moved to the version in use, where they still hold.

    A side's grades move together, since its score comes from those of one version.
    """
    if not used.graded_before:
        return annotation
    version = used.rubric.version
    details = list(annotation.details)
    taken = {question_key(judgement) for judgement in details}
    for old in reversed(used.graded_before):
        new_ids = _matching_ids(old, used.rubric)
        for grade in _grades_by(old, details):
            if grade.criterion not in new_ids or not _sides_of(grade) <= set(sides):
                continue
            update = {"version": version, "criterion": new_ids[grade.criterion]}
            moved = grade.model_copy(update=update)
            if question_key(moved) in taken:  # it was graded again by a later version
                details.remove(grade)
            else:
                details[details.index(grade)] = moved
                taken.add(question_key(moved))
    return replace(annotation, details=tuple(details))


def ready_to_store(annotation: Annotation, rubrics: Sequence[ActiveRubric]) -> Annotation:
    """Grades that are not stored yet move to the version in use, or go if they no longer hold."""
    for used in rubrics:
        graded = [
            grade for old in used.graded_before for grade in _grades_by(old, annotation.details)
        ]
        sides = {side for grade in graded if not grade.id for side in _sides_of(grade)}
        annotation = carry_over_grades(annotation, used, sides)
        dropped = [grade for grade, _ in _outdated(annotation, used) if not grade.id]
        annotation = replace(
            annotation, details=tuple(j for j in annotation.details if j not in dropped)
        )
    return annotation


def lost_grades_warning(annotation: Annotation, rubrics: Sequence[ActiveRubric]) -> str:
    """Names the grades that no longer hold and have not been given again. Empty if none."""
    criteria = []
    for used in rubrics:
        again = _grades_by(used.rubric, annotation.details) if used.graded_before else []
        regraded = {(grade.criterion, _sides_of(grade)) for grade in again}
        for grade, criterion in _outdated(annotation, used):
            if (grade.criterion, _sides_of(grade)) not in regraded:
                criteria.append(criterion)
    if not criteria:
        return ""
    texts = list(dict.fromkeys(criterion.text for criterion in criteria))
    names = ", ".join(f"“{_shortened(text)}”" for text in texts[:_NAMED_CRITERIA])
    if len(texts) > _NAMED_CRITERIA:
        names += f" and {len(texts) - _NAMED_CRITERIA} more"
    return (
        f"The rubric changed: {count(len(criteria), 'grade')} left the grid, since {names} "
        f"{'was' if len(texts) == 1 else 'were'} reworded, rescaled or removed."
    )


def _outdated(
    annotation: Annotation, used: ActiveRubric
) -> list[tuple[Grade | Preference, Criterion]]:
    """The grades that have no cell in the version in use, each with its criterion as it was."""
    found = []
    for old in used.graded_before:
        new_ids = _matching_ids(old, used.rubric)
        gone = {
            criterion.id: criterion for criterion in old.criteria if criterion.id not in new_ids
        }
        grades = _grades_by(old, annotation.details)
        found += [(grade, gone[grade.criterion]) for grade in grades if grade.criterion in gone]
    return found


def _matching_ids(old: Rubric, new: Rubric) -> dict[str, str]:
    """For each old criterion that the new version still asks, its id there."""
    unmatched = {criterion.id: criterion.question for criterion in new.criteria}
    found = {c.id: c.id for c in old.criteria if unmatched.get(c.id) == c.question}
    for criterion in old.criteria:
        alike = [name for name, question in unmatched.items() if question == criterion.question]
        free = [name for name in alike if name not in found.values()]
        if free and criterion.id not in found:
            found[criterion.id] = free[0]
    return found


def _grades_by(rubric: Rubric, details: Sequence[Judgement]) -> list[Grade | Preference]:
    version = rubric.version
    return [j for j in details if isinstance(j, Grade | Preference) and j.version == version]


def _sides_of(grade: Judgement) -> frozenset[str]:
    return frozenset(side for side, _ in grade.targets)


def _shortened(text: str) -> str:
    return text if len(text) <= _NAME_LENGTH else f"{text[: _NAME_LENGTH - 1]}…"
