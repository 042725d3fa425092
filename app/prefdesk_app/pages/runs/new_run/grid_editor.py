"""The part of the New run form that makes it a sweep: keys to vary, each with its values."""

from collections.abc import Collection, Mapping

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk_app.widgets.basics import Label, button, column, fill, restyle, row
from prefdesk_app.widgets.fields import ComboBox, line_field

_HINT = "A run is made for each combination. Put a list in [brackets], and a text in quotes."


class GridRow(QWidget):
    """One key of the grid, with its values and what is wrong with them."""

    edited = Signal()
    removed = Signal()

    def __init__(self, keys: Mapping[str, str], key: str) -> None:
        super().__init__()
        self.key = ComboBox("Setting to vary", keys)
        self.key.setFixedWidth(260)
        self.key.setMaxVisibleItems(16)
        self.key.choose(key)
        self.key.activated.connect(self.edited)
        self.values = line_field("Its values", hint="Values, with commas between them")
        self.values.textEdited.connect(self.edited)
        self.remove = button("Remove", self.removed.emit, "link")
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()
        line = row(self.key, self.values, self.remove, gap=8, grow=self.values)
        fill(self, column(line, self.problem, gap=2))


class GridEditor(QWidget):
    """Any number of `GridRow`s. With none, the form starts one run."""

    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[GridRow] = []
        self._keys: Mapping[str, str] = {}
        self._unavailable: Collection[str] = ()
        self._rows = column(gap=6)
        self.add = button("+ Vary a setting", self._add_row, "link")
        self.add.setToolTip("Makes this a sweep, with a run for each value")
        self.message = Label(look="hint", wrap=True)
        self._heading = Label("Sweep over", "heading")
        fill(
            self,
            column(
                self._heading, self._rows, row(self.add, self.message, grow=self.message), gap=4
            ),
        )

    def typed(self) -> list[tuple[str, str]]:
        return [(each.key.value, each.values.text()) for each in self.rows]

    def tab_stops(self) -> list[QWidget]:
        stops = (stop for each in self.rows for stop in (each.key, each.values, each.remove))
        return [*stops, self.add]

    def set_keys(self, titles: Mapping[str, str]) -> None:
        """Those of another recipe. A row stays if that has its key too."""
        ordered = sorted(titles, key=lambda key: titles[key].casefold())
        self._keys = {key: _key_words(key, titles[key]) for key in ordered}
        for each in list(self.rows):
            if each.key.value in titles:
                each.key.set_options(self._keys)
            else:
                self._drop(each)

    def show_check(self, problems: Mapping[str, str], unavailable: Collection[str]) -> None:
        """A new row starts with none of the `unavailable` keys."""
        self._unavailable = unavailable
        for each in self.rows:
            why = problems.get(each.key.value, "") if each.values.text().strip() else ""
            each.problem.setText(why[:1].upper() + why[1:])
            each.problem.setVisible(bool(why))
            restyle(each.values, "wrong", bool(why))
        self._heading.setVisible(bool(self.rows))
        why = problems.get("grid", "")
        self.message.setText(f"The grid {why}." if why else _HINT if self.rows else "")
        restyle(self.message, "look", "error" if why else "hint")

    def _add_row(self) -> None:
        used = {*self._unavailable, *(each.key.value for each in self.rows)}
        offered = (key for key in ("seed", "learning_rate", *self._keys) if key in self._keys)
        added = GridRow(self._keys, next((key for key in offered if key not in used), ""))
        added.edited.connect(self.edited)
        added.removed.connect(lambda: self._remove(added))
        self.rows.append(added)
        self._rows.addWidget(added)
        added.show()
        added.values.setFocus()
        self.edited.emit()

    def _remove(self, removed: GridRow) -> None:
        self.add.setFocus()
        self._drop(removed)
        self.edited.emit()

    def _drop(self, dropped: GridRow) -> None:
        self.rows.remove(dropped)
        dropped.hide()
        dropped.deleteLater()


def _key_words(key: str, title: str) -> str:
    """With the key, by which the table of results names it, unless the title is the same."""
    return title if title.casefold() == key.replace("_", " ") else f"{title} ({key})"
