"""The Browse page: find tasks, judgements and imports; read them; withdraw or erase them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QHeaderView, QStackedLayout, QTabBar, QTableView, QWidget

from prefdesk.domain.judgement import Judgement, Retract
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.gold import gold_from_answer, take_back_gold
from prefdesk.labeling.writer import stamp
from prefdesk.store.queries import browse
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.store.withdrawals import labels_on_import, set_withdrawn
from prefdesk.system.wording import count
from prefdesk_app.background import BackgroundTask, LatestTask, with_own_store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.browse.erasing import EraseController
from prefdesk_app.pages.browse.filters import FilterBar
from prefdesk_app.pages.browse.origin import OriginController
from prefdesk_app.pages.browse.table import LISTINGS, ListingModel, ListingRows, fetch, own_listing
from prefdesk_app.pages.browse.task_view import TaskView
from prefdesk_app.pages.label.gold_dialog import offer_gold_change
from prefdesk_app.pages.page import Page
from prefdesk_app.widgets.basics import Label, button, card, column, fill, plain_table, row
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.notice import Notice


class BrowsePage(Page):
    """A table of tasks, judgements, imports or gold items, or one task in full."""

    revised = Signal(str, object)
    batch_asked = Signal(object)  # of the tasks that pass these filters

    def __init__(
        self, store: Store, annotator: Callable[[], str], actions: Actions, *, own: bool = False
    ) -> None:
        """With `own` it is the annotator's history, and shows nothing that others said."""
        super().__init__()
        self._own = own
        self._store = store
        self._annotator = annotator
        self._clock = self._change = -1
        self._keeps_place = False
        self._needs_choices = not own
        self.problem = Notice()
        self.bar = FilterBar()
        self.model = ListingModel()
        self.tabs = QTabBar()
        self.summary = Label(look="muted")
        self.tabs.setAccessibleName("What to list")
        self.tabs.setDrawBase(False)
        for listing in LISTINGS:
            self.tabs.addTab(listing.title)
        self.table = plain_table(QTableView(), "Rows")
        self.table.setModel(self.model)
        self.open_row = button("Open", self._open)
        self.withdraw = button("Withdraw", self._withdraw_row)
        self.origins = OriginController(self, store.folder, annotator)
        self.eraser = EraseController(self, store.folder, annotator)
        self.take_back = button("Take it back", self._take_back)
        self.make_batch = button("Make a batch…", lambda: self.batch_asked.emit(self.bar.filters()))
        self.reader = TaskView(store, actions, own=own)
        self.loader = LatestTask(self)
        self._choices_task = LatestTask(self)
        self.writer = BackgroundTask(self)
        self._connect()
        header = row(
            Label("History" if own else "Browse", "title"), self.tabs, None, self.make_batch, gap=24
        )
        erasing = self.eraser.erase_found, self.eraser.erase_row
        changing = self.withdraw, self.origins.button, self.take_back
        footer = row(self.summary, None, *erasing, *changing, self.open_row, gap=8)
        rows = card(column(self.table), 8, 6)
        self._rows = fill(QWidget(), column(header, self.bar, rows, footer, gap=10, grow=rows))
        stack = QWidget()
        self._stack = QStackedLayout(stack)
        self._stack.addWidget(self._rows)
        self._stack.addWidget(self.reader)
        fill(self, column(self.problem, self.eraser.notice, stack, grow=stack), 18, 12)
        self._update_buttons()
        if own:
            self.model.take(ListingRows(own_listing(annotator()), [], 0, False))
            self.take_back.hide()
            self.bar.keep_to_search()
            self.tabs.hide()
            self.withdraw.hide()
            self.make_batch.hide()

    def handlers(self) -> Handlers:
        if self._stack.currentWidget() is self.reader:
            keys = self.reader.stage.handlers().items()
            return {name: handler for name, handler in keys if not name.startswith("scroll")}
        return {"find": self.bar.query.setFocus}

    def refresh(self) -> None:
        if self.isVisible() and self._store.last_change() != self._change:
            self._reload()

    def shutdown(self) -> None:
        self.loader.drop()
        self._choices_task.drop()
        self.writer.abandon()
        self.eraser.work.abandon()
        self.origins.work.abandon()

    def start_over(self) -> None:
        """For another annotator."""
        self.model.take(ListingRows(self.model.listing, [], 0, False))
        self._stack.setCurrentWidget(self._rows)
        self._search()

    def showEvent(self, _: QShowEvent) -> None:
        if self._store.clock() != self._clock:
            self._reload()
        (
            self.reader.list if self._stack.currentWidget() is self.reader else self.bar.query
        ).setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self._stack.currentWidget() is self.reader:
            if self.reader.stage.flipped:
                self.reader.stage.show_all()
            else:
                self._show_rows()
        elif event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Return) and self.bar.query.hasFocus():
            self.table.setFocus()
        else:
            super().keyPressEvent(event)

    def _connect(self) -> None:
        self.bar.changed.connect(self._search)
        self.tabs.currentChanged.connect(lambda: self._search())
        self.table.activated.connect(lambda: self._open())
        self.table.selectionModel().selectionChanged.connect(lambda: self._update_buttons())
        self.table.verticalScrollBar().valueChanged.connect(self._scrolled)
        self.loader.finished.connect(self._take)
        self.loader.progressed.connect(lambda done: self.summary.setText(f"Indexing: {done:.0%}"))
        self._choices_task.finished.connect(self.bar.set_choices)
        self.writer.finished.connect(self._written)
        for work in (self.loader, self._choices_task, self.writer, self.origins.work):
            work.failed.connect(self._failed)
        self.eraser.ended.connect(self._reload)
        self.origins.done.connect(self._written)
        self.reader.closed.connect(self._show_rows)
        self.reader.revised.connect(self.revised)
        self.reader.retracted.connect(self._ask_retract)
        self.reader.returned.connect(self._written)
        self.reader.gold_set.connect(self._set_gold)
        self.reader.withdrawn.connect(lambda task: self._set_withdrawn("task", task, True))
        self.reader.stage.changed.connect(self.changed)
        self.reader.stage.left.connect(self.reader.list.setFocus)

    def _reload(self) -> None:
        self._clock = self._store.clock()
        self._change = self._store.last_change()
        self._search(keeps_place=True)
        self._needs_choices = not self._own
        if self._stack.currentWidget() is self.reader:
            try:
                self.reader.refresh()
            except PrefdeskError:  # it is withdrawn
                self._show_rows()

    def _search(self, *, keeps_place: bool = False) -> None:
        self._keeps_place = keeps_place
        self._load(0, len(self.model.rows) if keeps_place else 0)

    def _load(self, offset: int, least: int = 0) -> None:
        listing = (
            own_listing(self._annotator()) if self._own else LISTINGS[self.tabs.currentIndex()]
        )
        self.bar.suit(listing.noun)
        filters = self.bar.filters()
        report = self.loader.report

        def find(store: Store) -> ListingRows:
            catch_up(store.db, report)
            return fetch(store, listing, filters, offset, least)

        self.loader.submit(with_own_store(self._store.folder, find))

    def _scrolled(self, place: int) -> None:
        bar = self.table.verticalScrollBar()
        if self.model.has_more and not self.loader.busy and place >= bar.maximum() - bar.pageStep():
            self._load(self.model.fetched)

    def _start_with(self, found: ListingRows) -> None:
        """After a change from elsewhere, the chosen row stays chosen, and in its place."""
        table = self.table
        model = self.model
        is_new = found.listing.title != model.listing.title or not model.rows
        chosen = self._row() if self._keeps_place and not is_new else None
        was = table.currentIndex().row()
        top = table.verticalScrollBar().value()
        model.take(found)
        header = table.horizontalHeader()
        modes = QHeaderView.ResizeMode
        for place, width in enumerate(found.listing.columns.values()) if is_new else ():
            header.setSectionResizeMode(place, modes.Interactive if width else modes.Stretch)
            header.resizeSection(place, width)
        if chosen is None:
            table.selectRow(0)
            return
        now = model.index_of(chosen)
        if now is None:
            now = min(was, len(model.rows) - 1)
        table.selectRow(now)
        table.doItemsLayout()
        table.verticalScrollBar().setValue(top and top + now - was)

    def _take(self, found: ListingRows) -> None:
        if found.offset:
            self.model.take(found)
        else:
            self._start_with(found)
        listing = found.listing
        shown = len(self.model.rows)
        narrowed = self.bar.filters() != browse.Filters()
        nothing = f"No {listing.noun} matches." if narrowed else f"No {listing.noun}s yet."
        if listing.title == "Gold" and not narrowed:
            nothing += " Open one of your own judgements, and choose Make it gold."
        more = "The first " if self.model.has_more else ""
        self.summary.setText(more + count(shown, listing.noun) if shown else nothing)
        self._update_buttons()
        if self._needs_choices:
            self._needs_choices = False
            self._choices_task.submit(with_own_store(self._store.folder, browse.choices))

    def _row(self) -> Any:
        place = self.table.currentIndex().row()
        return self.model.rows[place] if place >= 0 else None

    def _is_withdrawn(self, found: Any) -> bool:
        return bool(getattr(found, "withdrawn", False))

    def _update_buttons(self) -> None:
        found = self._row()
        noun = "import" if self.model.listing.noun == "import" else "task"
        self.withdraw.setText(
            f"{'Restore' if self._is_withdrawn(found) else 'Withdraw'} the {noun}"
        )
        self.withdraw.setEnabled(found is not None and not self.writer.busy)
        self.take_back.setEnabled(found is not None)
        is_task = self.model.listing.noun == "task" and found is not None
        self.make_batch.setEnabled(is_task and not self._is_withdrawn(found))
        if not self._own:
            self.eraser.update_buttons(self.model.listing.title, found, self.bar.filters())
            self.origins.update_buttons(found if isinstance(found, browse.ImportRow) else None)
            self.take_back.setVisible(self.model.listing.title == "Gold")
            self.withdraw.setVisible(self.model.listing.title != "Gold")
        self.open_row.setEnabled(
            found is not None and noun == "task" and not self._is_withdrawn(found)
        )

    def _open(self) -> None:
        if self.open_row.isEnabled():
            found = self._row()
            self.reader.annotator = self._annotator()
            self._stack.setCurrentWidget(self.reader)
            self.reader.open(found.task.id, getattr(found, "judgement", None))
            self.changed.emit()

    def _show_rows(self) -> None:
        self._stack.setCurrentWidget(self._rows)
        self.table.setFocus()
        self.changed.emit()

    def _withdraw_row(self) -> None:
        found = self._row()
        if not isinstance(found, browse.ImportRow):
            self._set_withdrawn("task", found.task.id, not self._is_withdrawn(found))
        elif found.withdrawn and found.is_replaced:
            text = (
                f"A later reading of {found.file} replaced it. "
                "Both will count, until you withdraw that one."
            )
            restore = partial(self._set_withdrawn, "import", found.id, False)
            confirm(self, "Restore this import?", text, "Restore", restore)
        elif found.withdrawn:
            self._set_withdrawn("import", found.id, False)
        else:
            text = (
                f"All that only {found.file} brought leaves the queue, the exports and later runs. "
            )
            if labels := labels_on_import(self._store, found.id):
                text += f"Its tasks have {count(labels, 'judgement')} made here; "
                text += "each goes with the trajectories that it judged. "
            text += "Nothing is deleted: restoring the import brings all of it back."
            confirm(
                self,
                "Withdraw this import?",
                text,
                "Withdraw",
                lambda: self._set_withdrawn("import", found.id, True),
            )

    def _set_withdrawn(self, what: Literal["task", "import"], name: str, withdrawn: bool) -> None:
        by = self._annotator()
        where = "The filter “Withdrawn” lists it." if what == "task" else "It can be restored here."

        def write(store: Store) -> str:
            set_withdrawn(store, what, name, withdrawn, by)
            return f"The {what} is withdrawn. {where}" if withdrawn else f"The {what} is restored."

        if not self.writer.busy:
            self.status_message.emit("Withdrawing…" if withdrawn else "Restoring…")
            self.writer.start(with_own_store(self._store.folder, write))
            self._update_buttons()

    def _ask_retract(self, task: str, judgement: Judgement) -> None:
        def retract() -> None:
            self._store.add_label(task, Retract(**stamp(self._annotator(), judgement)))
            self._written("Retracted. Its history stays.")
            offer_gold_change(self, self._store, task, judgement, self._annotator())

        text = (
            f"{judgement.by or 'Its judge'}'s judgement will no longer count. "
            "It stays in the history."
        )
        confirm(self, "Retract this judgement?", text, "Retract", retract)

    def _take_back(self) -> None:
        self._set_gold(self._row().task.id, self._row().judgement, False)

    def _set_gold(self, task: str, judgement: Judgement, is_gold: bool) -> None:
        try:
            if is_gold and not judgement.is_verdict:
                from prefdesk.labeling.ruling.storing import gold_from_details  # which loads numpy

                gold_from_details(self._store, task, judgement, self._annotator())
            elif is_gold:
                gold_from_answer(self._store, task, judgement, self._annotator())
            else:
                take_back_gold(self._store, task, judgement.item or (), self._annotator())
        except (PrefdeskError, OSError) as error:
            self._failed(error)
        else:
            done = "Everyone on the roster will be asked it, with this as the right answer."
            self._written(f"It is gold. {done}" if is_gold else "It is no longer gold.")

    def _written(self, words: str) -> None:
        self.problem.hide()
        self.status_message.emit(words)
        self._reload()

    def _failed(self, error: Exception) -> None:
        self.problem.show_failure("That did not work.", describe(error))
        self._update_buttons()
