"""Inputs for forms, each with a name for screen readers."""

from collections.abc import Mapping

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QStyle,
    QStyleOptionComboBox,
    QWidget,
)

from prefdesk.domain.content import printable
from prefdesk_app.widgets.basics import Label, LayoutItem, column, fill, restyle


def line_field(name: str, text: str = "", hint: str = "") -> QLineEdit:
    field = QLineEdit(printable(text))
    field.setAccessibleName(name)
    field.setPlaceholderText(hint)
    return field


class TextField(QPlainTextEdit):
    """A text input of several lines, which knows whether it was edited."""

    def __init__(self, name: str, lines: int | None = None, hint: str = "") -> None:
        super().__init__()
        self._shown = ""
        restyle(self, "look", "field")
        self.setAccessibleName(name)
        self.setPlaceholderText(hint)
        self.setTabChangesFocus(True)
        self.setAcceptDrops(False)
        if lines:
            self.setFixedHeight(self.fontMetrics().lineSpacing() * lines + 24)

    @property
    def is_edited(self) -> bool:
        """Whether it differs from what `show_text` last put in it."""
        return self.typed() != self._shown

    def typed(self) -> str:
        """`toPlainText` would turn a no-break space into a plain one."""
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def show_text(self, text: str) -> None:
        """Sends no signal: only typing does."""
        if text != self.typed():
            self.blockSignals(True)
            self.setPlainText(printable(text))
            self.blockSignals(False)
        self._shown = self.typed()


class NoteField(TextField):
    """A text field for a page whose keys answer the item.

    Only Esc leaves it, so that no word is taken for answers.
    """

    left = Signal()

    def __init__(self, name: str, lines: int, hint: str) -> None:
        super().__init__(name, lines, hint)
        self.setTabChangesFocus(False)

    def show_text(self, text: str) -> None:
        """Typing goes on at its end."""
        is_new = text != self.typed()
        super().show_text(text)
        if is_new:
            self.moveCursor(QTextCursor.MoveOperation.End)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        else:
            super().keyPressEvent(event)


class ComboBox(QComboBox):
    """A combo box of values, each shown in words. `activated` is for the user's choice alone."""

    def __init__(self, name: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._values: list[str] = []
        self.set_options(options or {})

    @property
    def value(self) -> str:
        return self._values[self.currentIndex()] if self._values else ""

    def setAccessibleName(self, name: str) -> None:
        """Also as its description, since on Linux Qt gives the value in place of the name."""
        super().setAccessibleName(name)
        self.setAccessibleDescription(name)

    def set_options(self, options: Mapping[str, str]) -> None:
        chosen = self.value
        self._values = list(options)
        self.clear()
        self.addItems([printable(words) for words in options.values()])
        self.choose(chosen)
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 30, 420))

    def choose(self, value: str) -> None:
        self.setCurrentIndex(self._values.index(value) if value in self._values else 0)

    def initStyleOption(self, option: QStyleOptionComboBox) -> None:
        """Text that is too long ends in an ellipsis, where Qt would cut through a letter."""
        super().initStyleOption(option)
        room = self.style().subControlRect(
            QStyle.ComplexControl.CC_ComboBox, option, QStyle.SubControl.SC_ComboBoxEditField, self
        )
        option.currentText = self.fontMetrics().elidedText(
            self.currentText(), Qt.TextElideMode.ElideRight, room.width()
        )

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a form must not change what is in it


def titled(title: str, *items: LayoutItem) -> QWidget:
    layout: QBoxLayout = column(Label(title, "heading"), *items, gap=4)
    return fill(QWidget(), layout)
