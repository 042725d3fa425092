"""Titled cards, and a scroll area of them."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from prefdesk_app.widgets.basics import Label, LayoutItem, ScrollArea, card, column, fill, row


def section(title: str, about: str, *content: LayoutItem) -> QWidget:
    heading = Label(title, "heading", wrap=True)
    heading.setMinimumWidth(1)  # a long name must not widen the window
    return card(column(heading, Label(about, "hint", wrap=True), *content, gap=5), 14, 12)


def side_by_side(left: Iterable[QWidget], right: Iterable[QWidget]) -> QWidget:
    both = row(*(fill(QWidget(), column(*side, None, gap=10)) for side in (left, right)), gap=10)
    both.setStretch(0, 4)
    both.setStretch(1, 3)
    return fill(QWidget(), both)


class Sections(ScrollArea):
    """A scrolling column of cards, which keeps its position when they are replaced."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    def show_sections(self, *sections: QWidget) -> None:
        place = self.verticalScrollBar().value()
        self.setWidget(fill(QWidget(), column(*sections, None, gap=10)))
        self.verticalScrollBar().setValue(place)
