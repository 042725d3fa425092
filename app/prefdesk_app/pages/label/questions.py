"""The form's extra questions, in the side panel."""

import textwrap
from collections.abc import Collection, Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QAbstractButton, QCheckBox, QRadioButton, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.labeling.annotation import Annotation
from prefdesk_app.widgets.basics import Label, column, fill, restyle
from prefdesk_app.widgets.fields import TextField

_LINE = 26  # characters of a choice on one line, since a check box does not wrap
_KEYS = "Digits choose. Esc finishes."


class QuestionField(QWidget):
    """One question: its text, above a button for each choice or a field to write in."""

    chosen = Signal(object)  # all the choices that are now made
    typed = Signal(str)

    def __init__(self, question: ExtraQuestion) -> None:
        super().__init__()
        self.question = question
        name = f"{question.text} (required)" if question.required else question.text
        self.title = Label(name, "heading", wrap=True)
        self.setAccessibleName(name)
        self.options: list[QAbstractButton] = []
        self.text = TextField(name, 2) if question.kind == "text" else None
        if text := self.text:
            text.textChanged.connect(lambda: self.typed.emit(text.typed()))
        for index, choice in enumerate(question.choices):
            option = QRadioButton() if question.kind == "choice" else QCheckBox()
            words = "\n".join(textwrap.wrap(printable(choice), _LINE)).replace("&", "&&")
            option.setText(f"{index + 1}  {words}" if index < 9 else words)
            option.setAccessibleName(choice)
            option.setAccessibleDescription(name)
            option.setAutoExclusive(False)  # so that a second click takes the choice back
            option.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            option.setProperty("look", "choice")
            option.clicked.connect(partial(self._choose, index))
            self.options.append(option)
        fill(self, column(self.title, *self.inputs, gap=2))

    @property
    def inputs(self) -> Sequence[QWidget]:
        return [self.text] if self.text else self.options

    def show_response(self, response: str | tuple[str, ...]) -> None:
        if self.text and isinstance(response, str):
            is_being_typed = self.text.hasFocus() and not self.text.typed().strip()
            if response != self.text.typed() and (response or not is_being_typed):
                self.text.show_text(response)
                self.text.moveCursor(QTextCursor.MoveOperation.End)
        for option, choice in zip(self.options, self.question.choices, strict=True):
            option.setChecked(choice in response)

    def _choose(self, index: int, *_: object) -> None:
        is_one = self.question.kind == "choice"
        pairs = enumerate(zip(self.options, self.question.choices, strict=True))
        made = (c for n, (option, c) in pairs if option.isChecked() and (n == index or not is_one))
        self.chosen.emit(tuple(made))


class QuestionList(QWidget):
    """Every extra question. While it has the focus, only Esc gives the keys back to the page."""

    chosen = Signal(object, object)  # a question, and its choices
    typed = Signal(object, str)
    left = Signal()
    cursor_moved = Signal(object)  # the widget that should be in sight

    def __init__(self) -> None:
        super().__init__()
        self.questions: Sequence[ExtraQuestion] = ()
        self.fields: list[QuestionField] = []
        self._annotation = Annotation()
        self._help = Label(_KEYS, "help", wrap=True)
        self._help.hide()
        self._column = column(self._help, gap=10)
        fill(self, self._column)

    @property
    def focused(self) -> QuestionField | None:
        return next((f for f in self.fields if any(w.hasFocus() for w in f.inputs)), None)

    @property
    def first_open(self) -> QWidget:
        """The input of the first question without a response, or else of the first."""
        blank = (f for f in self.fields if not self._annotation.response_to(f.question))
        return next(blank, self.fields[0]).inputs[0]

    def show_questions(self, questions: Sequence[ExtraQuestion], annotation: Annotation) -> None:
        if questions != self.questions:
            self._build(questions)
        self._annotation = annotation
        for field in self.fields:
            field.show_response(annotation.response_to(field.question))
        self.setVisible(bool(questions))

    def point_at(self, ids: Collection[object]) -> None:
        for field in self.fields:
            restyle(field.title, "missing", field.question.id in ids)

    def event(self, event: QEvent) -> bool:
        # Here a digit is a choice, and must never answer the item.
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            event.setAccepted(not event.modifiers() & Qt.KeyboardModifier.ControlModifier)
            return event.isAccepted()
        return super().event(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self._help.setVisible(self.focused is not None)
            if event.type() == QEvent.Type.FocusIn:
                self.cursor_moved.emit(watched)
        return False

    def focusNextPrevChild(self, forward: bool) -> bool:
        inputs = [each for field in self.fields for each in field.inputs]
        at = next((n for n, each in enumerate(inputs) if each.hasFocus()), None)
        if at is None:
            return super().focusNextPrevChild(forward)
        inputs[(at + (1 if forward else -1)) % len(inputs)].setFocus(Qt.FocusReason.TabFocusReason)
        return True

    def keyPressEvent(self, event: QKeyEvent) -> None:
        field = self.focused
        number = event.key() - Qt.Key.Key_1
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        elif field and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._go_past(field)
        elif field and 0 <= number < min(len(field.options), 9) and not event.isAutoRepeat():
            option = field.options[number]
            option.setFocus()
            if field.question.kind == "choices" or not option.isChecked():
                option.click()
            if field.question.kind == "choice":
                self._go_past(field)

    def _go_past(self, field: QuestionField) -> None:
        for following in self.fields[self.fields.index(field) + 1 :][:1]:
            following.inputs[0].setFocus(Qt.FocusReason.TabFocusReason)

    def _build(self, questions: Sequence[ExtraQuestion]) -> None:
        for field in self.fields:
            field.hide()
            field.deleteLater()
        self.questions = questions
        self.fields = [QuestionField(question) for question in questions]
        for index, field in enumerate(self.fields):
            field.chosen.connect(partial(self.chosen.emit, field.question))
            field.typed.connect(partial(self.typed.emit, field.question))
            for each in field.inputs:
                each.installEventFilter(self)
            self._column.insertWidget(index, field)
