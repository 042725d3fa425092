"""The Label page: an item, and the keys that judge it."""

from contextlib import suppress
from functools import partial

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PySide6.QtWidgets import QDialog, QSplitter, QStackedLayout, QWidget

from prefdesk.errors import PrefdeskError
from prefdesk.labeling.descriptions import form_question
from prefdesk.labeling.session import LabelSession
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.feedback.item_notice import ItemFeedbackNotice, ask_flag
from prefdesk_app.pages.label.active_queue import ActiveQueueUpdater
from prefdesk_app.pages.label.answer_bar import AnswerBar
from prefdesk_app.pages.label.checks import AnswerChecks
from prefdesk_app.pages.label.commands import LabelCommands
from prefdesk_app.pages.label.corrections import ask_correction, correctable_step
from prefdesk_app.pages.label.dialogs import CriterionDialog, GuidelinesDialog
from prefdesk_app.pages.label.guards import REPLACED, InterruptionNotice, NewItemGuard
from prefdesk_app.pages.label.header import LabelHeader, NoItemView
from prefdesk_app.pages.label.missing import MissingParts
from prefdesk_app.pages.label.region_tools import RegionTools
from prefdesk_app.pages.label.side_column import SideColumn
from prefdesk_app.pages.label.side_controls import SideControls
from prefdesk_app.pages.page import Page
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import column, fill

# A longer search for the next item goes on between the window's events.
_SEARCH_TIMEOUT_SECONDS = 0.05


class LabelPage(Page):
    """Shows a `LabelSession`'s current item, and keeps it in step with the project.

    `LabelCommands` turns actions into calls on that session.
    `prefdesk.labeling` describes a label's way from here to the store.
    """

    def __init__(
        self,
        store: Store,
        annotator: str,
        actions: Actions,
        inference: InferenceClient,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self.session = LabelSession(store, annotator, search_timeout=_SEARCH_TIMEOUT_SECONDS)
        self._store = store
        self._item: object = None
        self.setAccessibleName("Label page")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)

        self.guard = NewItemGuard(self)
        self.interruption = InterruptionNotice()
        self.feedback = ItemFeedbackNotice()
        self.stage = Stage(store.media, actions)
        self.commands = LabelCommands(
            lambda: self.session, self._show, self.stage, actions, self.guard
        )
        self.problem = self.commands.problem
        self.side_column = SideColumn(self.stage, actions)
        self.panel = self.side_column.panel
        self.note = self.panel.note
        self.header = LabelHeader(store.folder, actions, self.side_column.links)
        self.region_tools = RegionTools(self.stage, actions, self.commands.change)
        self.checks = AnswerChecks(self, store, lambda: self.session, self.stage, self.region_tools)
        self._answer_bar = AnswerBar(self.stage, actions, self.checks)
        self.board = self._answer_bar.board
        self.answers = self._answer_bar.buttons
        self.side_controls = SideControls(self.stage, self.checks)
        self.missing = MissingParts(
            self.stage, actions, self.side_column, self.side_controls, self.region_tools
        )
        self.active_queue = ActiveQueueUpdater(inference, self)
        self.active_queue.status_message.connect(self.header.show_queue)
        self._searching = QTimer(self, singleShot=True, interval=0)
        self._searching.timeout.connect(self._search)
        self._connect()
        # From the outside in: Qt restyles all that is in a widget whenever that gets a new parent.
        stack = QWidget()
        fill(self, column(self.problem, self.interruption, stack, grow=stack), 18, 12)
        self._stack = QStackedLayout(stack)
        self._item_view = QWidget()
        self._stack.addWidget(self._item_view)
        above = QSplitter(self._item_view, childrenCollapsible=False, handleWidth=14)
        above.setProperty("look", "plain")
        main = QWidget()
        above.addWidget(main)
        fill(
            main,
            column(
                self.header, self.feedback, self.stage, self.region_tools, gap=8, grow=self.stage
            ),
        )
        above.addWidget(self.side_column)
        above.setSizes([2300, 1000])  # shares, where the column is free to grow
        fill(self._item_view, column(above, self.missing, self._answer_bar, gap=8, grow=above))
        self.empty = NoItemView(actions)
        self._stack.addWidget(self.empty)
        self.header.recount(self.session)
        self._show()
        self.guard.release()

    def handlers(self) -> Handlers:
        session = self.session
        found = self.commands.handlers()
        if session.project_settings.guidelines.strip():
            found["guidelines"] = lambda: GuidelinesDialog(
                self, session.project_settings.guidelines
            ).open()
        if session.current is None:
            return found
        if self.panel.can_grade:
            found["grade"] = partial(self.side_column.enter, self.panel.grid)
        if self.panel.questions.fields:
            found["questions"] = lambda: self.side_column.enter(self.panel.questions.first_open)
        if correctable_step(session, self.stage.side) is not None:
            found["correct"] = self._ask_correction
        found |= self.stage.handlers() | self.region_tools.handlers() | {
            "note": partial(self.side_column.enter, self.note),
            "criterion": lambda: CriterionDialog(self, self.commands.add_criterion).open(),
            "flag": self._ask_flag,
            "panel": self.side_column.toggle,
        }  # fmt: skip
        return self.checks.guarded(found)

    def refresh(self) -> None:
        with suppress(PrefdeskError, OSError):  # saving the label itself will say what is wrong
            self.session.save_drafts()
        self.active_queue.follow(self.session)
        self.header.follow(self.session)
        # What is typed in one of our dialogs is about the item behind it, which must stay,
        # unless it was erased. The dialog may quote it, so that goes too.
        dialogs = [dialog for dialog in self.findChildren(QDialog) if dialog.isVisible()]
        if not dialogs:
            self.reopen()
        elif self.session.is_current_erased:
            for dialog in reversed(dialogs):
                dialog.reject()
            self.reopen()
            self.interruption.hold_keys()

    def shutdown(self) -> None:
        self.commands.commit_draft()
        self._searching.stop()
        self.header.shutdown()
        self.active_queue.shutdown()

    def reopen(self) -> None:
        """Takes in what another page, or another machine, has changed."""
        before = self.session.current
        if self.session.refresh():
            self.header.recount(self.session)
            item = self._item
            typing_in = self.panel.typing_in
            lost = self.panel.lost.text()
            self._show()
            if self.panel.lost.text() not in ("", lost):  # the panel may be hidden
                self.status_message.emit(self.panel.lost.text())
            if typing_in and (item, typing_in) != (self._item, self.panel.typing_in):
                self.interruption.hold_keys()
            if before and item != self._item:
                self._tell_replaced(before)
        elif self.session.is_searching:
            self._searching.start()

    def open_item(self, task: str, shown: tuple[str, ...]) -> None:
        self.commands.move(partial(self.session.open, task, shown), "")

    def open_requests(self) -> None:
        self.commands.apply(self.session.yield_to_requests, "")

    def change_annotator(self, annotator: str) -> None:
        self.commands.commit_draft()
        self.session = LabelSession(self._store, annotator, search_timeout=_SEARCH_TIMEOUT_SECONDS)
        self.header.recount(self.session)
        self._show()

    def showEvent(self, _: QShowEvent) -> None:
        self.setFocus()
        self.session.stopwatch.set_running(True)

    def hideEvent(self, _: QHideEvent) -> None:
        self.session.stopwatch.set_running(False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape or not self.session.current:
            super().keyPressEvent(event)
        elif not self.region_tools.escape():
            self.stage.show_all()

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.WindowActivate, QEvent.Type.WindowDeactivate):
            self.session.stopwatch.set_running(self.isVisible() and self.isActiveWindow())
        return super().event(event)

    def _connect(self) -> None:
        self.commands.status_message.connect(self.status_message)
        self.commands.applied.connect(self.checks.offer_gold_changes)
        self.side_column.left_empty.connect(self.setFocus)
        self.stage.left.connect(self.setFocus)
        self.stage.failed.connect(self._show)
        self.side_controls.edit_clicked.connect(self._ask_correction)
        self.side_controls.reviewed_clicked.connect(self.region_tools.toggle_reviewed)
        self.stage.changed.connect(lambda: self._answer_bar.show_ranks(self.session.current))
        self.stage.changed.connect(self.changed)
        self.region_tools.changed.connect(self.changed)
        self.region_tools.status_message.connect(self.status_message)
        self.board.placed.connect(self.commands.place)
        self.panel.grid.graded.connect(self.commands.change)
        self.panel.grid.left.connect(self.setFocus)
        self.panel.grid.refused.connect(self.status_message)
        self.interruption.left.connect(self.setFocus)
        self.panel.regraded.connect(lambda: self.commands.apply(self.session.regrade, ""))
        self.note.left.connect(self._leave_note)
        self.note.textChanged.connect(lambda: self.commands.draft_note(self.note.typed()))
        self.note.textChanged.connect(self._show_missing)
        self.panel.questions.chosen.connect(self.commands.respond)
        self.panel.questions.typed.connect(self.commands.draft_response)
        self.panel.questions.typed.connect(self._show_missing)
        self.panel.questions.left.connect(self._leave_note)
        self.commands.incomplete.connect(self._point_at_missing)

    def _show_missing(self) -> None:
        self.missing.show_missing(self.session.missing)

    def _point_at_missing(self) -> None:
        self._show_missing()
        if shown := self.session.current:
            self.missing.turn_to(shown, self.session.missing)

    def _tell_replaced(self, before: CurrentItem) -> None:
        if not self.problem.isHidden():  # trying again would now answer another item
            self.problem.show_failure("That was not saved.", REPLACED)
        if self.isVisible():
            self.status_message.emit(REPLACED)
            if before.annotation.ranks and not before.answer:
                self.interruption.hold_keys()

    def _search(self) -> None:
        self.session.search()
        if self.session.is_searching:
            self._searching.start()
        else:
            self._show()

    def _leave_note(self) -> None:
        self.setFocus()
        self.side_column.leave()
        self.commands.commit_draft()

    def _ask_flag(self) -> None:
        def sent() -> None:
            self.reopen()
            self.status_message.emit("Saved. It goes to your leads with the next sync.")

        ask_flag(self, self._store, self.session, sent, lambda: self.handlers()["skip"]())

    def _ask_correction(self) -> None:
        ask_correction(self, self.session, self.stage.side, self.commands.change)

    def _show(self) -> None:
        shown = self.session.current
        project_settings = self.session.project_settings
        item = shown and (shown.task.id, shown.ids, shown.mode)
        is_new_item = item != self._item
        self._item = item
        self.commands.is_drawn = False
        if is_new_item and self.panel.typing_in:
            self.setFocus()
        self._stack.setCurrentWidget(self._item_view if shown else self.empty)
        if shown is None:
            self.empty.explain(self._store, self.session)
            if self.session.is_searching:
                self._searching.start()
            self.changed.emit()
            return
        self.header.show_item(
            form_question(shown.sides, shown.mode, project_settings), shown.answer, project_settings
        )
        self.feedback.show_item(self.session)
        self.stage.show_item(shown.task, shown.sides, project_settings.earlier_turns)
        if is_new_item and shown.mode == "ranking" and len(shown.sides) == 2:
            self.stage.pick(0)  # the stage lights neither side of a pair
        self.side_column.show_item(shown, project_settings, is_new_item=is_new_item)
        self.panel.grid.setEnabled(self.checks.allows("grade"))
        self._answer_bar.show_item(shown, project_settings)
        self.side_controls.show_item(self.session)
        self.region_tools.show_annotation(
            shown.annotation, project_settings, is_new_item=is_new_item
        )
        self._show_missing()
        self.commands.is_drawn = True
        if is_new_item:
            self.guard.start()
