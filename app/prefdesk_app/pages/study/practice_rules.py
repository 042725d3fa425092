"""The form for a practice round's rules."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.study.teaching import PracticeRules
from prefdesk_app.widgets.basics import Label, button, column, fill, row
from prefdesk_app.widgets.fields import ComboBox

_MODES = {
    "closed": "Closed: annotators do not see it",
    "optional": "Optional: offered before labelling",
    "required": "Required: no work without a pass",
}
# Each rule's title, its usual values, and their words. The command can set any other value.
_NUMBERS: dict[str, tuple[str, tuple[int, ...], Callable[[int], str]]] = {
    "pass_mark": ("Pass mark", (50, 60, 70, 75, 80, 85, 90, 100), lambda n: f"{n}%"),
    "round_size": ("Items in a round", (0, 3, 5, 10, 15, 20, 30), lambda n: str(n or "All")),
    "tries": ("Tries", (0, 1, 2, 3, 5), lambda n: str(n or "No limit")),
}


class PracticeRulesForm(QWidget):
    """Nothing is stored until Save, so that passing over a value opens no round."""

    saved = Signal(object)  # the rules that differ

    def __init__(self) -> None:
        super().__init__()
        self._stored: Json = {}
        self.fields = {"mode": ComboBox("Who practises", _MODES)}
        self.fields |= {key: ComboBox(title) for key, (title, _, _) in _NUMBERS.items()}
        self.save = button("Save", lambda: self.saved.emit(self._changes()), "primary")
        numbers = (
            column(Label(title, "hint"), self.fields[key], gap=2)
            for key, (title, _, _) in _NUMBERS.items()
        )
        mode = self.fields["mode"]
        fill(self, column(mode, row(*numbers, column(None, self.save), gap=8), gap=8))
        for field in self.fields.values():
            field.currentIndexChanged.connect(self._update_save)

    def show_rules(self, rules: PracticeRules) -> None:
        """What was chosen and is not saved yet stays."""
        chosen = self._changes()
        self._stored = {}
        values = rules.dump() | chosen
        for key, (_, usual, words) in _NUMBERS.items():
            numbers = sorted({*usual, values[key], getattr(rules, key)})
            if [words(n) for n in numbers] != _options(self.fields[key]):
                self.fields[key].set_options({str(n): words(n) for n in numbers})
        for key, field in self.fields.items():
            field.choose(str(values[key]))
        self._stored = rules.dump()
        self._update_save()

    def _changes(self) -> Json:
        chosen = {key: self.fields[key].value for key in self._stored}
        return {
            key: int(value) if key in _NUMBERS else value
            for key, value in chosen.items()
            if value != str(self._stored[key])
        }

    def _update_save(self) -> None:
        self.save.setEnabled(bool(self._changes()))


def _options(field: ComboBox) -> list[str]:
    return [field.itemText(place) for place in range(field.count())]
