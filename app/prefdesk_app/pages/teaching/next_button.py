"""The button that goes on through the guidelines and the practice round."""

from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.widgets.basics import single_click
from prefdesk_app.widgets.shortcuts import ShortcutButton


class NextButton(ShortcutButton):
    """It shows its key as an arrow, since "Right" would here read as a verdict on an answer."""

    def __init__(self, actions: Actions) -> None:
        super().__init__(actions["forward"], "Next")
        single_click(self)

    def set_words(self, words: str) -> None:
        self.words.setText(words)
        self.setAccessibleName(words)

    def _show_key(self) -> None:
        super()._show_key()
        self._key.setText(self._key.text().replace("Right", "→"))
