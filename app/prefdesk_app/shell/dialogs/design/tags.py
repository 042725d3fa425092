"""The editor of what each tag means."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtWidgets import QLineEdit, QWidget

from prefdesk.domain.content import Json
from prefdesk_app.widgets.basics import ElidedLabel, Label, column, fill, row, scrolling
from prefdesk_app.widgets.fields import line_field


class DefinitionsEditor(QWidget):
    """A line for each tag. A definition is kept while its tag is being retyped."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[QWidget, Label, QLineEdit]] = []
        self._tags: Sequence[str] = ()
        self._texts: dict[str, str] = {}
        self._none = Label("List the tags first, and then say here what each one means.", "hint")
        self._column = column(gap=6)
        fill(self, column(scrolling(fill(QWidget(), column(self._none, self._column, None)))))

    def set_definitions(self, tags: Sequence[str], texts: Mapping[str, str]) -> None:
        self._tags = ()
        self._texts = dict(texts)
        self.follow(tags)

    def follow(self, tags: Sequence[str]) -> None:
        if len(tags) == len(self._tags):
            for old, new in zip(self._tags, tags, strict=True):
                if old not in tags and new not in self._tags:  # it was reworded
                    self._texts[new] = self._texts.get(old, "")
        self._tags = tags
        self._none.setVisible(not tags)
        while len(self.lines) < len(tags):
            self._add_line()
        for index, (line, name, field) in enumerate(self.lines):
            line.setVisible(index < len(tags))
            for tag in tags[index : index + 1]:
                name.setText(tag)
                field.setText(self._texts.get(tag, ""))
                field.setAccessibleName(f"Definition of {tag}")

    def values(self) -> list[Json]:
        texts = ((tag, self._texts.get(tag, "").strip()) for tag in self._tags)
        return [{"tag": tag, "text": text} for tag, text in texts if text]

    def _add_line(self) -> None:
        name = ElidedLabel()
        name.setFixedWidth(150)
        field = line_field("Definition", hint="When to use it")
        field.setMaxLength(500)
        field.textEdited.connect(partial(self._take, len(self.lines)))
        line = fill(QWidget(), row(name, field, grow=field))
        self._column.addWidget(line)
        self.lines.append((line, name, field))

    def _take(self, index: int, text: str) -> None:
        self._texts[self._tags[index]] = text
