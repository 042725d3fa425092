"""Where a lead gives the right grades and marks of a trajectory."""

from collections.abc import Collection
from dataclasses import dataclass, field

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roles import is_marking
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.ruling.draft import DetailRuling
from prefdesk.labeling.ruling.words import who_gave_what
from prefdesk.quality.detail_answers import JudgeKey
from prefdesk.quality.disputes import Dispute
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.label.region_tools import RegionTools
from prefdesk_app.pages.quality.ruling import RulingButtons
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import ElidedLabel, card, column, fill, row, scrolling
from prefdesk_app.widgets.grade_grid import GradeGrid
from prefdesk_app.widgets.shortcuts import ShortcutButton

_PANEL_WIDTH = 290


class _MarkTools(RegionTools):
    """The Label page's tools without links between regions, which take no ruling."""

    def handlers(self) -> Handlers:
        return {name: act for name, act in super().handlers().items() if name != "link"}

    def show_hint(self, hint: str, actions: Collection[str]) -> None:
        super().show_hint(hint, [name for name in actions if name != "link"])


@dataclass
class _Drafts:
    """The states of one half-made ruling, and what it was begun from."""

    basis: object
    states: list[Annotation] = field(default_factory=list)


class DetailRulingBar(QWidget):
    """The marking tools and buttons under the stage. `panel` has the grades, and goes beside it."""

    ruled = Signal(bool)  # whether it should become gold
    changed = Signal()
    status_message = Signal(str)

    def __init__(self, store: Store, stage: Stage, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._ruling: DetailRuling | None = None
        self._settings = ProjectSettings()
        self._key: object = None
        self._drafts: dict[object, _Drafts] = {}
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAccessibleName("Ruling on grades and marks")
        self.tools = _MarkTools(stage, actions, self._change)
        self.tools.changed.connect(self.changed)
        self.tools.status_message.connect(self.status_message)
        self.grid = GradeGrid()
        self.grid.graded.connect(self._change)
        self.grid.left.connect(self.setFocus)
        self.grid.refused.connect(self.status_message)
        area = scrolling(fill(QWidget(), column(self.grid, None)))
        self.grid.cursor_moved.connect(area.reveal)
        top = row(ShortcutButton(actions["grade"], "Your grades", small=True), None)
        self.panel = card(column(top, area, gap=6, grow=area), 12, 10)
        self.panel.setFixedWidth(_PANEL_WIDTH)
        self.panel.hide()
        self.on_marks = QCheckBox("Rule on the marks: these are right, and the rest is fine")
        self.on_marks.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.on_marks.clicked.connect(lambda: self.tools.toggle_reviewed(stage.side.id))
        self.lacks = ElidedLabel(look="muted")
        self.lacks.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        finish = RulingButtons()
        finish.ruled.connect(self.ruled)
        self.note, self.rule, self.gold = finish.note, finish.rule, finish.gold
        fill(
            self, column(self.tools, row(self.on_marks, self.lacks, grow=self.lacks), finish, gap=6)
        )
        self.hide()

    @property
    def draft(self) -> Annotation:
        return self._drafts[self._key].states[-1]

    def open(self, dispute: Dispute, settings: ProjectSettings, typed: str) -> DetailRuling:
        """A half-made ruling comes back, unless the stored ruling or the rubrics have changed."""
        ruling = self._ruling = DetailRuling(self._store, dispute.task, dispute.item)
        self._settings = settings.model_copy(update={"regions": ruling.takes_marks})
        is_new = dispute.key != self._key
        self._key = dispute.key
        basis = ruling.answers.rulings, [used.rubric for used in ruling.rubrics]
        drafts = self._drafts.get(self._key)
        if drafts is None or drafts.basis != basis:
            is_new = True
            self._drafts[self._key] = _Drafts(basis, [ruling.first_draft()])
        elif len(drafts.states) == 1:  # answers may have come since
            drafts.states = [ruling.first_draft()]
        if is_new:
            self.note.show_text(typed or ruling.answers.reason)
        self._show(is_new_item=is_new)
        return ruling

    def leave(self) -> None:
        """The stage is about to serve a verdict, and takes no marks."""
        self._ruling = self._key = None
        self.panel.hide()
        no_regions = self._settings.model_copy(update={"regions": False})
        self.tools.show_annotation(Annotation(), no_regions, is_new_item=True)

    def handlers(self) -> Handlers:
        if self._ruling is None:
            return {}
        found = self.tools.handlers() | {"note": self.note.setFocus}
        if self._ruling.rubrics:
            found["grade"] = self.grid.setFocus
        if len(self._drafts[self._key].states) > 1:
            found["undo"] = self._undo
        return found | ({"save": self.rule.click} if self.rule.isEnabled() else {})

    def take_from(self, judge: JudgeKey) -> None:
        if self._ruling:
            self._change(self._ruling.taken_from(judge, self.draft))

    def save(self, lead: str, *, gold: bool) -> None:
        assert self._ruling is not None
        if drawn := self.tools.unmarked():
            raise BadInput(f"The {drawn[0]} is not marked. Mark it, or drop it with Esc.")
        self._ruling.save(self.draft, lead, self.note.typed(), gold=gold)

    def take_back(self, lead: str) -> None:
        assert self._ruling is not None
        self._ruling.take_back(lead)

    def forget_pick(self) -> None:
        """It has been stored, so it is not brought back."""
        self._drafts.pop(self._key, None)
        self._ruling = None

    def _change(self, draft: Annotation, message: str = "") -> None:
        if self._ruling is None:
            return
        if _marks(draft) != _marks(self.draft):  # which would otherwise not be stored
            draft = draft.reviewed(self._ruling.answers.sides[0], True)
        if draft != self.draft:
            self._drafts[self._key].states.append(draft)
        self._show()
        if message:
            self.status_message.emit(message)

    def _undo(self) -> None:
        self._drafts[self._key].states.pop()
        self._show()

    def _show(self, *, is_new_item: bool = False) -> None:
        ruling = self._ruling
        assert ruling is not None
        draft = self.draft
        remarks = {
            (number, criterion.id): who_gave_what(
                self._store, ruling.given(used.rubric, criterion).values(), ruling.sides
            )
            for number, used in enumerate(ruling.rubrics)
            for criterion in used.rubric.criteria
        }
        self.grid.show_grading(ruling.grading(draft), remarks)
        self.panel.setVisible(bool(ruling.rubrics))
        self.on_marks.setVisible(ruling.takes_marks)
        self.on_marks.setChecked(draft.is_reviewed(ruling.answers.sides[0]))
        lacks = ruling.lacks(draft)
        self.lacks.setText(lacks)
        for each in (self.rule, self.gold):
            each.setEnabled(not lacks)
        self.tools.show_annotation(draft, self._settings, is_new_item=is_new_item)


def _marks(draft: Annotation) -> list[Judgement]:
    return [each for each in draft.details if is_marking(each) and each.kind == "mark"]
