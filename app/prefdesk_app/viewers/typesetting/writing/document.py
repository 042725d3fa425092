"""Appends blocks and runs to a Qt document. The writer of each kind of block builds on it."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
)

from prefdesk.domain.content import printable
from prefdesk_app.theme import code_font, colours
from prefdesk_app.viewers.typesetting.blocks import Formula, StyledSpan
from prefdesk_app.viewers.typesetting.offsets import Fragment, OffsetMap, Place
from prefdesk_app.viewers.typesetting.tex import draw
from prefdesk_app.viewers.typesetting.writing.formulas import (
    FormulaObjects,
    PlacedFormula,
    object_format,
)
from prefdesk_app.viewers.typesetting.writing.sideways import WideItem

# One character for another, so that offsets hold. Controls would be invisible, a direction
# override would reorder what the judge reads, and Qt gives the others meanings of its own.
_SHOWN_AS = {code: 0x2400 + code for code in range(32) if code != 9}
_SHOWN_AS |= dict.fromkeys([0x202D, 0x202E, 0xFDD0, 0xFDD1, 0xFFFC, 0xFFFE], 0xFFFD)
_SHOWN_AS |= {0x2029: 0x2028, 0xFEFF: 0x2060}
_LINE_BREAK = "\u2028"
_OBJECT = "\ufffc"
_COLOURS = {
    "keyword": "accent",
    "string": "good",
    "number": "second",
    "comment": "muted",
    "added": "good",
    "removed": "bad",
    "hunk": "accent",
    "header": "muted",
}
_MATHS_SIZE = 1.13  # its font has smaller letters than the text's


@dataclass(frozen=True, slots=True)
class PartText:
    """A part's stored text and place, and the styles that all of it is shown in."""

    text: str
    place: Place
    styles: frozenset[str]


def visible(text: str) -> str:
    return printable(text).translate(_SHOWN_AS)


class DocumentWriter:
    """A cursor at a document's end, with its formats and the map of what it has written."""

    def __init__(self, document: QTextDocument, size: float) -> None:
        self.document = document
        self.size = size
        self.theme = colours()
        self.cursor = QTextCursor(document)
        self.offsets = OffsetMap()
        self.wide: list[WideItem] = []
        self.fresh = True  # the cursor's block is still unused
        self.indent = 0  # of every block, on both sides
        self.above = 0  # the space above the next block
        self._formats: dict[tuple[frozenset[str], float], QTextCharFormat] = {}
        self._metrics: dict[tuple[frozenset[str], float], QFontMetricsF] = {}
        self.formulas: FormulaObjects | None = None

    def start_block(self, block: QTextBlockFormat, blank: QTextCharFormat | None = None) -> None:
        """`blank` sets its height if it stays empty."""
        block.setTopMargin(max(block.topMargin(), self.above))
        self.above = 0
        block.setLeftMargin(block.leftMargin() + self.indent)
        block.setRightMargin(block.rightMargin() + self.indent)
        if not self.fresh:
            self.cursor.insertBlock()
        self.cursor.setBlockFormat(block)
        self.cursor.setBlockCharFormat(blank or self.format(frozenset(), 0.6))
        self.fresh = False

    def write_runs(
        self, runs: Iterable[StyledSpan], part: PartText, *styles: str, scale: float = 1
    ) -> None:
        for run in runs:
            position = self.cursor.position()
            wanted = run.styles.union(part.styles, styles)
            source = part.text[run.start : run.end]
            if run.formula and self._write_formula(run.formula, source, wanted, scale):
                fragment = Fragment(position, run.start, printable(source), atomic=True)
            elif "break" in wanted:
                self.cursor.insertText(_LINE_BREAK, self.format(wanted, scale))
                fragment = Fragment(position, run.start, source, atomic=True)
            else:
                fragment = Fragment(position, run.start, shown(run, part.text))
                style = self.format(wanted | {"code"} if run.formula else wanted, scale)
                self.cursor.insertText(fragment.text, style)
            self.offsets.add(part.place, fragment)

    def format(self, styles: frozenset[str], scale: float = 1) -> QTextCharFormat:
        if (styles, scale) not in self._formats:
            style = self._formats[styles, scale] = QTextCharFormat()
            named = (_COLOURS[name] for name in styles & _COLOURS.keys())
            colour = next(named, "muted" if "muted" in styles else "text")
            style.setForeground(QColor(getattr(self.theme, colour)))
            style.setFontPointSize(self.size * scale * (0.87 if "code" in styles else 1))
            style.setFontItalic("italic" in styles)
            style.setFontStrikeOut("struck" in styles)
            if styles & {"bold", "name"}:
                style.setFontWeight(QFont.Weight.DemiBold)
            if "code" in styles:
                style.setFontFamilies(code_font().families())
            if "code" in styles and "block" not in styles:
                style.setBackground(QColor(self.theme.chip))
        return self._formats[styles, scale]

    def metrics(self, styles: frozenset[str], scale: float = 1) -> QFontMetricsF:
        if (styles, scale) not in self._metrics:
            font = self.format(styles, scale).font().resolve(self.document.defaultFont())
            self._metrics[styles, scale] = QFontMetricsF(font)
        return self._metrics[styles, scale]

    def maths_em(self, scale: float = 1) -> float:
        """In pixels."""
        return self.size * scale * _MATHS_SIZE * self.metrics(frozenset()).fontDpi() / 72

    def _write_formula(
        self, formula: Formula, source: str, styles: frozenset[str], scale: float
    ) -> bool:
        drawing = draw(formula.tex, formula.display)
        if drawing is None:
            return False
        if self.formulas is None:
            self.formulas = self.document.findChild(FormulaObjects) or FormulaObjects(self.document)
            self.formulas.placed = {}
        in_table = self.cursor.currentTable() is not None
        position = self.cursor.position()
        em, around = self.maths_em(scale), self.format(styles, scale)
        placed = PlacedFormula(self.document, position, drawing, em, around, in_table)
        self.formulas.placed[position] = placed
        self.wide.append(placed)
        style = object_format(placed)
        style.setToolTip(f"<code>{escape(printable(source[:600]))}</code>")
        self.cursor.insertText(_OBJECT, style)
        return True


def shown(run: StyledSpan, text: str) -> str:
    """What stands for a run, character for character."""
    if "bullet" in run.styles:
        return "• "
    source = text[run.start : run.end]
    if run.formula:  # its source keeps its lines
        source = source.replace("\r\n", "\u2060\n").replace("\n", _LINE_BREAK)
    return visible(source)
