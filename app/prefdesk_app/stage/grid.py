"""Where a stage's sides go."""

from collections.abc import Sequence

from PySide6.QtWidgets import QGridLayout, QWidget


class SideGrid(QGridLayout):
    """Up to three cards in a row, and four in a square."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: list[QWidget] = []
        self.setSpacing(10)

    def arrange(self, shown: Sequence[QWidget], cards: Sequence[QWidget]) -> None:
        """Shows some of the cards, and hides the rest."""
        if list(shown) == self.shown:
            return
        self.shown = list(shown)
        columns = 2 if len(shown) == 4 else min(len(shown), 3)
        for card in cards:
            self.removeWidget(card)
            if card in shown:
                self.addWidget(card, *divmod(shown.index(card), columns))
            card.setVisible(card in shown)
        for n in range(3):
            self.setColumnStretch(n, int(n < columns))
            self.setRowStretch(n, int(n * columns < len(shown)))
