"""The items of a session: what is unsaved of each, and the one on show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Item, Judgement, item_of
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roles import REPEAT, is_repeat, is_ruling
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.task import Task, Trajectory
from prefdesk.domain.votes import in_answer_order
from prefdesk.labeling import rubrics
from prefdesk.labeling.annotation import Annotation, concerns
from prefdesk.labeling.answers import Mode, answer_of, mode_of
from prefdesk.store.store import Store


@dataclass(eq=False)
class SessionEntry:
    """One item in a session's history, with its sides in the order shown, and its draft."""

    task: str
    shown: tuple[str, ...]
    request: str | None = None
    answered: bool = False
    purpose: str = "ordinary"  # what it was given out as
    repeat: bool = False  # a second look, with an annotation of its own
    draft: Annotation | None = None  # where the annotation differs from what is stored
    base: Annotation = field(default_factory=Annotation)  # what was stored when it was last on show
    places: Mapping[str, int] | None = None  # as typed, while an answered ranking is changed
    regrading: bool = False
    was_incomplete: bool = False  # an answer was refused, so what it lacks is pointed at
    batch: str | None = None  # what it was given out in, which its labels then name

    @classmethod
    def answered_by(cls, task: str, judgement: Judgement) -> Self:
        item = judgement.item or ()
        shown = dict.fromkeys([*(side for side in judgement.shown or () if side in item), *item])
        return cls(task, tuple(shown), judgement.request, answered=True, batch=judgement.batch)

    @property
    def item(self) -> Item:
        return item_of(self.shown)

    def own(self, judgements: Iterable[Judgement], names: Sequence[str]) -> list[Judgement]:
        """Those that make up its annotation, for the person of these names. A ruling never does."""
        own = (j for j in judgements if j.by in names and j.origin == "person")
        own = (j for j in own if is_repeat(j) == self.repeat and not is_ruling(j))
        own = (j for j in own if j.item == self.item or not self.repeat)
        return in_answer_order([j for j in own if concerns(j, self.item)])

    def to_store(self, annotation: Annotation, seconds: float | None) -> list[Judgement]:
        """The annotation's judgements, with where they were given. An answer has `seconds`."""
        here: Json = {"shown": self.shown, "request": self.request}
        here |= {"meta": {REPEAT: True}} if self.repeat else {}
        wanted = [j if j.id else j.model_copy(update=here) for j in annotation.judgements()]
        if seconds is not None and wanted:
            if all(judgement.item != self.item for judgement in wanted):
                wanted[0] = wanted[0].model_copy(update=here)  # all came from other items
            wanted[0] = wanted[0].model_copy(update={"seconds": seconds})
        return wanted


@dataclass(frozen=True)
class UndoStep:
    """An entry's draft and stored judgements as they were before a change."""

    entry: SessionEntry
    draft: Annotation | None
    base: Annotation
    stored: Sequence[Judgement] | None  # None if the change stored nothing


@dataclass(frozen=True)
class CurrentItem:
    """All that the Label page shows of the item in hand."""

    task: Task
    sides: tuple[Trajectory, ...]
    annotation: Annotation
    answer: str | None  # a key of ANSWERS, if the annotator has been here before
    rubrics: list[rubrics.ActiveRubric]
    mode: Mode

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(side.id for side in self.sides)


def load_current_item(
    store: Store,
    entry: SessionEntry,
    names: Sequence[str],
    project_settings: ProjectSettings,
    known: Mapping[str, list[Rubric]],
) -> CurrentItem:
    """Lays the entry's draft over what is stored now. `known` has each rubric's versions."""
    task_data = store.task_data(entry.task)
    mine = entry.own(task_data.judgements, names)
    entry.answered = any(judgement.item == entry.item for judgement in mine)
    stored = Annotation.of(mine, entry.item)
    if entry.answered:  # a revision stays in the batch of the answer
        entry.batch = (stored.verdict or next(j for j in mine if j.item == entry.item)).batch
    seen = stored.verdict.shown if stored.verdict else None
    if seen and sorted(seen) == sorted(entry.shown):
        entry.shown = seen  # the answer's note may name the sides by these letters
    sides = tuple(task_data.by_id[side] for side in entry.shown)
    draft = entry.draft and entry.draft.rebased(entry.base, stored)
    entry.draft = None if draft == stored else draft
    entry.base = stored
    annotation = entry.draft or stored
    annotation = annotation if entry.places is None else replace(annotation, ranks=entry.places)
    answer = answer_of(stored.verdict, entry.shown) if entry.answered else None
    own = store.rubric_versions(entry.task)
    as_graded = entry.answered and not entry.regrading
    in_use = rubrics.in_use(project_settings, known, own, sides, annotation, as_graded=as_graded)
    return CurrentItem(
        task_data.task, sides, annotation, answer, in_use, mode_of(sides, project_settings)
    )
