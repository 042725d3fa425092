"""A list whose entries have a name, a line under it, and perhaps a coloured dot."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
)
from PySide6.QtWidgets import QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from prefdesk.domain.content import printable
from prefdesk_app.theme import colours

_Index = QModelIndex | QPersistentModelIndex
_WRAPPED = Qt.TextFlag.TextWordWrap
_NOTE = Qt.ItemDataRole.UserRole  # on the row, since Qt measures rows while they are replaced
NOTE_CHARACTERS = 200
_ARROW = 28  # pixels at the end of a group's row
_INDENT = 12


@dataclass(frozen=True)
class Entry:
    """One row of an `EntryList`. Its `key` identifies it, and is not shown."""

    key: str
    name: str
    detail: str
    dot: str = ""  # the name of a colour of the theme
    dimmed: bool = False
    note: str = ""  # wrapped under the detail, and cut after NOTE_CHARACTERS
    is_open: bool | None = None  # for the heading of a group: whether its children follow it
    is_child: bool = False
    tip: str = ""


class EntryList(QListWidget):
    """A list widget that draws each entry on two lines, and keeps its selection by key."""

    fold_asked = Signal(str, bool)  # a group's key, and whether it should be open

    def __init__(self, name: str, *, elide_end: bool = False) -> None:
        super().__init__()
        self.setTextElideMode(
            Qt.TextElideMode.ElideRight if elide_end else Qt.TextElideMode.ElideMiddle
        )
        self.entries: Sequence[Entry] = ()
        self.setAccessibleName(name)
        self.setItemDelegate(_EntryDelegate(self))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMouseTracking(True)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)

    @property
    def key(self) -> str | None:
        return self.entries[self.currentRow()].key if self.currentRow() >= 0 else None

    def show_entries(self, entries: Sequence[Entry], select: str | None = None) -> None:
        """Sends no signal: only the user's own choice does."""
        keys = [entry.key for entry in entries]
        self.blockSignals(True)
        before = self.entries
        if keys != [entry.key for entry in before]:
            before = ()
            self._replace_rows(keys)
        self.entries = entries
        for index, entry in enumerate(entries):
            if before and before[index] == entry:
                continue
            folding = {None: "", True: "expanded", False: "collapsed"}[entry.is_open]
            more = " ".join(filter(None, [entry.note, folding]))
            spoken = f"{entry.name}, {entry.detail} {more}".strip()
            self.item(index).setToolTip(entry.tip and f"<p>{escape(printable(entry.tip))}</p>")
            self.item(index).setText(printable(spoken))  # for screen readers
            self.item(index).setData(_NOTE, _short_note(entry))
        if select in keys and select != self.key:
            self.setCurrentRow(keys.index(select))
        self.blockSignals(False)

    def select(self, key: str | None) -> None:
        """Sends no signal. With a key that is not listed, no entry is selected."""
        keys = [entry.key for entry in self.entries]
        place = keys.index(key) if key in keys else -1
        if place != self.currentRow():
            self.blockSignals(True)
            self.setCurrentRow(place)
            self.blockSignals(False)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_on_arrow = event.position().x() >= self.viewport().width() - _ARROW
        if not (is_on_arrow and self._toggle_at(event)):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._toggle_at(event):
            super().mouseDoubleClickEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Right opens a group. Left closes it, also from one of its children."""
        place = self.currentRow()
        opens = {Qt.Key.Key_Right: True, Qt.Key.Key_Left: False}.get(Qt.Key(event.key()))
        while opens is False and place > 0 and self.entries[place].is_child:
            place -= 1
        if opens is not None and place >= 0 and self.entries[place].is_open is not None:
            self.fold_asked.emit(self.entries[place].key, opens)
        else:
            super().keyPressEvent(event)

    def _toggle_at(self, event: QMouseEvent) -> bool:
        place = self.indexAt(event.position().toPoint()).row()
        if place < 0 or self.entries[place].is_open is None:
            return False
        self.fold_asked.emit(self.entries[place].key, not self.entries[place].is_open)
        return True

    def _replace_rows(self, keys: Sequence[str]) -> None:
        """The list stays scrolled as it was."""
        scrolled = self.verticalScrollBar().value()
        self.clear()
        self.addItems([""] * len(keys))
        self.verticalScrollBar().setValue(scrolled)


class _EntryDelegate(QStyledItemDelegate):
    def __init__(self, owner: EntryList) -> None:
        super().__init__(owner)
        self._entries = owner

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        height = option.fontMetrics.height() * 2 + 22
        if note := index.data(_NOTE):
            room = QRect(0, 0, self._entries.viewport().width() - 20, 0)
            metrics = QFontMetrics(_small(option.font))
            height += metrics.boundingRect(room, _WRAPPED, note).height() + 4
        return QSize(0, height)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        entry = self._entries.entries[index.row()]
        theme = colours()
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        selected = option.state & QStyle.StateFlag.State_Selected
        if selected or option.state & QStyle.StateFlag.State_MouseOver:
            painter.setBrush(QColor(theme.tint if selected else theme.chip))
            painter.drawRoundedRect(option.rect.adjusted(0, 1, 0, -1), 7, 7)
        indent = (28 if entry.dot else 12) + (_INDENT if entry.is_child else 0)
        area = option.rect.adjusted(indent, 9, -8, -9)
        if entry.is_open is not None:
            _draw_arrow(painter, option.rect, is_open=entry.is_open)
            area.setRight(option.rect.right() - _ARROW + 6)
        if entry.dot:
            painter.setBrush(QColor(getattr(theme, entry.dot)))
            middle = area.top() + option.fontMetrics.height() // 2
            painter.drawEllipse(QPoint(area.left() - 13, middle), 4, 4)
        bold = QFont(option.font)
        small = _small(option.font)
        if note := index.data(_NOTE):
            area.setHeight(option.fontMetrics.height() * 2 + 4)
            painter.setFont(small)
            painter.setPen(QColor(theme.text))
            painter.drawText(option.rect.adjusted(12, area.height() + 13, -8, 0), _WRAPPED, note)
        bold.setWeight(QFont.Weight.DemiBold)
        bold.setStrikeOut(entry.dimmed)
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


def _draw_arrow(painter: QPainter, row: QRect, *, is_open: bool) -> None:
    corners = ((-4, -2), (0, 2), (4, -2)) if is_open else ((-2, -4), (2, 0), (-2, 4))
    centre = QPoint(row.right() - _ARROW // 2, row.center().y())
    painter.setPen(QPen(QColor(colours().muted), 1.6))
    painter.drawPolyline([centre + QPoint(*corner) for corner in corners])
    painter.setPen(Qt.PenStyle.NoPen)


def _small(font: QFont) -> QFont:
    small = QFont(font)
    small.setPointSizeF(font.pointSizeF() * 0.9)
    return small


def _short_note(entry: Entry) -> str:
    start = printable(entry.note[:NOTE_CHARACTERS])
    return f"{start}…" if len(entry.note) > NOTE_CHARACTERS else start
