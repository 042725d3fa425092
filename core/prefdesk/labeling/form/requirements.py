"""What the form requires before an answer counts, and which of that an annotation lacks."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from prefdesk.domain.judgement import Edit, Mark, Ranking, Skip
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.grading import Grading
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk.system.wording import count

Part = Literal["ranks", "grades", "marks", "correction", "tags", "review", "questions", "note"]
_QUOTED = 50  # characters of a question


@dataclass(frozen=True)
class Missing:
    """One required part that an annotation lacks, in words that follow "Still needed"."""

    part: Part
    words: str
    where: tuple[Hashable, ...] = ()  # the cells, regions, sides or question that it is about


class Incomplete(BadInput):
    """An answer that lacks required parts. Nothing was stored, and the draft is as it was."""

    def __init__(self, missing: Sequence[Missing]) -> None:
        super().__init__(f"Not saved. Still needed: {'; '.join(each.words for each in missing)}.")


def missing_parts(
    shown: CurrentItem, annotation: Annotation, settings: ProjectSettings
) -> list[Missing]:
    """In the order in which one would fill them in. A skip needs nothing."""
    if isinstance(annotation.verdict, Skip):
        return []
    asked = settings.ask if shown.mode == "single" else "preference"
    return [
        *_ranks(annotation, settings),
        *(_grades(shown, annotation, settings, asked) if settings.needs("grades", asked) else ()),
        *_main_part(shown, annotation, asked),
        *(_tags(annotation) if "tags" in settings.require else ()),
        *(_review(shown, annotation) if "review" in settings.require else ()),
        *_responses(annotation, settings),
        *(_note(shown, annotation) if "note" in settings.require else ()),
    ]


def newly_missing(
    shown: CurrentItem, stored: Annotation, changed: Annotation, settings: ProjectSettings
) -> list[Missing]:
    """What a revision would take from an answer. One from an earlier form may lack more."""
    missing = missing_parts(shown, changed, settings)
    before = missing_parts(shown, stored, settings) if missing else []
    excused = {(each.part, place) for each in before for place in each.where or (None,)}
    return [
        each
        for each in missing
        if any((each.part, place) not in excused for place in each.where or (None,))
    ]


def _ranks(annotation: Annotation, settings: ProjectSettings) -> Iterator[Missing]:
    verdict = annotation.verdict
    if not settings.ties and isinstance(verdict, Ranking) and max(map(len, verdict.order)) > 1:
        yield Missing("ranks", "a different place for each side, since ties are not allowed")


def _grades(
    shown: CurrentItem, annotation: Annotation, settings: ProjectSettings, asked: str
) -> Iterator[Missing]:
    by_preference = settings.grading == "preference"
    grading = Grading(shown.rubrics, shown.task, shown.sides, annotation, by_preference)
    if empty := tuple(cell for cell in grading.open_cells if grading.value(cell) is None):
        yield Missing("grades", count(len(empty), "grade"), empty)
    elif asked == "grades" and not grading.open_cells:
        yield Missing("grades", "a rubric to grade by. This item has none, so skip it")


def _main_part(shown: CurrentItem, annotation: Annotation, asked: str) -> Iterator[Missing]:
    if asked == "marks" and not (annotation.region_refs or annotation.is_reviewed(shown.ids[0])):
        yield Missing("marks", "a mark, or “No faults here”", shown.ids)
    is_corrected = any(isinstance(judgement, Edit) for judgement in annotation.details)
    if asked == "correction" and not (is_corrected or annotation.verdict):
        yield Missing("correction", "a correction, unless it needs none")


def _tags(annotation: Annotation) -> Iterator[Missing]:
    untagged = {
        region_ref: str(number)
        for number, region_ref in enumerate(annotation.region_refs, 1)
        if isinstance(mark := annotation.mark_at(region_ref), Mark) and not mark.tag
    }
    if untagged:
        regions = "region" if len(untagged) == 1 else "regions"
        numbers = ", ".join(untagged.values())
        yield Missing("tags", f"a tag for {regions} {numbers}", tuple(untagged))


def _review(shown: CurrentItem, annotation: Annotation) -> Iterator[Missing]:
    sides = {s: LETTERS[n] for n, s in enumerate(shown.ids) if not annotation.is_reviewed(s)}
    if sides:
        which = f" on {', '.join(sides.values())}" if len(shown.ids) > 1 else ""
        yield Missing("review", f"a look for faults, then “No faults”{which}", tuple(sides))


def _responses(annotation: Annotation, settings: ProjectSettings) -> Iterator[Missing]:
    for question in settings.questions:
        if question.required and not annotation.response_to(question):
            text = question.text
            short = text if len(text) <= _QUOTED else f"{text[:_QUOTED].rstrip()}…"
            yield Missing("questions", f"an answer to “{short}”", (question.id,))


def _note(shown: CurrentItem, annotation: Annotation) -> Iterator[Missing]:
    # An answer that is only marks keeps its note on the first of them.
    on_a_mark = shown.answer == "save" and not annotation.verdict
    if not (annotation.note.strip() or (on_a_mark and any(j.note for j in annotation.details))):
        yield Missing("note", "a note")
