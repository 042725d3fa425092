"""A list whose entries have a name, a line under it, and perhaps a coloured dot."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from prefdesk.model.content import printable
from prefdesk_app.theme import colours

_Index = QModelIndex | QPersistentModelIndex


@dataclass(frozen=True)
class Entry:
    key: str
    name: str
    detail: str
    dot: str = ""  # the name of a colour of the theme
    dimmed: bool = False


class EntryList(QListWidget):
    def __init__(self, name: str, *, elide_end: bool = False) -> None:
        super().__init__()
        self.setTextElideMode(
            Qt.TextElideMode.ElideRight if elide_end else Qt.TextElideMode.ElideMiddle
        )
        self.entries: Sequence[Entry] = ()
        self.setAccessibleName(name)
        self.setItemDelegate(_Painter(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMouseTracking(True)

    @property
    def key(self) -> str | None:
        return self.entries[self.currentRow()].key if self.currentRow() >= 0 else None

    def show_entries(self, entries: Sequence[Entry], select: str | None = None) -> None:
        """Sends no signal: only the user's own choice does."""
        keys = [entry.key for entry in entries]
        self.blockSignals(True)
        if keys != [entry.key for entry in self.entries]:
            self.clear()
            self.addItems([""] * len(keys))
        self.entries = entries
        for place, entry in enumerate(entries):
            self.item(place).setText(
                printable(f"{entry.name}, {entry.detail}")
            )  # for screen readers
        if select in keys and select != self.key:
            self.setCurrentRow(keys.index(select))
        self.blockSignals(False)


class _Painter(QStyledItemDelegate):
    def __init__(self, owner: EntryList) -> None:
        super().__init__(owner)
        self._entries = owner

    def sizeHint(self, option: QStyleOptionViewItem, _: _Index) -> QSize:
        return QSize(0, option.fontMetrics.height() * 2 + 22)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry, theme = self._entries.entries[index.row()], colours()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        selected = option.state & QStyle.StateFlag.State_Selected
        if selected or option.state & QStyle.StateFlag.State_MouseOver:
            painter.setBrush(QColor(theme.tint if selected else theme.chip))
            painter.drawRoundedRect(option.rect.adjusted(0, 1, 0, -1), 7, 7)
        area = option.rect.adjusted(28 if entry.dot else 12, 9, -8, -9)
        if entry.dot:
            painter.setBrush(QColor(getattr(theme, entry.dot)))
            middle = area.top() + option.fontMetrics.height() // 2
            painter.drawEllipse(QPoint(area.left() - 13, middle), 4, 4)
        bold, small = QFont(option.font), QFont(option.font)
        bold.setWeight(QFont.Weight.DemiBold)
        bold.setStrikeOut(entry.dimmed)
        small.setPointSizeF(small.pointSizeF() * 0.9)
        for text, font, colour, side in (
            (
                entry.name,
                bold,
                theme.muted if entry.dimmed else theme.text,
                Qt.AlignmentFlag.AlignTop,
            ),
            (entry.detail, small, theme.muted, Qt.AlignmentFlag.AlignBottom),
        ):
            painter.setFont(font)
            painter.setPen(QColor(colour))
            line = " ".join(printable(text[:300]).split())
            cut = painter.fontMetrics().elidedText(
                line, self._entries.textElideMode(), area.width()
            )
            painter.drawText(area, side, cut)
        painter.restore()
