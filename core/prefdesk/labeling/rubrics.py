"""The rubrics that an item is graded by, and reading criteria from a form."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from prefdesk.domain.content import Json
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.task import Trajectory
from prefdesk.errors import BadInput, PrefdeskError, suggest
from prefdesk.labeling.annotation import Annotation
from prefdesk.store.store import Store

Versions = Mapping[str, Sequence[Rubric]]


@dataclass(frozen=True)
class ActiveRubric:
    """The version of a rubric that an item is graded by."""

    rubric: Rubric
    number: int  # its place among its versions, from 1
    latest: Sequence[Rubric] = ()  # the newest version, if this is not it
    graded_before: Sequence[Rubric] = ()  # earlier versions that the annotation has grades by


def in_use(
    project_settings: ProjectSettings,
    known: Versions,
    own: Versions,
    sides: Sequence[Trajectory],
    annotation: Annotation,
    *,
    as_graded: bool,
) -> list[ActiveRubric]:
    """The project's rubrics that suit the sides, then the task's own.

    Each in its newest version, or `as_graded` in the newest that the annotation has grades by.
    """
    named = {getattr(judgement, "version", None) for judgement in annotation.details} - {None}
    found = []
    chosen = [known[name] for name in project_settings.rubrics if name in known]
    for versions in (*chosen, *own.values()):
        graded = [n for n, version in enumerate(versions, 1) if named and version.version in named]
        if versions[-1].is_retired and not (graded and as_graded):
            continue
        if graded or versions[-1].suits in (None, *(side.medium for side in sides)):
            number = graded[-1] if graded and as_graded else len(versions)
            before = [versions[n - 1] for n in graded if n < number]
            latest = [newer for newer in versions[number:][-1:] if not newer.is_retired]
            found.append(ActiveRubric(versions[number - 1], number, latest, before))
    return found


def rubrics_for(store: Store, names: Sequence[str]) -> Callable[[str | None], list[Rubric]]:
    """The newest versions of the named rubrics, or of those in use for text, then a task's own."""
    known = store.rubric_versions()
    for name in set(names) - known.keys():
        raise PrefdeskError(f"The project has no rubric {name!r}: {suggest(name, known)}")
    chosen = [
        known[name][-1] for name in names or store.project_settings().rubrics if name in known
    ]
    shared = [rubric for rubric in chosen if names or rubric.suits in (None, "text")]

    def of_task(task: str | None) -> list[Rubric]:
        own = store.rubric_versions(task) if task else {}
        return shared + [versions[-1] for versions in own.values() if not versions[-1].is_retired]

    return of_task


def read_criterion(fields: Json) -> Criterion:
    """From a form, so a problem comes as a sentence."""
    if not fields["text"].strip():
        raise BadInput("Say what the criterion asks.")
    try:
        return Criterion.parse(fields)
    except BadInput as error:
        why = re.sub(
            r"'(?:check\.)?(\w+)(?:\.\d)?'", r"\1", str(error).removeprefix("'check' "), count=1
        )
        raise BadInput(f"{why[0].upper()}{why[1:]}.") from None


def read_criteria(fields: Json) -> list[Criterion]:
    """Of a rubric in a form. A problem names its criterion's number."""
    criteria = []
    for number, criterion in enumerate(fields["criteria"], 1):
        try:
            criteria.append(read_criterion(criterion))
        except BadInput as error:
            raise BadInput(f"Criterion {number}: {error}") from None
    return criteria
