"""A prompt's conversation, with each speaker in the margin and a line for each folded turn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from PySide6.QtCore import Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QTextBlock,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextOption,
)

from prefdesk.domain.steps import Step
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import FoldedPrefix
from prefdesk_app.viewers.transcript.outline import step_summary
from prefdesk_app.viewers.transcript.writer import TranscriptWriter

# Of a very long conversation, so many turns at each end have a line. One line stands for the rest.
_FIRST_LINES = 4
_LAST_LINES = 40
_GAP = 4  # above a turn of one line
_OPEN_GAP = 6  # above any other
LAST_GAP = 14  # above the last
_LINE_HEIGHT = 1.36  # as text is typeset
_PICTURE_HEIGHT = 140
_LONGEST_ROLE = 9
_NO_ARROW = "\u2002 "  # as wide as a fold's
_SET_UP = ("system", "developer")
_KEEP = QTextCursor.MoveMode.KeepAnchor
_BLOCK_START = re.compile(r"\s*(?:```|[-*>|] |\$\$|\\\[|<|\d+\. )")  # it goes below its speaker
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class TurnPlan:
    """Which of the turns before the last start open, and what the lines are measured by."""

    opened: frozenset[int]
    font: QFont
    width: int


class TurnMeasure:
    """Estimates the heights of turns, without typesetting them."""

    def __init__(self, font: QFont, width: int) -> None:
        self.metrics = QFontMetricsF(font)
        self.margin = self.metrics.horizontalAdvance("▸ ASSISTANT") * 0.9 + 12
        self.width = max(width - self.margin - 14, 60)  # a scroll bar may come
        self.line = ceil(self.metrics.height()) + _GAP

    def is_one_line(self, step: Step) -> bool:
        if len(step.parts) != 1 or step.parts[0].kind != "text":
            return False
        text = step.parts[0].text
        is_short = len(text) < self.width / 2 and not _LINE_END.search(text)
        is_short = is_short and not _BLOCK_START.match(text)
        return is_short and self.metrics.horizontalAdvance(text) <= self.width

    def height(self, step: Step, most: float) -> float:
        """When it is open. It stops counting beyond `most`."""
        row = ceil(self.metrics.height()) * _LINE_HEIGHT
        height: float = _OPEN_GAP
        for part in step.parts:
            if part.kind != "text":
                height += _PICTURE_HEIGHT if part.media else 3.5 * row
                continue
            if _BLOCK_START.match(part.text):
                height += row
            for line in _LINE_END.split(part.text[: int(max(most, 0) / row * self.width / 2) + 99]):
                rows = ceil(self.metrics.horizontalAdvance(line) * 1.04 / self.width)
                height += max(rows, 1.8 if line.startswith("|") else 0.6) * row
                if height > most:
                    return height
        return height


def turns_that_fit(steps: Sequence[Step], measure: TurnMeasure, height: float) -> frozenset[int]:
    """The earlier turns to open: the system prompt first, and then from the latest backwards."""
    grouped = _grouped(steps)
    earlier = [number for number in range(len(steps) - 1) if number not in grouped]
    lines = len(earlier) + (1 if grouped else 0)
    left = height - LAST_GAP - lines * measure.line - measure.height(steps[-1], height)
    opened = set()
    for number in sorted(earlier, key=lambda n: (steps[n].role not in _SET_UP, -n)):
        if left > 0 and steps[number].role != "tools" and not measure.is_one_line(steps[number]):
            more = measure.height(steps[number], left + measure.line) - measure.line
            if more <= left:
                opened.add(number)
                left -= more
    return frozenset(opened)


def _grouped(steps: Sequence[Step]) -> range:
    grouped = range(_FIRST_LINES, len(steps) - _LAST_LINES)
    return grouped if len(grouped) > 1 else range(0)


class TurnWriter(TranscriptWriter):
    """Writes a prompt's turns by a `TurnPlan`. Without one, one line stands for the earlier."""

    plan: TurnPlan | None = None

    def _write_steps(self, folded_prefix: FoldedPrefix) -> None:
        if self.plan is None or len(self._steps) < 2:
            super()._write_steps(folded_prefix)
            return
        measure = TurnMeasure(self.plan.font, self.plan.width)
        grouped = _grouped(self._steps)
        shows_all = True
        for number in range(len(self._steps)):
            usually_open = number in self.plan.opened
            if grouped and number == grouped.start:
                words = f"{len(grouped):,} more turns"
                shows_all = self._fold("opening", words, grouped, usually_open)
            if (shows_all or number not in grouped) and self._has_room_for(number):
                with self._typesetter.step(number):
                    self._turn(number, measure, self.plan.font, usually_open)

    def _turn(self, number: int, measure: TurnMeasure, font: QFont, usually_open: bool) -> None:
        step = self._steps[number]
        role = step.role.upper()
        name = f"turn-{number}"
        covers = range(number, number + 1)
        is_last = number == len(self._steps) - 1
        is_one_line = not is_last and measure.is_one_line(step)
        if is_last or is_one_line:
            self._typesetter.caption(_NO_ARROW + role, above=0)
        elif self._is_open(name, usually_open):
            self._fold(name, role, covers, usually_open)
        else:
            role = role[:_LONGEST_ROLE]
            summary = step_summary(step, int(measure.width / 2))
            summary = measure.metrics.elidedText(
                summary, Qt.TextElideMode.ElideRight, measure.width
            )
            self._fold(name, f"{role}\t{summary}", covers)
            line = self._document.lastBlock()
            _style_summary(self._document.find("\t", line.position()), font)
            _hang(line, measure.margin, _GAP)
            return
        caption = self._document.lastBlock()
        earlier_tables = len(self._typesetter.tables)
        self._parts(number)
        for table in self._typesetter.tables[earlier_tables:]:
            table.indent(measure.margin)
        body = caption.next()
        if (
            body.isValid()
            and not self._is_in_a_table(body)
            and _is_plain(body)
            and len(role) <= _LONGEST_ROLE
        ):
            _join(caption, body)
        _hang(caption, measure.margin, _GAP if is_one_line else LAST_GAP if is_last else _OPEN_GAP)
        while (caption := caption.next()).isValid():
            if not self._is_in_a_table(caption):
                _indent(caption, measure.margin)

    def _is_in_a_table(self, block: QTextBlock) -> bool:
        tables = (placed.table for placed in self._typesetter.tables)
        return any(t.firstPosition() <= block.position() <= t.lastPosition() for t in tables)


def _style_summary(cursor: QTextCursor, font: QFont) -> None:
    """From the cursor to the end of its line."""
    style = QTextCharFormat()
    style.setFontPointSize(font.pointSizeF())
    style.setFontWeight(QFont.Weight.Normal)
    style.setForeground(QColor(colours().muted))
    cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock, _KEEP)
    cursor.mergeCharFormat(style)


def _is_plain(block: QTextBlock) -> bool:
    """Whether it is a line of prose, which can share a line with its speaker."""
    style = block.blockFormat()
    return (
        not (style.leftMargin() or style.rightMargin())
        and style.background().style() == Qt.BrushStyle.NoBrush
        and style.layoutDirection() != Qt.LayoutDirection.RightToLeft
        and style.alignment() != Qt.AlignmentFlag.AlignHCenter
        and block.text() != "\ufffc"
    )


def _join(caption: QTextBlock, body: QTextBlock) -> None:
    """Puts a tab in place of the break between them, so that no position moves."""
    style = body.blockFormat()
    cursor = QTextCursor(body)
    cursor.deletePreviousChar()
    cursor.insertText("\t")
    QTextCursor(caption).setBlockFormat(style)


def _hang(line: QTextBlock, margin: float, above: int) -> None:
    """Leaves the speaker in the margin, and starts the text and its further lines after that."""
    style = line.blockFormat()
    style.setLeftMargin(margin)
    style.setTextIndent(-margin)
    style.setTabPositions([QTextOption.Tab(margin, QTextOption.TabType.LeftTab)])
    style.setTopMargin(above)
    if above == _GAP:  # a turn of one line
        style.setLineHeight(0, QTextBlockFormat.LineHeightTypes.SingleHeight.value)
    QTextCursor(line).setBlockFormat(style)


def _indent(block: QTextBlock, margin: float) -> None:
    style = block.blockFormat()
    style.setLeftMargin(style.leftMargin() + margin)
    QTextCursor(block).setBlockFormat(style)
