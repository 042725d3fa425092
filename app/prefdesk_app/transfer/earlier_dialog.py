"""The question that an import asks about an earlier import of the same file."""

from collections.abc import Callable
from typing import Literal

from PySide6.QtWidgets import QWidget

from prefdesk_app.widgets.basics import Label, button, row
from prefdesk_app.widgets.dialogs import Dialog

EarlierAnswer = Literal["replace", "keep"]
_WAYS = (
    "Replacing withdraws the earlier import, and Browse can restore it. "
    "Keeping both counts the labels of both."
)
_WAYS_BESIDE_A_FOLDER = (
    "To correct it, import the whole folder again with these choices. Or withdraw it on the Browse "
    "page, and import its files one by one. Keeping both counts the labels of both."
)


class EarlierDialog(Dialog):
    """Asks whether a file's new import replaces its earlier one, or both are kept."""

    def __init__(
        self,
        parent: QWidget,
        file: str,
        reason: str,
        answer: Callable[[EarlierAnswer], object],
        *,
        can_replace: bool,
    ) -> None:
        super().__init__(parent, f"{file} was imported before")
        self.setMinimumWidth(520)
        self._answer: EarlierAnswer = "replace" if can_replace else "keep"
        self.reason = Label(reason, wrap=True)
        ways = Label(_WAYS if can_replace else _WAYS_BESIDE_A_FOLDER, "muted", wrap=True)
        if can_replace:
            self.keep = button("Keep both", self._keep)
            self.lay_out(self.reason, ways, verb="Replace it", note=row(self.keep, None))
        else:
            self.lay_out(self.reason, ways, verb="Keep both")
        self.confirm.setDefault(False)  # it opens by itself, perhaps while the user is typing
        self.accepted.connect(lambda: answer(self._answer))
        self.setFocus()

    def _keep(self) -> None:
        self._answer = "keep"
        self.accept()
