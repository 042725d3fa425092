"""Formulas as objects in a Qt document: each is one character, drawn as vectors when in view."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING

from PySide6.QtCore import QLineF, QRect, QRectF, QSizeF, Qt
from PySide6.QtGui import (
    QColor,
    QFontMetrics,
    QPainter,
    QPyTextObject,
    QTextCharFormat,
    QTextDocument,
    QTextFormat,
)

from prefdesk_app.theme import Colours, colours
from prefdesk_app.viewers.typesetting.tex import Drawing
from prefdesk_app.viewers.typesetting.writing.sideways import BAR_HEIGHT, room

if TYPE_CHECKING:
    from PySide6.QtSvg import QSvgRenderer

_OBJECT_TYPE = QTextFormat.ObjectTypes.UserObject.value + 1
_SMALLEST = 0.8  # of its size. A formula that is still too wide scrolls
_ALWAYS_FITS = 6  # ems
_DEEPEST = 30  # in descents of the text's font
_COLOUR = re.compile(r'\b(fill|stroke)="(?!none)([^"]*)"')
# Any other colour is the text's, since black or white would vanish in one of the themes.
_THEMED = {"red": "bad", "green": "good", "blue": "accent", "orange": "second", "purple": "third"}


@dataclass(eq=False)
class PlacedFormula:
    """A drawing at a position in a document. It is a `WideItem`."""

    document: QTextDocument
    position: int
    drawing: Drawing
    em: float  # in pixels
    style: QTextCharFormat  # of the text around it
    in_table: bool  # whose column then makes room for it
    descent: int = 0  # how far below the baseline Qt puts its bottom edge
    offset: int = 0
    name = "Formula"

    def overflow(self) -> int:
        return self._fitted()[1]

    def size(self) -> QSizeF:
        em, overflow = self._fitted()
        below = max(self.descent, self.drawing.descent * em + (BAR_HEIGHT if overflow else 0))
        return QSizeF(self.drawing.width * em - overflow, ceil(self.drawing.ascent * em) + below)

    def area(self) -> QRectF:
        block = self.document.findBlock(self.position)
        top = self.document.documentLayout().blockBoundingRect(block).top()
        line = block.layout().lineForTextPosition(self.position - block.position())
        left = block.layout().position().x() + line.x()
        return QRectF(left, top + line.y(), self.size().width(), line.height())

    def scroll_to(self, offset: int) -> None:
        self.offset = offset

    def paint(self, painter: QPainter, area: QRectF, colour: QColor) -> None:
        em, overflow = self._fitted()
        drawing = self.drawing
        baseline = round(area.top() + ceil(drawing.ascent * em))
        left, top = area.left() - min(self.offset, overflow), baseline - drawing.ascent * em
        whole = QRectF(left, top, drawing.width * em, (drawing.ascent + drawing.descent) * em)
        painter.save()
        if overflow:
            painter.setClipRect(area, Qt.ClipOperation.IntersectClip)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        _renderer(drawing.svg, colour.name(), colours()).render(painter, whole)
        if self.style.fontStrikeOut():
            painter.setPen(colour)
            painter.drawLine(
                QLineF(area.left(), baseline - em / 4, area.right(), baseline - em / 4)
            )
        painter.restore()

    def _fitted(self) -> tuple[float, int]:
        """The em that it is drawn at, and how many pixels of it then do not fit."""
        width = self.drawing.width
        if self.in_table or width < _ALWAYS_FITS:
            return self.em, 0
        block = self.document.findBlock(self.position).blockFormat()
        available = room(self.document, block.leftMargin() + block.rightMargin())
        if width * self.em * _SMALLEST <= available:
            return min(self.em, available / width), 0
        return self.em, ceil(width * self.em - available)


class FormulaObjects(QPyTextObject):
    """Sizes and draws a document's formulas for its layout."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self.placed: dict[int, PlacedFormula] = {}
        self._in_view: dict[int, QRectF] = {}
        document.documentLayout().registerHandler(_OBJECT_TYPE, self)

    def intrinsicSize(self, document: QTextDocument, position: int, style: QTextFormat) -> QSizeF:
        return self.placed[position].size()

    def drawObject(
        self,
        painter: QPainter,
        area: QRectF | QRect,
        document: QTextDocument,
        position: int,
        style: QTextFormat,
    ) -> None:
        self._in_view[position] = QRectF(area)

    def paint(self, painter: QPainter, colour_at: Callable[[int], QColor | None]) -> None:
        """Those that the layout has just asked for. `colour_at` overrides a selected one's colour.

        It comes after the document's own painting, in which Qt draws a highlighted object several
        times and then paints over it.
        """
        for position, area in self._in_view.items():
            formula = self.placed[position]
            formula.paint(painter, area, colour_at(position) or formula.style.foreground().color())
        self._in_view = {}


def object_format(formula: PlacedFormula) -> QTextCharFormat:
    """The format of a formula's character.

    Qt lets an object reach below the baseline by its font's descent, and by nothing else. So the
    formula is given a font that is large enough.
    """
    style = QTextCharFormat(formula.style)
    style.setObjectType(_OBJECT_TYPE)
    style.setVerticalAlignment(QTextCharFormat.VerticalAlignment.AlignBaseline)
    size = style.fontPointSize()
    needed = formula.drawing.descent * formula.em / max(_descent(size), 1)
    if needed > 1:
        size *= min(ceil(needed * 1.1), _DEEPEST)
        style.setFontPointSize(size)
    formula.descent = _descent(size)
    return style


@lru_cache(maxsize=300)
def _descent(point_size: float) -> int:
    style = QTextCharFormat()
    style.setFontPointSize(point_size)
    return QFontMetrics(style.font()).descent()


@lru_cache(maxsize=300)
def _renderer(svg: str, colour: str, theme: Colours) -> "QSvgRenderer":
    from PySide6.QtSvg import QSvgRenderer  # here, because most replies have no formulas

    def themed(found: re.Match[str]) -> str:
        chosen = getattr(theme, _THEMED[found[2]]) if found[2] in _THEMED else colour
        return f'{found[1]}="{chosen}"'

    return QSvgRenderer(_COLOUR.sub(themed, svg).encode())
