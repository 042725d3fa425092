"""A side's regions, as a row of pills that can be clicked."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QListWidget, QStyledItemDelegate, QStyleOptionViewItem

from prefdesk.domain.content import printable
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import RegionOverlay

_Index = QModelIndex | QPersistentModelIndex
_MAX_ROWS = 2


@dataclass(frozen=True)
class RegionChip:
    """One pill: a region's overlay, and the words on what is said of it."""

    overlay: RegionOverlay
    words: str

    @property
    def text(self) -> str:
        return printable(f"{self.overlay.label}  {' '.join(self.words[:200].split())}")

    @property
    def spoken(self) -> str:
        return printable(f"{self.overlay.words}: {' '.join(self.words[:200].split())}")


class RegionChips(QListWidget):
    """The wrapping row of pills under a viewer. A click on one chooses its region."""

    chosen = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.chips: Sequence[RegionChip] = ()
        self.setAccessibleName(name)
        self.setFlow(QListWidget.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setItemDelegate(_ChipDelegate(self))
        self.clicked.connect(lambda index: self.chosen.emit(self.chips[index.row()].overlay.region))
        self._fit()

    def show_chips(self, chips: Sequence[RegionChip]) -> None:
        if chips != self.chips:
            self.clear()  # first, since Qt measures the old chips as they go
            self.chips = chips
            self.addItems([chip.text for chip in chips])
            self._fit()
            for index, chip in enumerate(chips):
                self.item(index).setData(Qt.ItemDataRole.AccessibleTextRole, chip.spoken)
                if chip.overlay.active:
                    self.scrollToItem(self.item(index))

    def size_of(self, chip: RegionChip) -> QSize:
        width = self.fontMetrics().horizontalAdvance(chip.text) + 28
        room = (self.width() - 14) // (2 if len(self.chips) > 2 else 1)
        return QSize(min(width, 320, room), self.fontMetrics().height() + 12)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _fit(self) -> None:
        rows = 1
        used = 0
        for width in (self.size_of(chip).width() for chip in self.chips):
            fits = used + width < self.width() - 12
            rows, used = (rows, used + width) if fits else (rows + 1, width)
        self.setFixedHeight(min(rows, _MAX_ROWS) * (self.fontMetrics().height() + 12) + 2)


class _ChipDelegate(QStyledItemDelegate):
    def __init__(self, owner: RegionChips) -> None:
        super().__init__(owner)
        self._owner = owner

    def sizeHint(self, _: QStyleOptionViewItem, index: _Index) -> QSize:
        chips = self._owner.chips[index.row() : index.row() + 1]
        return self._owner.size_of(chips[0]) if chips else QSize()

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        chip = self._owner.chips[index.row()]
        area = QRectF(option.rect).adjusted(1, 3, -5, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(chip.overlay.colour(255 if chip.overlay.active else 0), 1.5))
        painter.setBrush(chip.overlay.colour(42))
        painter.drawRoundedRect(area, area.height() / 2, area.height() / 2)
        painter.setPen(QColor(colours().text))
        text = option.fontMetrics.elidedText(
            chip.text, Qt.TextElideMode.ElideRight, int(area.width()) - 18
        )
        painter.drawText(area, Qt.AlignmentFlag.AlignCenter, text)
        painter.restore()
