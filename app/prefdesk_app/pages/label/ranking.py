"""The places of a ranking, with a letter for each side that can be dragged between them."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from prefdesk.labeling.answers import LETTERS
from prefdesk.system.wording import ordinal
from prefdesk_app.theme import colours
from prefdesk_app.widgets.accessibility import announce, describe_state

_TILE = 24


def place_words(places: Sequence[int | None], placing: int | None) -> list[str]:
    """For the head of each side: its place, or that the next typed place is its."""
    words = [ordinal(place) if place else "" for place in places]
    if placing is not None and not words[placing]:
        words[placing] = "Its place?"
    return words


class RankBoard(QWidget):
    """A slot for each place, into which the sides' letters are dragged."""

    placed = Signal(int, object)  # a side, and its place from 1 or None
    picked = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._sides = self._current = 0
        self._ranks: Mapping[int, int] = {}
        self._held: tuple[int, QPointF] | None = None
        self.setAccessibleName("Ranking")
        self.setFixedHeight(56)

    def show_ranks(self, sides: int, ranks: Mapping[int, int], current: int) -> None:
        self._sides = sides
        self._ranks = ranks
        self._current = current
        places = (ordinal(ranks[side]) if side in ranks else "no place" for side in range(sides))
        state = ", ".join(f"{LETTERS[side]} {place}" for side, place in enumerate(places))
        state += f". The next place goes to {LETTERS[current]}"
        if ranks and self.isVisible() and state != self.accessibleDescription():
            announce(self, state)
        describe_state(self, state)
        self.update()

    def slot(self, place: int | None) -> QRectF:
        """None is the tray of those without a place."""
        places = [None, *range(1, self._sides + 1)]
        held = [sum(self._ranks.get(side) == p for side in range(self._sides)) for p in places]
        # Each is as wide as its letters need, and they share what is left.
        needs = [
            max(n * (_TILE + 3) + 18, 44 if p else 130) for n, p in zip(held, places, strict=True)
        ]
        spare = (self.width() - sum(needs)) / self._sides
        widths = [need + spare if p else need for need, p in zip(needs, places, strict=True)]
        return QRectF(sum(widths[: place or 0]), 0, widths[place or 0] - 6, self.height())

    def tile(self, side: int) -> QRectF:
        place = self._ranks.get(side)
        tied = [other for other in range(self._sides) if self._ranks.get(other) == place]
        slot = self.slot(place)
        stride = min(_TILE + 3, (slot.width() - _TILE - 12) / max(len(tied) - 1, 1))
        return QRectF(slot.left() + 7 + tied.index(side) * stride, 25, _TILE, _TILE)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for side in reversed(range(self._sides)):
            if self.tile(side).contains(event.position()):
                self._held = side, event.position()
                self.picked.emit(side)
                return

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._held:
            self._held = self._held[0], event.position()
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """A click on a place, with nothing held, puts the keyboard's side there."""
        side = self._held[0] if self._held else self._current
        self._held = None
        self.placed.emit(side, self._place_at(event.position()))
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        theme = colours()
        small = QFont(self.font())
        bold = QFont(self.font())
        small.setPointSizeF(small.pointSizeF() * 0.85)
        bold.setBold(True)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(small)
            for place in (None, *range(1, self._sides + 1)):
                under = self._held is not None and self._place_at(self._held[1]) == place
                painter.setPen(
                    QColor(theme.accent if under else theme.edge if place else theme.line)
                )
                painter.setBrush(
                    QColor(theme.tint if under else theme.card if place else theme.page)
                )
                area = self.slot(place).adjusted(0.5, 0.5, -0.5, -0.5)
                painter.drawRoundedRect(area, 7, 7)
                painter.setPen(QColor(theme.muted))
                words = (
                    ordinal(place) + (", best" if place == 1 else "")
                    if place
                    else "Drag, or type places"
                )
                painter.drawText(area.adjusted(8, 5, 0, 0), words)
            painter.setFont(bold)
            for side in range(self._sides):
                area = self.tile(side)
                is_current = side == self._current
                if self._held and self._held[0] == side:
                    area.moveCenter(QPointF(self._held[1].x(), area.center().y() - 3))
                painter.setPen(QColor(theme.card))
                painter.setBrush(QColor(theme.button if is_current else theme.text))
                painter.drawRoundedRect(area, 6, 6)
                painter.setPen(QColor("white" if is_current else theme.card))
                painter.drawText(area, Qt.AlignmentFlag.AlignCenter, LETTERS[side])

    def _place_at(self, point: QPointF) -> int | None:
        places = range(self._sides, 0, -1)
        return next((place for place in places if point.x() >= self.slot(place).left() - 3), None)
