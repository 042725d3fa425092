"""The line under the sides that says what can be done with the selection, and by which keys."""

from collections.abc import Collection, Sequence

from PySide6.QtWidgets import QWidget

from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.labeling.descriptions import region_words
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.viewers.selecting.boxes import box_words
from prefdesk_app.widgets.accessibility import announce
from prefdesk_app.widgets.basics import ElidedLabel, fill, row
from prefdesk_app.widgets.shortcuts import ShortcutButton

_BUTTONS = {
    "good": "Good",
    "bad": "Bad",
    "link": "Better than…",
    "tag": "Tag and note",
    "move": "Move here",
    "delete": "Delete",
    "widen": "Select",
    "draw_box": "Draw a box",
    "next_step": "Select a step",
    "range_in": "In",
    "range_out": "Out",
    "brush": "Brush",
    "next_frame": "Next screen",
    "screens": "Screenshots",
    "flip": "Flip",
}
_LONGEST_SPOKEN = 600  # characters of a span


class HintLine(QWidget):
    """A hint, and a button with its key for each action that applies."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.hint = ElidedLabel(look="muted")
        self.buttons = {
            n: ShortcutButton(actions[n], text, small=True) for n, text in _BUTTONS.items()
        }
        self._announced = ""
        fill(self, row(self.hint, *self.buttons.values(), gap=6, grow=self.hint))
        for button in self.buttons.values():
            button.hide()
        self.setFixedHeight(self.buttons["good"].sizeHint().height())

    def show_hint(self, hint: str, actions: Collection[str]) -> None:
        self.hint.setText(hint)
        for name, button in self.buttons.items():
            button.setVisible(name in actions)

    def announce_change(self, words: str) -> None:
        """Tells a screen reader what is selected or active, if that is new."""
        if words != self._announced:
            self._announced = words
            announce(self, words)


def spoken_region(region: Region, steps: Sequence[Step]) -> str:
    """More than a chip has room for: a span's whole text, and a box's place."""
    if region.span:
        text = steps[region.step or 0].parts[region.locate(steps)].text[slice(*region.span)]
        return " ".join(text[:_LONGEST_SPOKEN].split()) or "a gap"
    if region.box:
        when = f", at {region_words(Region(time=region.time))}" if region.time else ""
        return box_words(region.box) + when
    return region_words(region)
