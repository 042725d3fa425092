"""Beside the sides: the rubrics, the guidelines and the note."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.grading import Grading
from prefdesk.labeling.rubric_changes import lost_grades_warning
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.label.questions import QuestionList
from prefdesk_app.widgets.basics import (
    Label,
    action_button,
    button,
    column,
    fill,
    restyle,
    row,
    scrolling,
)
from prefdesk_app.widgets.fields import NoteField
from prefdesk_app.widgets.grade_grid import GradeGrid
from prefdesk_app.widgets.shortcuts import ShortcutButton


class GradingPanel(QFrame):
    """The side panel, with the grade grid, the extra questions and the note."""

    regraded = Signal()

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.can_grade = False
        self.is_empty = True  # the item has no rubric, no question, no note and no warning
        self.grid = GradeGrid()
        self.note = NoteField("Note", 3, "Optional. Esc finishes.")
        self.questions = QuestionList()
        self._ask = ShortcutButton(actions["questions"], "Questions", small=True)
        self._grade = ShortcutButton(actions["grade"], "Grade", small=True)
        self._guidelines = ShortcutButton(actions["guidelines"], small=True).hide_while_off()
        self.regrade = button("Grade by the newest version", self.regraded.emit, "link")
        self._none = Label("No rubric is in use here.", "hint", wrap=True)
        self.lost = Label(look="warning", wrap=True)
        add = action_button("+ Add a criterion for this task", actions["criterion"], "link")
        write = action_button("Write a rubric for this task", actions["write_rubric"], "link")
        links = row(self.regrade, None), row(add, None), row(write, None)
        asked = row(self._ask, None), self.questions
        self._area = scrolling(
            fill(QWidget(), column(self._none, self.grid, *links, *asked, None, gap=4))
        )
        self.reveal = self._area.reveal
        self.questions.cursor_moved.connect(self.reveal)
        self.grid.cursor_moved.connect(self._area.reveal)
        why = row(ShortcutButton(actions["note"], "Why?", small=True), None)
        top = row(self._grade, self._guidelines, None, gap=4)
        content = column(top, self.lost, self._area, why, self.note, gap=6, grow=self._area)
        fill(restyle(self, "look", "card"), content, 12, 10)

    @property
    def typing_in(self) -> object:
        """What the keys are going to, if that is the note, the grid or a question. Else None."""
        if self.grid.hasFocus():
            return self.grid.questions
        if field := self.questions.focused:
            return field.question
        return "note" if self.note.hasFocus() else None

    def show_item(self, shown: CurrentItem, project_settings: ProjectSettings) -> None:
        by_preference = project_settings.grading == "preference"
        grading = Grading(shown.rubrics, shown.task, shown.sides, shown.annotation, by_preference)
        self.grid.show_grading(grading)
        self.grid.setVisible(bool(shown.rubrics))
        self._none.setVisible(not shown.rubrics and not project_settings.questions)
        self.questions.show_questions(project_settings.questions, shown.annotation)
        self._ask.setVisible(bool(project_settings.questions))
        needs_note = "note" in project_settings.require
        self.note.setPlaceholderText(f"{'Required' if needs_note else 'Optional'}. Esc finishes.")
        self.can_grade = bool(grading.open_cells)
        self._grade.setVisible(self.can_grade)
        self.regrade.setVisible(any(used.latest for used in shown.rubrics))
        self.lost.setText(lost_grades_warning(shown.annotation, shown.rubrics))
        self.lost.setVisible(bool(self.lost.text()))
        self.note.show_text(shown.annotation.note)
        asks = shown.rubrics or project_settings.questions or needs_note
        self.is_empty = not (asks or shown.annotation.note or self.lost.text())
