"""What the Label page shows of a turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from prefdesk.labeling import rubrics
from prefdesk.labeling.answers import Mode, answer_of, mode_of
from prefdesk.labeling.sheet import Sheet
from prefdesk.labeling.turns import Turn
from prefdesk.model.brief import Brief
from prefdesk.model.rubric import Rubric
from prefdesk.model.task import Task, Trajectory
from prefdesk.store.store import Store


@dataclass(frozen=True)
class OnShow:
    task: Task
    sides: tuple[Trajectory, ...]
    sheet: Sheet
    answer: str | None  # a key of ANSWERS, if the annotator has been here before
    rubrics: list[rubrics.InUse]
    mode: Mode

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(side.id for side in self.sides)


def show(
    store: Store,
    turn: Turn,
    names: Sequence[str],
    brief: Brief,
    known: Mapping[str, list[Rubric]],
) -> OnShow:
    """Lays the turn's draft over what is stored now. `known` has each rubric's versions."""
    case = store.case(turn.task)
    mine = turn.own(case.judgements, names)
    turn.answered = any(judgement.item == turn.item for judgement in mine)
    stored = Sheet.of(mine)
    seen = stored.verdict.shown if stored.verdict else None
    if seen and sorted(seen) == sorted(turn.shown):
        turn.shown = seen  # the answer's note may name the sides by these letters
    sides = tuple(case.by_id[side] for side in turn.shown)
    draft = turn.draft and turn.draft.rebased(turn.base, stored)
    turn.draft, turn.base = None if draft == stored else draft, stored
    sheet = turn.draft or stored
    sheet = sheet if turn.places is None else replace(sheet, ranks=turn.places)
    answer = answer_of(stored.verdict, turn.shown) if turn.answered else None
    own = store.rubric_versions(turn.task)
    as_graded = turn.answered and not turn.regrading
    in_use = rubrics.in_use(brief, known, own, sides, sheet, as_graded=as_graded)
    return OnShow(case.task, sides, sheet, answer, in_use, mode_of(sides, brief))
