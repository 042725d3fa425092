"""The search field and the filters."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QWidget

from prefdesk.store.queries.browse import JUDGEMENT_FILTERS, TASK_FILTERS, Filters
from prefdesk_app.widgets.basics import column, fill, restyle, row
from prefdesk_app.widgets.fields import ComboBox, line_field

_STATES = {"": "Labelled or not", "unlabelled": "Unlabelled", "withdrawn": "Withdrawn"}
_TYPING_PAUSE_MS = 60


class FilterBar(QWidget):
    """A search field above a combo box for each filter."""

    changed = Signal()

    def __init__(self, across: int = 8) -> None:
        super().__init__()
        self.query = line_field(
            "Search", hint='Search prompts, replies, notes and tags. "Quote" a phrase'
        )
        self.query.setClearButtonEnabled(True)
        names = (*JUDGEMENT_FILTERS, *TASK_FILTERS, "batch")
        self.choices = {name: ComboBox(name.capitalize(), {"": f"Any {name}"}) for name in names}
        self.choices["state"] = ComboBox("State", _STATES)
        pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        pause.timeout.connect(self.changed)
        self.query.textChanged.connect(lambda: pause.start())
        for choice in self.choices.values():
            choice.activated.connect(self.changed)
        boxes = list(self.choices.values())
        lines = (row(*boxes[n : n + across], gap=8) for n in range(0, len(boxes), across))
        fill(self, column(self.query, *lines, gap=8))
        self.choices["batch"].hide()  # until the project has one

    def filters(self) -> Filters:
        values: dict[str, Any] = {}
        for name, choice in self.choices.items():
            values[name] = choice.value if choice.isEnabled() else ""
            restyle(choice, "narrows", bool(values[name]))
        return Filters(self.query.text(), **values)

    def show_filters(self, filters: Filters) -> None:
        self.query.setText(filters.query)
        for name, choice in self.choices.items():
            if value := getattr(filters, name):
                self.set_choices({} if name == "state" else {name: [value]})
                choice.choose(value)

    def set_choices(self, choices: Mapping[str, Sequence[str]]) -> None:
        for name, values in choices.items():
            choice = self.choices[name]
            # The chosen value stays, even if its last row went: an empty table says more.
            options = {value: value for value in (*values, choice.value) if value}
            choice.set_options({"": f"Any {name}"} | options)
            if name == "batch":
                choice.show()

    def keep_to_search(self) -> None:
        for choice in self.choices.values():
            choice.hide()

    def suit(self, noun: str) -> None:
        for name, choice in self.choices.items():
            choice.setEnabled(noun == "task" or (noun == "judgement" and name != "state"))
