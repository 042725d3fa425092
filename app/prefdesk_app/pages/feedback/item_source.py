"""The base of the feedback entries: an item as the annotator saw it, beside what was said of it."""

from collections.abc import Callable, Iterable, Sequence
from html import escape

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QTextBrowser, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.judgement import Judgement
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.feedback.words import TitledText
from prefdesk.store.store import Store
from prefdesk.study.feedback.news import mark_read
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.sources import EntrySource
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import EmptyState, Label, card, column, fill, row


class PassageView(QTextBrowser):
    """Read-only plain text under bold headings."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._passages: Sequence[TitledText] = ()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.document().setDocumentMargin(0)

    def show_passages(self, passages: Sequence[TitledText], *, at_end: bool = False) -> None:
        if passages == self._passages:
            return
        self._passages = passages
        self.setHtml(
            "".join(
                f'<p style="margin: 0 0 2px"><b>{escape(printable(each.heading))}</b></p>'
                '<p style="margin: 0 0 12px; white-space: pre-wrap">'
                f"{escape(printable(each.text))}</p>"
                for each in passages
            )
        )
        if at_end:
            self.moveCursor(self.textCursor().MoveOperation.End)


class ItemEntrySource(EntrySource):
    """A source whose entries are about one item. It never says where a side came from."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.stage = Stage(store.media, actions)
        self.stage.changed.connect(self.changed)
        self.evidence = EvidencePane(self.stage)
        self.heading = Label(look="heading", wrap=True)
        self.heading.setMinimumWidth(1)
        self.passages = PassageView("What was said")
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()
        self.controls = column(self.problem, gap=8)
        gone = EmptyState()
        gone.say("This item has been withdrawn", "Nobody is asked it, and it trains nothing.")
        self._item = QStackedWidget()
        self._item.addWidget(gone)
        self._item.addWidget(self.stage)
        said = card(column(self.heading, self.passages, self.controls, gap=8, grow=self.passages))
        side = fill(QWidget(), column(self.evidence, said, gap=10, grow=said))
        side.setFixedWidth(290)
        fill(self, row(self._item, side, gap=10, grow=self._item))

    def handlers(self) -> Handlers:
        """Up and Down are left to the list."""
        keys = self.stage.handlers().items() if self.stage.isVisible() else ()
        return {name: handler for name, handler in keys if not name.startswith("scroll")}

    def show_item(self, task: str, shown: Sequence[str]) -> TaskData | None:
        """Gives None, and says so, if the item is withdrawn."""
        try:
            task_data = self.store.task_data(task)
            sides = [task_data.by_id[side] for side in shown]
        except (PrefdeskError, KeyError):
            self._item.setCurrentIndex(0)
            self.evidence.hide()
            return None
        settings = self.store.project_settings()
        self._item.setCurrentIndex(1)
        self.stage.show_item(task_data.task, sides, settings.earlier_turns)
        self.evidence.show_task(task_data.task, settings.show)
        return task_data

    def show_marks(self, judgements: Iterable[Judgement]) -> None:
        sides = {side.id for side in self.stage.sides}
        here = (j for j in judgements if all(side in sides for side, _ in j.targets))
        self.stage.show_regions(Annotation.of(here), None)

    def note_read(self, ids: Iterable[str]) -> None:
        mark_read(self.store, self.person(), ids)

    def attempt(self, write: Callable[[], object], done: str) -> bool:
        """Makes a change, and says how that went."""
        try:
            write()
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
            self.problem.show()
            return False
        self.written(done)
        return True

    def written(self, done: str) -> None:
        self.problem.hide()
        self.status_message.emit(done)
        self.entries_changed.emit()
