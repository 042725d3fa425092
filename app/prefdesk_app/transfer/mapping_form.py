"""Which column holds what, and what the votes mean."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.formats.read.mapping.column_map import FIELDS, REPLIES, SEVERAL, ColumnMap
from prefdesk.formats.read.mapping.columns import CONSTANT
from prefdesk_app.transfer.advice import MEANINGS, VALUES
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, restyle, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, line_field

_OPPOSITES = {"a": "b", "b": "a", "a_much": "b_much", "b_much": "a_much"}
_OPPOSITE_FIELDS = {"chosen": "rejected", "rejected": "chosen", "score": "rank", "rank": "score"}
_AS_READ = "As recognised"
_LONGEST_NAME = 26
_REMOVE_WIDTH = 26
_TYPED = "\0typed"  # the option that asks for one value for every row
_MAY_BE_TYPED = ("prompt", "system", "source", "group", "model", "by")
_FIXED = {
    "split": {"auto": "Divide it anew", "train": "Train", "audit": "Audit", "test": "Test"},
    "origin": {"person": "People", "model": "A model", "script": "A script"},
    "medium": {"text": "Text"} | {key: kind.title for key, kind in MEDIA_KINDS.items()},
}


def _short_names(columns: Sequence[str]) -> dict[str, str]:
    """Long nested names differ at their ends, which a narrow box would cut off."""
    ends = {name: "…" + ".".join(name.split(".")[-2:]) for name in columns if name.count(".") > 1}
    uses = Counter(ends.values())
    short = {n: end for n, end in ends.items() if len(n) > _LONGEST_NAME and uses[end] == 1}
    return {name: short.get(name, name) for name in columns}


class _MappingRow(QWidget):
    def __init__(self, field: str, name: str, columns: Sequence[str], form: "MappingForm") -> None:
        super().__init__()
        self.field = ComboBox("Field", FIELDS)
        self.column = ComboBox("Column")
        self._columns = columns
        self._form = form
        self._name = name
        self.field.choose(field)
        self.set_columns(columns, name)
        self.remove = button("×", partial(form.remove, self), "link")
        self.remove.setFixedWidth(_REMOVE_WIDTH)
        self.remove.setAccessibleName("Remove this field")
        self.field.activated.connect(self._take_field)
        self.column.activated.connect(self._take_column)
        line = row(self.field, self.column, self.remove, gap=6)
        line.setStretch(0, 2)
        line.setStretch(1, 3)
        fill(self, line)

    def set_columns(self, columns: Sequence[str], name: str) -> None:
        fixed = {CONSTANT + word: words for word, words in _FIXED.get(self.field.value, {}).items()}
        if name not in columns and CONSTANT + name in fixed:
            name = CONSTANT + name
        self._columns = columns
        self._name = name
        options = {"": "Choose…"} | fixed
        if name not in options and name not in columns:
            is_fixed = name.startswith(CONSTANT)
            options[name] = (
                f"Always “{name.removeprefix(CONSTANT)}”"
                if is_fixed
                else _short_names([name])[name]
            )
        options |= _short_names(columns)
        if self.field.value in _MAY_BE_TYPED:
            options[_TYPED] = "One value for every row…"
        self.column.set_options(options)
        self.column.choose(name)
        restyle(self.column, "narrows", not name)

    def _take_field(self) -> None:
        """A fixed value belongs to the field that it was given for."""
        self.set_columns(self._columns, "" if self._name.startswith(CONSTANT) else self._name)
        self._form.changed.emit()

    def _take_column(self) -> None:
        if self.column.value != _TYPED:
            self._use(self.column.value)
            return
        self.column.choose(self._name)
        title = FIELDS[self.field.value]
        dialog = Dialog(self.window(), f"{title} of every row")
        value = line_field(title)
        dialog.setMinimumWidth(420)
        dialog.lay_out(value, verb="Use it")
        dialog.confirm.setEnabled(False)
        value.textChanged.connect(lambda text: dialog.confirm.setEnabled(bool(text.strip())))
        dialog.accepted.connect(lambda: self._use(CONSTANT + value.text().strip()))
        dialog.open()

    def _use(self, name: str) -> None:
        self.set_columns(self._columns, name)
        self._form.changed.emit()


class MappingForm(QWidget):
    """Edits a `ColumnMap`: a row for each field's column, and each vote value's meaning."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[_MappingRow] = []
        self.meanings: dict[str, ComboBox] = {}
        self._columns: Sequence[str] = ()
        self._user_meanings: dict[str, str] = {}  # by the user. The rest follow the columns
        self._rows = column(gap=6)
        self._grid = QGridLayout()
        self._grid.setSpacing(6)
        self._grid.setContentsMargins(0, 0, _REMOVE_WIDTH + 6, 0)
        self.add = button("Add a field", self._add_next, "link")
        self.swap = button("Swap the sides", lambda: None, "link")
        self.swap.setToolTip("Gives each win to the other reply")
        self.swap.hide()
        self._votes = fill(QWidget(), column(Label(VALUES, "heading"), gap=6))
        self._votes.layout().addLayout(self._grid)  # type: ignore[union-attr]
        self._votes.hide()
        links = row(self.add, None, self.swap)
        links.setContentsMargins(0, 0, _REMOVE_WIDTH + 6, 0)
        columns = column(Label("Columns", "heading"), self._rows, links, gap=6)
        fill(self, column(columns, self._votes, gap=14))

    @property
    def has_replies(self) -> bool:
        return any(each.field.value in REPLIES for each in self.rows)

    def mapping(self) -> ColumnMap:
        columns: dict[str, list[str]] = {}
        for each in (each for each in self.rows if each.column.value):
            columns.setdefault(each.field.value, []).append(each.column.value)
        # An import warns of typed values that its file lacks, and the user saw only those listed.
        typed = frozenset(self._user_meanings.keys() & self.meanings.keys())
        return replace(ColumnMap.of(columns, self._user_meanings), typed=typed)

    def show_mapping(self, mapping: ColumnMap, columns: Sequence[str]) -> None:
        for each in list(self.rows):
            self._drop(each)
        self._columns = columns
        self._user_meanings = dict(mapping.values)
        for field in FIELDS:
            for name in mapping.columns.get(field, ()):
                self._add(field, name)

    def set_columns(self, columns: Sequence[str]) -> None:
        if columns != self._columns:
            self._columns = columns
            for each in self.rows:
                each.set_columns(columns, each.column.value)

    def show_values(self, values: Mapping[str, str | None]) -> None:
        """Each with its meaning: empty if that is open, and None if the layout knows it."""
        if list(values) != list(self.meanings):
            while item := self._grid.takeAt(0):
                if widget := item.widget():
                    widget.hide()
                    widget.deleteLater()
            self.meanings = {word: ComboBox(f"Meaning of {word}", MEANINGS) for word in values}
            before: QWidget = self.swap
            for index, (word, choice) in enumerate(self.meanings.items()):
                self._grid.addWidget(ElidedLabel(word), index, 0)
                self._grid.addWidget(choice, index, 1)
                choice.activated.connect(partial(self._take_meaning, word))
                QWidget.setTabOrder(before, choice)
                before = choice
            self._grid.setColumnStretch(0, 2)
            self._grid.setColumnStretch(1, 3)
        for word, choice in self.meanings.items():
            choice.setItemText(0, _AS_READ if values[word] is None else MEANINGS[""])
            choice.choose(values[word] or "")
            restyle(choice, "narrows", values[word] == "")
        self._votes.setVisible(bool(values))

    def open_fields(self, fields: Sequence[str]) -> None:
        """Adds a row without a column for each that has no row."""
        for field in fields:
            if all(each.field.value != field for each in self.rows):
                self._add(field, "")

    def assign(self, assignments: Sequence[tuple[str, str]]) -> None:
        """Moves columns to these fields. A field that takes only one loses the one that it had."""
        single = {field for field, _ in assignments if field not in SEVERAL}
        taken = {name for _, name in assignments}
        for each in list(self.rows):
            if each.field.value in single or each.column.value in taken:
                self._drop(each)
        for field, name in assignments:
            self._add(field, name)
        self.changed.emit()

    def set_meanings(self, meanings: Mapping[str, str]) -> None:
        self._user_meanings |= meanings
        self.changed.emit()

    def swap_sides(self) -> bool:
        """Gives each win to the other reply. False, with no change, if the form cannot say that."""
        flipped = [each for each in self.rows if each.field.value in _OPPOSITE_FIELDS]
        sided = {word: c.value for word, c in self.meanings.items() if c.value in _OPPOSITES}
        has_votes = any(each.field.value == "choice" for each in self.rows)
        has_pairs = any(each.field.value == "a" for each in self.rows)
        if (has_votes and not (sided and has_pairs)) or not (flipped or sided):
            return False
        for each in flipped:
            each.field.choose(_OPPOSITE_FIELDS[each.field.value])
        for word, meaning in sided.items():
            self._user_meanings[word] = _OPPOSITES[meaning]
            self.meanings[word].choose(_OPPOSITES[meaning])
        self.changed.emit()
        return True

    def first_open(self, *, with_columns: bool) -> QWidget | None:
        """The first choice that waits for an answer. An origin may be left open."""
        columns = [each.column for each in self.rows if each.field.value != "origin"]
        choices = [*(columns if with_columns else ()), *self.meanings.values()]
        return next((choice for choice in choices if choice.property("narrows")), None)

    def remove(self, removed: _MappingRow) -> None:
        self.add.setFocus()
        self._drop(removed)
        self.changed.emit()

    def _take_meaning(self, word: str, _: int = 0) -> None:
        self._user_meanings.pop(word, None)
        if meaning := self.meanings[word].value:
            self._user_meanings[word] = meaning
        self.changed.emit()

    def _add_next(self) -> None:
        taken = {each.field.value for each in self.rows}
        likely: Sequence[str] = ("prompt", "a", "b", "choice", "by", "origin")
        if taken & {"chosen", "reply", "steps"}:
            likely = ("prompt", "by", "origin")
        self._add(next((f for f in likely if f not in taken), "model"), "").field.setFocus()

    def _add(self, field: str, name: str) -> _MappingRow:
        added = _MappingRow(field, name, self._columns, self)
        self.rows.append(added)
        self._rows.addWidget(added)
        # A new widget would otherwise come last for the Tab key, after the dialog's buttons.
        before = self.add.previousInFocusChain() or self
        for widget in (added.field, added.column, added.remove):
            QWidget.setTabOrder(before, widget)
            before = widget
        return added

    def _drop(self, dropped: _MappingRow) -> None:
        self.rows.remove(dropped)
        dropped.hide()
        dropped.deleteLater()
