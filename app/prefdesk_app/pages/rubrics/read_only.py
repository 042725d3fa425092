"""The Rubrics page of annotator mode: the rubrics in use, to read or to propose changes to.

It shows nobody's grades.
"""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from prefdesk.domain.rubric import Rubric
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.rubrics.cards import criterion_card
from prefdesk_app.pages.rubrics.writing.opening import WritingTarget, open_writing
from prefdesk_app.widgets.basics import EmptyState, Label, button, column, fill, row, scrolling


class ReadOnlyRubricsPage(Page):
    """The newest version of each rubric in use, with a card for each criterion."""

    def __init__(self, store: Store, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._actions = actions
        self._change = -1
        self.rubrics: list[Rubric] = []
        self._area = scrolling(QWidget())
        self._empty = EmptyState()
        self._area.setAccessibleName("Rubrics in use")
        self._area.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # for the keys that scroll
        self._empty.say("No rubric is in use", "When a lead turns one on, you can read it here.")
        self._stack = QStackedWidget()
        self._stack.addWidget(self._empty)
        self._stack.addWidget(self._area)
        self.propose = button("Propose a new rubric", partial(self._write, ""))
        fill(self, column(row(None, self.propose), self._stack, gap=8, grow=self._stack), 18, 12)

    def refresh(self) -> None:
        if not self.isVisible() or self._change == (change := self._store.last_change()):
            return
        self._change = change
        versions = self._store.rubric_versions()
        in_use = [
            versions[name][-1]
            for name in self._store.project_settings().rubrics
            if name in versions
        ]
        if in_use != self.rubrics:
            self.rubrics = in_use
            self._area.setWidget(fill(QWidget(), column(*map(self._rubric, in_use), None, gap=20)))
            self._stack.setCurrentWidget(self._area if in_use else self._empty)

    def showEvent(self, _: QShowEvent) -> None:
        self.refresh()
        (self._area if self.rubrics else self).setFocus()

    def _write(self, name: str) -> None:
        open_writing(self._actions, WritingTarget(name=name))

    def _rubric(self, rubric: Rubric) -> QWidget:
        title = Label(rubric.rubric, "title", wrap=True)
        change = button("Propose a change", partial(self._write, rubric.rubric), "link")
        change.setAccessibleDescription(title.text())
        top = row(title, change, grow=title)
        return fill(QWidget(), column(top, *map(criterion_card, rubric.criteria), gap=8))
