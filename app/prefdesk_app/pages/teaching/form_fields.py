"""The form's extra questions and its required note, beside a practice item."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.form.requirements import Missing
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.label.questions import QuestionList
from prefdesk_app.widgets.basics import card, column, fill, restyle, row, scrolling
from prefdesk_app.widgets.fields import NoteField
from prefdesk_app.widgets.shortcuts import ShortcutButton


class PracticeFormFields(QWidget):
    """The Label page's own question list and note field, with the same keys."""

    left = Signal()

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.questions = QuestionList()
        self.note = NoteField("Note", 3, "Required. Esc finishes.")
        self._to_questions = ShortcutButton(actions["questions"], "Questions", small=True)
        self._to_note = ShortcutButton(actions["note"], "Why?", small=True)
        self._needs_note = False
        area = scrolling(fill(QWidget(), column(self.questions, None)))
        top, why = row(self._to_questions, None), row(self._to_note, None)
        fill(self, column(card(column(top, area, why, self.note, gap=4, grow=area), 12, 8)))
        self.questions.cursor_moved.connect(area.reveal)
        self.questions.left.connect(self.left)
        self.note.left.connect(self.left)

    def show_form(self, settings: ProjectSettings, annotation: Annotation) -> None:
        self._needs_note = "note" in settings.require
        self.questions.show_questions(settings.questions, annotation)
        self._to_questions.setVisible(bool(settings.questions))
        self._to_note.setVisible(self._needs_note)
        self.note.setVisible(self._needs_note)
        self.note.show_text(annotation.note)

    def handlers(self) -> dict[str, Callable[[], object]]:
        found: dict[str, Callable[[], object]] = {}
        if self.questions.fields:
            found["questions"] = lambda: self.questions.first_open.setFocus()
        if self._needs_note:
            found["note"] = self.note.setFocus
        return found

    def point_at(self, missing: Sequence[Missing]) -> None:
        self.questions.point_at([w for m in missing if m.part == "questions" for w in m.where])
        restyle(self.note, "missing", any(each.part == "note" for each in missing))
