"""Writes prose: paragraphs, headings, items, quotes and displayed formulas."""

import unicodedata

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextBlockFormat

from prefdesk_app.viewers.typesetting.blocks import MarkdownLine
from prefdesk_app.viewers.typesetting.tex import draw
from prefdesk_app.viewers.typesetting.writing.document import DocumentWriter, PartText, shown

_HEADING_SIZES = {1: 1.3, 2: 1.17, 3: 1.07}
_HEIGHT = QTextBlockFormat.LineHeightTypes
_LEADING = 0.36
_STYLES = {"heading": ("bold",), "quote": ("muted",)}


def write_line(writer: DocumentWriter, line: MarkdownLine, part: PartText) -> None:
    writer.start_block(_block_format(writer, line, part.text))
    scale = _HEADING_SIZES.get(line.level, 1) if line.kind == "heading" else 1
    writer.write_runs(line.runs, part, *_STYLES.get(line.kind, ()), scale=scale)


def _block_format(writer: DocumentWriter, line: MarkdownLine, text: str) -> QTextBlockFormat:
    block = QTextBlockFormat()
    em = writer.size * 1.33
    if any(run.formula for run in line.runs):  # a share of a tall formula would be too much
        leading = writer.metrics(frozenset()).height() * _LEADING
        block.setLineHeight(leading, _HEIGHT.LineDistanceHeight.value)
    else:
        block.setLineHeight(100 + 100 * _LEADING, _HEIGHT.ProportionalHeight.value)
    backwards = _runs_right_to_left(line, text)
    if backwards:
        block.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
    indent = block.setRightMargin if backwards else block.setLeftMargin
    if line.kind == "quote":
        indent(min(line.level, 6) * em)
    elif line.kind == "item":
        hang = writer.metrics(frozenset()).horizontalAdvance(shown(line.runs[0], text))
        indent(hang + em * (0.4 + min(line.level, 16) * 0.4))
        block.setTextIndent(-hang)
    elif line.kind == "formula" and (formula := line.runs[0].formula) and draw(formula.tex, True):
        block.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        block.setTopMargin(2)
        block.setBottomMargin(2)
    return block


def _runs_right_to_left(line: MarkdownLine, text: str) -> bool:
    """By its first letter outside a formula, as Unicode's rule has it."""
    prose = (text[run.start : run.end][:200] for run in line.runs if not run.formula)
    kinds = (unicodedata.bidirectional(letter) for words in prose for letter in words)
    return next((kind for kind in kinds if kind in ("L", "R", "AL")), "L") != "L"
