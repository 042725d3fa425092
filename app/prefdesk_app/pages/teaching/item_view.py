"""An item as the Label page shows it, with an answer that is stored nowhere."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.domain.task import Trajectory
from prefdesk.errors import BadInput
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import ANSWERS, Mode, answer_of, mode_of, offered, verdict
from prefdesk.labeling.descriptions import form_question
from prefdesk.labeling.form.requirements import Missing, missing_parts
from prefdesk.labeling.grading import Grading
from prefdesk.labeling.rubrics import ActiveRubric, in_use
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.label.dialogs import CorrectionDialog
from prefdesk_app.pages.label.missing import missing_words
from prefdesk_app.pages.label.ranking import RankBoard, place_words
from prefdesk_app.pages.label.region_tools import RegionTools
from prefdesk_app.pages.teaching.form_fields import PracticeFormFields
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.basics import Label, card, column, fill, restyle, row, scrolling
from prefdesk_app.widgets.grade_grid import GradeGrid
from prefdesk_app.widgets.shortcuts import ShortcutButton

_COLUMN_WIDTH = 290


class TeachingItemView(QWidget):
    """Takes an answer with the Label page's keys, or shows one that cannot be changed."""

    answered = Signal(object)  # the annotation, with its verdict
    changed = Signal()
    status_message = Signal(str)

    def __init__(self, store: Store, actions: Actions, *, finishes: bool = True) -> None:
        """Without `finishes` it has no Save and no Skip, and `finished_annotation` is asked.

        With it, the form's extra questions are asked, and its required parts enforced.
        """
        super().__init__()
        self._store = store
        self._actions = actions
        self._finishes = finishes
        self._refused: str | None = None  # the answer that lacked a required part
        self._left_out = () if finishes else ("save", "skip")
        self.settings = ProjectSettings()
        self._rubrics: list[ActiveRubric] = []
        self._is_editable = False
        self.sides: list[Trajectory] = []
        self.annotation = Annotation()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Item")
        self.stage = Stage(store.media, actions)
        self.region_tools = RegionTools(self.stage, actions, self._change)
        self.evidence = EvidencePane(self.stage)
        self.grid = GradeGrid()
        self.board = RankBoard()
        self.buttons = {name: ShortcutButton(actions[name]) for name in ANSWERS}
        self._grade = ShortcutButton(actions["grade"], "Grade", small=True)
        area = scrolling(fill(QWidget(), column(self.grid, None)))
        self._grades = card(column(row(self._grade, None), area, gap=4, grow=area), 12, 8)
        self.form = PracticeFormFields(actions)
        self.missing = Label(look="warning", wrap=True)
        self._beside = fill(QWidget(), column(self.evidence, self._grades, self.form, gap=8))
        self._beside.setFixedWidth(_COLUMN_WIDTH)
        for widget in (self.missing, self.board, *self.buttons.values()):
            widget.hide()
        self._bar = fill(QWidget(), row(self.board, *self.buttons.values(), gap=8, grow=self.board))
        main = column(self.stage, self.region_tools, gap=8, grow=self.stage)
        above = row(main, self._beside, grow=main)
        fill(self, column(above, self.missing, self._bar, gap=8, grow=above))
        self.grid.cursor_moved.connect(area.reveal)
        self.grid.graded.connect(self._change)
        self.form.questions.chosen.connect(self._respond)
        self.form.questions.typed.connect(self._respond)
        self.form.note.textChanged.connect(self._take_note)
        self.board.picked.connect(self.stage.pick)
        self.board.placed.connect(self._place)
        self.stage.changed.connect(self._show_places)
        for signal in (self.stage.changed, self.region_tools.changed):
            signal.connect(self.changed)
        for signal in (self.stage.left, self.grid.left, self.form.left):
            signal.connect(self.setFocus)
        for signal in (self.region_tools.status_message, self.grid.refused):
            signal.connect(self.status_message)

    @property
    def question(self) -> str:
        return form_question(self.sides, self._mode, self.settings)

    def show_item(
        self,
        task: str,
        shown: Sequence[str],
        annotation: Annotation,
        *,
        is_editable: bool,
        graded_as: Annotation | None = None,
    ) -> None:
        """The rubrics are in the versions that `graded_as` has grades by, or else `annotation`."""
        store = self._store
        task_data = store.task_data(task)
        self._task = task_data.task
        self.settings = settings = store.project_settings()
        self._is_editable = is_editable
        self._refused = None
        self.sides = [task_data.by_id[side] for side in shown]
        self.annotation = annotation
        versions = store.rubric_versions(), store.rubric_versions(task)
        graded = graded_as or annotation
        self._rubrics = in_use(settings, *versions, self.sides, graded, as_graded=True)
        if not is_editable and not any(getattr(j, "criterion", None) for j in annotation.details):
            self._rubrics = []
        self.stage.show_item(self._task, self.sides, settings.earlier_turns)
        self.evidence.show_task(self._task, settings.show)
        self._grades.setVisible(bool(self._rubrics))
        self._grade.setVisible(is_editable)
        self.form.setVisible(self._has_form)
        self._beside.setVisible(bool(self._rubrics) or self._has_form or not self.evidence.is_empty)
        self.grid.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, not is_editable)
        self.grid.setFocusPolicy(Qt.FocusPolicy.TabFocus if is_editable else Qt.FocusPolicy.NoFocus)
        self._bar.setVisible(is_editable)
        if is_editable and self._mode == "ranking":
            self.stage.pick(0)
        self._show(is_new_item=True)

    def finished_annotation(self) -> Annotation:
        """With a ranking's places as its verdict. Raises BadInput if only some have one."""
        if self._mode == "ranking" and self.annotation.ranks:
            return self._with_verdict("save")
        return self.annotation

    def handlers(self) -> Handlers:
        if not self.sides:
            return {}
        found = self.stage.handlers() | self.region_tools.handlers()
        if not self._is_editable:
            return found
        found |= {name: partial(self._answer, name) for name in self._offered}
        if self._mode == "ranking":
            found |= {f"rank_{n}": partial(self._rank, n) for n in range(1, len(self.sides) + 1)}
        if self._has_form:
            found |= self.form.handlers()
        if self._rubrics:
            found["grade"] = self.grid.setFocus
        if self.settings.edits and self._last_reply() is not None:
            found["correct"] = self._ask_correction
        return found

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape or not self.sides:
            super().keyPressEvent(event)
        elif self.stage.flipped:
            self.stage.show_all()
        elif not self.region_tools.escape():
            super().keyPressEvent(event)

    @property
    def _ids(self) -> tuple[str, ...]:
        return tuple(side.id for side in self.sides)

    @property
    def _mode(self) -> Mode:
        return mode_of(self.sides, self.settings)

    @property
    def _has_form(self) -> bool:
        asks = bool(self.settings.questions) or "note" in self.settings.require
        return asks and self._finishes and self._is_editable

    @property
    def _offered(self) -> dict[str, str]:
        answers = offered(self._mode, self.settings).items()
        return {name: words for name, words in answers if name not in self._left_out}

    def _with_verdict(self, name: str) -> Annotation:
        given = verdict(name, self._ids, self.annotation, self.settings)
        return replace(self.annotation, verdict=given)

    def _answer(self, name: str) -> None:
        try:
            given = self._with_verdict(name)
        except BadInput as error:
            self.status_message.emit(str(error))
            return
        if self._finishes and self._lacks(given):
            self._refused = name
            self._show_missing()
            announce(self.missing, self.missing.text())
        else:
            self._refused = None
            self._change(given)
            self.answered.emit(self.annotation)

    def _lacks(self, given: Annotation) -> list[Missing]:
        shown = CurrentItem(self._task, tuple(self.sides), given, None, self._rubrics, self._mode)
        return missing_parts(shown, given, self.settings)

    def _show_missing(self) -> None:
        missing: list[Missing] = []
        if self._refused:
            with suppress(BadInput):  # a place in the ranking was taken back
                missing = self._lacks(self._with_verdict(self._refused))
        elif self.missing.isHidden():
            return
        self.missing.setVisible(bool(missing))
        self.missing.setText(missing_words(missing, self._actions))
        self.form.point_at(missing)
        cells = {place for each in missing if each.part == "grades" for place in each.where}
        for cell, made in self.grid.cells.items():
            restyle(made, "missing", cell in cells)

    def _respond(self, question: ExtraQuestion, answer: str | tuple[str, ...]) -> None:
        self._change(self.annotation.responded(question, self._ids, answer))

    def _take_note(self) -> None:
        self._change(replace(self.annotation, note=self.form.note.typed()))

    def _rank(self, place: int) -> None:
        side = self.stage.placing
        self._place(side, place)
        self.stage.pick(side + 1)

    def _place(self, side: int, place: int | None) -> None:
        self._change(self.annotation.ranked(self._ids[side], place))

    def _last_reply(self) -> int | None:
        trajectory = self.stage.side.trajectory
        steps = list(enumerate(trajectory.steps if trajectory else ()))
        written = (n for n, s in steps if s.role == "assistant" and s.plain_text is not None)
        return max(written, default=None)

    def _ask_correction(self) -> None:
        side = self.stage.side
        step = self._last_reply()
        assert step is not None and side.trajectory is not None
        original = side.trajectory.steps[step].plain_text or ""
        side_id = side.id
        earlier = self.annotation.correction(side_id, step)
        dialog = CorrectionDialog(self, f"Correct {side.letter}", original, earlier)

        def keep() -> None:
            if side_id in self._ids:  # a sync may have changed the item meanwhile
                self._change(self.annotation.corrected(side_id, step, dialog.correction()))

        dialog.accepted.connect(keep)
        dialog.open()

    def _change(self, annotation: Annotation, done: str = "") -> None:
        self.annotation = annotation
        self.status_message.emit(done)
        self._show(is_new_item=False)

    def _show(self, *, is_new_item: bool) -> None:
        annotation = self.annotation
        settings = self.settings
        if self._rubrics:
            by_preference = settings.grading == "preference"
            self.grid.show_grading(
                Grading(self._rubrics, self._task, self.sides, annotation, by_preference)
            )
        if self._has_form:
            self.form.show_form(settings, annotation)
        self._show_missing()
        given = answer_of(annotation.verdict, self._ids) if annotation.verdict else None
        answers = self._offered
        for name, button in self.buttons.items():
            button.setVisible(name in answers)
            button.words.setText(answers.get(name, ""))
            button.setChecked(name == given)
        if not self._is_editable:
            settings = settings.model_copy(update={"regions": False})
        self.region_tools.show_annotation(annotation, settings, is_new_item=is_new_item)
        self._show_places()
        self.changed.emit()

    def _show_places(self) -> None:
        if not self.sides:
            return
        is_ranking = self._mode == "ranking"
        places = [self.annotation.ranks.get(side) if is_ranking else None for side in self._ids]
        placing = self.stage.placing if is_ranking and self._is_editable else None
        self.stage.remark(
            [
                " · ".join(filter(None, [place, self._said_of(side)]))
                for side, place in zip(self._ids, place_words(places, placing), strict=True)
            ]
        )
        self.board.setVisible(is_ranking)
        ranks = {side: place for side, place in enumerate(places) if place}
        self.board.show_ranks(len(places), ranks, self.stage.placing)

    def _said_of(self, side: str) -> str:
        """What the Label page shows by the controls at the head of a side."""
        words = {"edit": "Corrected", "reviewed": "No unmarked faults"}
        kinds = {j.kind for j in self.annotation.details if getattr(j, "on", None) == side}
        return " · ".join(text for kind, text in words.items() if kind in kinds)
