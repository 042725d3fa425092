"""Writes code and patches. A line that wraps goes on to the right of its own indentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from PySide6.QtGui import QColor, QTextBlockFormat, QTextCursor, QTextOption

from prefdesk_app.viewers.typesetting.blocks import CodeBlock, FilePatch, Span, StyledSpan
from prefdesk_app.viewers.typesetting.highlight import highlight
from prefdesk_app.viewers.typesetting.offsets import Fragment
from prefdesk_app.viewers.typesetting.writing.document import DocumentWriter, PartText, visible

_CODE = frozenset({"code", "block"})
_BACKGROUNDS = {"added": "good_tint", "removed": "bad_tint", "file": "tint"}
_TAB = 4
_DEEPEST_HANG = 24  # characters


@dataclass(frozen=True, slots=True)
class WrittenCode:
    """Code in a document that has yet to get its syntax colours."""

    language: str
    lines: Sequence[Fragment]  # with their stored text

    def kinds(self) -> list[str]:
        """Of each character, line ends included. Any thread may call it."""
        return highlight("\n".join(line.text for line in self.lines), self.language)

    def colour(self, writer: DocumentWriter, kinds: Sequence[str]) -> None:
        cursor = QTextCursor(writer.document)
        cursor.beginEditBlock()
        at = 0
        for line in self.lines:
            start = line.start
            for kind, same in groupby(kinds[at : at + len(line.text)]):
                end = start + len(list(same))
                if kind != "plain":
                    first, last = line.positions(start, end)
                    cursor.setPosition(first)
                    cursor.setPosition(last, QTextCursor.MoveMode.KeepAnchor)
                    cursor.setCharFormat(writer.format(_CODE | {kind}))
                start = end
            at += len(line.text) + 1
        cursor.endEditBlock()


def write_code(writer: DocumentWriter, code: CodeBlock, part: PartText) -> WrittenCode:
    if code.label:
        _write_line(writer, code.label, part, "comment")
    files = {patch.first: patch for patch in code.patches if patch.path}
    roles = {n: role for patch in code.patches for n, role in enumerate(patch.roles, patch.first)}
    plain = []
    for number, line in enumerate(code.lines):
        if number in files:
            _write_file_name(writer, files[number])
        fragment = _write_line(writer, line, part, roles.get(number, "plain"))
        if number not in roles:
            plain.append(fragment)
    return WrittenCode(code.language, plain)


def _write_line(writer: DocumentWriter, line: Span, part: PartText, role: str) -> Fragment:
    source = part.text[slice(*line)]
    signed = role in ("added", "removed") and source.startswith(("+", "-"))
    indentation = source[: len(source) - len(source[signed:].lstrip(" \t"))].expandtabs(_TAB)
    space = writer.metrics(_CODE).horizontalAdvance(" ")
    hang = space * min(len(indentation) + 2, _DEEPEST_HANG)
    block = _block_format(writer, role)
    block.setLeftMargin(hang)
    block.setTextIndent(-hang)
    if "\t" in source:
        left = QTextOption.TabType.LeftTab
        stops = (writer.indent + space * _TAB * n for n in range(1, 30))
        block.setTabPositions([QTextOption.Tab(stop, left) for stop in stops])
    writer.start_block(block, writer.format(_CODE))
    position = writer.cursor.position()
    # A changed line is told by its ground and its sign, and keeps the text's contrast.
    sign = [StyledSpan(line[0], line[0] + 1, frozenset({role, "bold"}))] if signed else []
    styles = frozenset(() if role in ("added", "removed") else (role,))
    writer.write_runs([*sign, StyledSpan(line[0] + signed, line[1], styles)], part, *_CODE)
    return Fragment(position, line[0], visible(source).replace("\u2028", " "))


def _write_file_name(writer: DocumentWriter, patch: FilePatch) -> None:
    writer.start_block(_block_format(writer, "file"))
    writer.cursor.insertText(visible(patch.path), writer.format(_CODE | {"bold"}))
    for role, sign in (("added", "+"), ("removed", "\N{MINUS SIGN}")):
        if lines := patch.roles.count(role):
            writer.cursor.insertText(f"  {sign}{lines}", writer.format(_CODE | {role, "bold"}))


def _block_format(writer: DocumentWriter, role: str) -> QTextBlockFormat:
    block = QTextBlockFormat()
    if role in _BACKGROUNDS or not writer.indent:  # a box has a ground of its own
        block.setBackground(QColor(getattr(writer.theme, _BACKGROUNDS.get(role, "chip"))))
    return block
