"""The guidelines with their worked examples, and what changed in them."""

from functools import cached_property

from PySide6.QtCore import Signal
from PySide6.QtGui import QColor, QFont, QTextBlockFormat, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QFrame, QListWidget, QStackedWidget, QTextEdit, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.steps import steps_of
from prefdesk.domain.study.teaching import TeachingItem
from prefdesk.labeling.annotation import Annotation
from prefdesk.store.store import Store
from prefdesk.study.teaching.changes import changed_passages
from prefdesk.study.teaching.reading import GuidelinesReading
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.teaching.dialog_actions import DialogActions
from prefdesk_app.pages.teaching.explanation import ExplanationCard, markdown_view
from prefdesk_app.pages.teaching.item_view import TeachingItemView
from prefdesk_app.theme import colours
from prefdesk_app.widgets.basics import Label, card, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog

_CHANGES = "What changed"
_TEXT = "Guidelines"
_Part = str | TeachingItem


class GuidelineChanges(QTextEdit):
    """The passages that changed: removed words struck through, and added ones underlined."""

    def __init__(self) -> None:
        super().__init__(readOnly=True)
        self.setAccessibleName(_CHANGES)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setStyleSheet("QTextEdit { background: transparent; font-size: 11pt; }")

    def show_changes(self, before: str, after: str) -> None:
        formats = {name: QTextCharFormat() for name in ("kept", "removed", "added", "heading")}
        formats["removed"].setFontStrikeOut(True)
        formats["removed"].setBackground(QColor(colours().bad_tint))
        formats["added"].setFontUnderline(True)
        formats["added"].setBackground(QColor(colours().good_tint))
        formats["heading"].setFontWeight(QFont.Weight.DemiBold)
        spaced = QTextBlockFormat()
        spaced.setTopMargin(14)
        self.clear()
        cursor = QTextCursor(self.document())
        spoken = []
        for passage in changed_passages(before, after):
            if not cursor.atStart():
                cursor.insertBlock(spaced)
            if passage.heading:
                cursor.insertText(printable(passage.heading) + "\u2028", formats["heading"])
            last = ""
            for change, text in passage.stretches:
                if (last, change) == ("removed", "added"):
                    cursor.insertText(" ", formats["kept"])
                last = change
                cursor.insertText(printable(text).replace("\n", "\u2028"), formats[change])
                spoken += [] if change == "kept" else [f"{change}: {text}"]
        self.setAccessibleDescription(". ".join(spoken))


class GuidelinesView(QWidget):
    """A list of the parts (changes, text, each example), beside the one that is chosen."""

    changed = Signal()

    def __init__(self, store: Store, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._actions = actions
        self._parts: list[_Part] = []
        self._unread: list[_Part] = []
        self.reading = GuidelinesReading("", ())
        self.contents = restyle(QListWidget(), "look", "grouped")
        self.contents.setAccessibleName("Parts of the guidelines")
        self.contents.currentRowChanged.connect(self._show_part)
        self.text = markdown_view(_TEXT)
        self.changes = GuidelineChanges()
        self.explanation = ExplanationCard()
        self._question = Label(look="subtitle", wrap=True)
        key = Label("Removed words are struck through, and added ones are underlined.", "hint")
        self._cards = {_TEXT: card(column(self.text)), _CHANGES: card(column(key, self.changes))}
        self._example_layout = column(self._question, self.explanation, gap=8)
        self._example = fill(QWidget(), self._example_layout)
        self._stack = QStackedWidget()
        for each in (*self._cards.values(), self._example):
            self._stack.addWidget(each)
        self._list = card(column(self.contents), 6, 6)
        self._list.setFixedWidth(170)
        fill(self, row(self._list, self._stack, grow=self._stack))

    @cached_property
    def item(self) -> TeachingItemView:
        view = TeachingItemView(self._store, self._actions)
        view.changed.connect(self.changed)
        self._example_layout.insertWidget(1, view, 1)
        return view

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def show_reading(self, reading: GuidelinesReading) -> None:
        """It begins at the first part that is new to the reader."""
        self.reading = reading
        titles: dict[str, _Part] = {}
        if reading.has_changed_text:
            titles[_CHANGES] = _CHANGES
            self.changes.show_changes(reading.read_text or "", reading.text)
        if reading.text.strip():
            titles[_TEXT] = _TEXT
            self.text.show_steps(steps_of(reading.text, "assistant"))
        new = reading.new_examples
        for number, example in enumerate(reading.examples, 1):
            is_marked = example in new and not reading.is_first
            titles[f"Example {number}" + (" · new" if is_marked else "")] = example
        self._parts = list(titles.values())
        is_new: list[_Part] = [_TEXT if reading.is_first else _CHANGES, *new]
        self._unread = [part for part in self._parts if part in is_new]
        self.contents.clear()
        self.contents.addItems(list(titles))
        self._list.setVisible(len(titles) > 1)
        self.contents.setCurrentRow(self._parts.index(self._unread[0]) if self._unread else 0)

    def show_next_unread(self) -> None:
        self.contents.setCurrentRow(self._parts.index(self._unread[0]))

    def handlers(self) -> Handlers:
        place = self.contents.currentRow()
        found = self.item.handlers() if self._stack.currentWidget() is self._example else {}
        if place > 0:
            found["back"] = lambda: self.contents.setCurrentRow(place - 1)
        if place + 1 < len(self._parts):
            found["forward"] = lambda: self.contents.setCurrentRow(place + 1)
        return found

    def focus_part(self) -> None:
        shown = self._stack.currentWidget()
        if shown is self._example:
            self.item.setFocus()
        else:
            (self.text if shown is self._cards[_TEXT] else self.changes).setFocus()

    def _show_part(self, place: int) -> None:
        if place < 0:
            return
        part = self._parts[place]
        self._unread = [each for each in self._unread if each != part]
        if isinstance(part, str):
            self._stack.setCurrentWidget(self._cards[part])
        else:
            self._stack.setCurrentWidget(self._example)
            answer = Annotation.of(part.judgements)
            self.item.show_item(part.task, part.shown, answer, is_editable=False)
            self._question.setText(self.item.question)
            self.explanation.explain(part, self.item.sides, self.item.settings)
        if not self.contents.hasFocus():
            self.focus_part()
        self.changed.emit()


class WorkedExamplesDialog(Dialog):
    """The guidelines of a project that has worked examples. Left and Right turn between parts."""

    def __init__(self, parent: QWidget, store: Store, reading: GuidelinesReading) -> None:
        super().__init__(parent, _TEXT)
        keys = self._keys = DialogActions(self, lambda: self.view.handlers())
        self.view: GuidelinesView = GuidelinesView(store, keys.actions)
        self.view.changed.connect(keys.update)
        self.lay_out(self.view, verb="Close", cancel="", grow=self.view)
        window = parent.window()
        self.resize(min(1240, window.width() - 40), window.height() - 30)
        self.view.show_reading(reading)
