"""Which column holds what, and what the votes mean."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from prefdesk.formats.mapping.column_map import FIELDS, ColumnMap
from prefdesk.formats.mapping.columns import CONSTANT
from prefdesk_app.widgets.basics import Label, Line, button, column, fill, restyle, row
from prefdesk_app.widgets.fields import Choice

_MEANINGS = {
    "": "Choose…",
    "a_much": "A much better",
    "a": "A better",
    "tie": "Tie",
    "b": "B better",
    "b_much": "B much better",
    "both_bad": "Both bad",
    "c": "Third reply best",
    "d": "Fourth reply best",
    "good": "Good",
    "bad": "Bad",
    "skip": "Skipped",
    "none": "No judgement",
}
_FIXED = {
    "split": {"auto": "Divide it anew", "train": "Train", "audit": "Audit", "test": "Test"},
    "origin": {"person": "People", "model": "A model", "script": "A script"},
    "medium": {"text": "Text", "image": "Images", "video": "Clips", "episode": "Episodes"},
}


class _Row(QWidget):
    def __init__(self, field: str, name: str, columns: Sequence[str], form: "MappingForm") -> None:
        super().__init__()
        self.field, self.column = Choice("Field", FIELDS), Choice("Column")
        self._columns = columns
        self.field.choose(field)
        self.offer(columns, name)
        self.remove = button("×", partial(form.remove, self), "link")
        self.remove.setAccessibleName("Remove this field")
        self.field.activated.connect(lambda: self.offer(self._columns, self.column.value))
        for choice in (self.field, self.column):
            choice.activated.connect(form.changed)
        line = row(self.field, self.column, self.remove, gap=6)
        line.setStretch(0, 2)
        line.setStretch(1, 3)
        fill(self, line)

    def offer(self, columns: Sequence[str], name: str) -> None:
        self._columns = columns
        fixed = {CONSTANT + word: words for word, words in _FIXED.get(self.field.value, {}).items()}
        self.column.offer({"": "Choose…"} | fixed | {each: each for each in columns})
        if name and name not in (*fixed, *columns):
            self.column.offer({"": "Choose…"} | {each: each for each in (name, *columns)})
        self.column.choose(name)


class MappingForm(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[_Row] = []
        self.meanings: dict[str, Choice] = {}
        self._columns: Sequence[str] = ()
        self._told: dict[str, str] = {}  # by the user. The rest follow the columns
        self._rows, self._grid = column(gap=6), QGridLayout()
        self._grid.setSpacing(6)
        self._grid.setContentsMargins(0, 0, 24, 0)
        self.add = button("Add a field", self._add_next, "link")
        self._votes = fill(QWidget(), column(Label("What the values mean", "heading"), gap=6))
        self._votes.layout().addLayout(self._grid)  # type: ignore[union-attr]
        self._votes.hide()
        columns = column(Label("Columns", "heading"), self._rows, row(self.add, None), gap=6)
        fill(self, column(columns, self._votes, gap=14))

    def mapping(self) -> ColumnMap:
        columns: dict[str, list[str]] = {}
        for each in (each for each in self.rows if each.column.value):
            columns.setdefault(each.field.value, []).append(each.column.value)
        return ColumnMap.of(columns, self._told)

    def show_mapping(self, mapping: ColumnMap, columns: Sequence[str]) -> None:
        for each in list(self.rows):
            self._drop(each)
        self._columns, self._told = columns, dict(mapping.values)
        for field in FIELDS:
            for name in mapping.columns.get(field, ()):
                self._add(field, name)

    def offer(self, columns: Sequence[str]) -> None:
        if columns != self._columns:
            self._columns = columns
            for each in self.rows:
                each.offer(columns, each.column.value)

    def show_values(self, values: Mapping[str, str]) -> None:
        if list(values) != list(self.meanings):
            while item := self._grid.takeAt(0):
                if widget := item.widget():
                    widget.hide()
                    widget.deleteLater()
            self.meanings = {word: Choice(f"Meaning of {word}", _MEANINGS) for word in values}
            for place, (word, choice) in enumerate(self.meanings.items()):
                self._grid.addWidget(Line(word), place, 0)
                self._grid.addWidget(choice, place, 1)
                choice.activated.connect(partial(self._tell, word))
            self._grid.setColumnStretch(0, 2)
            self._grid.setColumnStretch(1, 3)
        for word, choice in self.meanings.items():
            choice.choose(values[word])
            restyle(choice, "narrows", not values[word])
        self._votes.setVisible(bool(values))

    def ask_origin(self) -> None:
        """An open row, so that it is seen in time: only a second import could say it later."""
        if all(each.field.value != "origin" for each in self.rows):
            self._add("origin", "")

    def first_open(self) -> QWidget | None:
        return next((choice for choice in self.meanings.values() if not choice.value), None)

    def remove(self, removed: _Row) -> None:
        self.add.setFocus()
        self._drop(removed)
        self.changed.emit()

    def _tell(self, word: str, _: int = 0) -> None:
        self._told.pop(word, None)
        if meaning := self.meanings[word].value:
            self._told[word] = meaning
        self.changed.emit()

    def _add_next(self) -> None:
        taken = {each.field.value for each in self.rows}
        likely: Sequence[str] = ("prompt", "a", "b", "choice", "by", "origin")
        if taken & {"chosen", "reply", "steps"}:
            likely = ("prompt", "by", "origin")
        self._add(next((f for f in likely if f not in taken), "model"), "").field.setFocus()

    def _add(self, field: str, name: str) -> _Row:
        self.rows.append(added := _Row(field, name, self._columns, self))
        self._rows.addWidget(added)
        # A new widget would otherwise come last for the Tab key, after the dialog's buttons.
        before = self.add.previousInFocusChain() or self
        for widget in (added.field, added.column, added.remove):
            QWidget.setTabOrder(before, widget)
            before = widget
        return added

    def _drop(self, dropped: _Row) -> None:
        self.rows.remove(dropped)
        dropped.hide()
        dropped.deleteLater()
