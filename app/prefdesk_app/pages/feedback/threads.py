"""Flags and questions with their replies: for a lead in the Inbox, and for their author."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut

from prefdesk.domain.gold import requested_gold
from prefdesk.domain.judgement import Judgement, item_of
from prefdesk.domain.roster import name_key
from prefdesk.domain.study.feedback import FLAG_REASONS
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.descriptions import local_time
from prefdesk.labeling.feedback.words import TitledText, answer_passage, thread_passages
from prefdesk.labeling.lettering import letters
from prefdesk.store.store import Store
from prefdesk.store.withdrawals import set_withdrawn
from prefdesk.study.feedback import threads
from prefdesk.study.feedback.news import read_ids
from prefdesk.study.feedback.returns import answer_on
from prefdesk.study.feedback.threads import FlagThread
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.feedback.dialogs import ask_return
from prefdesk_app.pages.feedback.item_source import ItemEntrySource
from prefdesk_app.pages.sources import SourceEntry
from prefdesk_app.widgets.basics import Label, button, key_name, row, single_click
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.fields import TextField

_GOLD = "This is a gold item. Reply as to any other, and keep its answer to yourself."


class ThreadSource(ItemEntrySource):
    """The base of both views: a thread, and a field for the next message.

    What is typed there is kept for each thread, across a restart too.
    """

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.threads: dict[str, FlagThread] = {}
        self.thread_shown: FlagThread | None = None
        self._typed_by = ""
        self._unsaved: dict[tuple[str, str, str], str] = {}  # by person, task and flag
        self.text = TextField(
            "Your message", 4, f"Your message. {key_name('Ctrl+Enter')} sends it."
        )
        self.text.textChanged.connect(self._take_text)
        self.send = single_click(button("Send", self._send, "primary"))
        for key in ("Ctrl+Return", "Ctrl+Enter"):
            shortcut = QShortcut(QKeySequence(key), self.text)
            shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
            shortcut.activated.connect(self._send)
        self.controls.addWidget(self.text)

    def write(self, thread: FlagThread, text: str) -> None:
        raise NotImplementedError

    def open_thread(self, key: str) -> FlagThread:
        thread = self.threads[key]
        before = self.thread_shown
        self.thread_shown = thread
        if not before or (before.flag.id, self._typed_by) != (key, name_key(self.person())):
            self._typed_by = name_key(self.person())
            self.problem.hide()
            self.text.show_text(self._typed().get((self._typed_by, thread.flag.task, key), ""))
        self.heading.setText(FLAG_REASONS[thread.flag.reason])
        self.note_read(message.id for message in thread.messages)
        return thread

    def refresh(self) -> None:
        if self._unsaved:
            typed = self._typed().items()
            saved = [{"by": by, "task": t, "flag": f, "text": x} for (by, t, f), x in typed if x]
            with suppress(PrefdeskError, OSError):  # sending it will say what is wrong
                self.store.set_local("unsent messages", saved)
                self._unsaved.clear()

    def shutdown(self) -> None:
        self.refresh()

    def _typed(self) -> dict[tuple[str, str, str], str]:
        saved = self.store.local("unsent messages") or []
        return {(e["by"], e["task"], e["flag"]): e["text"] for e in saved} | self._unsaved

    def _take_text(self) -> None:
        if self.thread_shown:
            flag = self.thread_shown.flag
            self._unsaved[self._typed_by, flag.task, flag.id] = self.text.typed()

    def _send(self) -> None:
        def send() -> None:
            assert self.thread_shown is not None
            self.write(self.thread_shown, self.text.typed())
            self.text.clear()

        self.attempt(send, "Saved. It goes out with the next sync.")


class InboxThreads(ThreadSource):
    """Everyone's flags and questions. A lead replies, closes, returns the answer or withdraws."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._answer: list[Judgement] = []
        self.send.setText("Reply")
        self.gold = Label(_GOLD, "hint", wrap=True)
        self.close_thread = single_click(button("Close", self._close))
        self.close_thread.setAccessibleDescription("Takes it off the list without a reply.")
        self.return_answer = button("Return their answer…", self._ask_return, "link")
        self.withdraw = button("Withdraw the task…", self._ask_withdraw, "link")
        self.controls.insertWidget(0, self.gold)
        self.controls.addLayout(row(self.send, self.close_thread, gap=8))
        self.controls.addLayout(row(self.return_answer, None))
        self.controls.addLayout(row(self.withdraw, None))

    def entries(self) -> list[SourceEntry]:
        self.threads = {thread.flag.id: thread for thread in threads.flag_threads(self.store)}
        return [
            SourceEntry(
                key,
                thread.flag.text or FLAG_REASONS[thread.flag.reason],
                " · ".join([thread.flag.by, _noun(thread).lower(), thread.state]),
                thread.messages[-1].at,
                bool(thread.unanswered),
            )
            for key, thread in self.threads.items()
        ]

    def show_entry(self, key: str) -> None:
        thread = self.open_thread(key)
        flag = thread.flag
        item = item_of(flag.shown)
        task_data = self.show_item(flag.task, flag.shown)
        self._answer = answer_on(task_data, flag.by, item) if task_data else []
        passages: list[TitledText] = []
        if self._answer:
            passages = [answer_passage(self.store, "Their answer", self._answer, flag.shown)]
        if task_data:
            self.show_marks(self._answer)
        self.passages.show_passages([*passages, *thread_passages(thread)], at_end=True)
        self.gold.setVisible(bool(task_data and item in requested_gold(task_data.requests)))
        self.close_thread.setEnabled(bool(thread.unanswered))
        self.return_answer.setVisible(bool(self._answer))
        self.withdraw.setVisible(task_data is not None)

    def write(self, thread: FlagThread, text: str) -> None:
        threads.reply(self.store, thread, self.person(), text)

    def _close(self) -> None:
        if thread := self.thread_shown:
            self.attempt(partial(threads.close, self.store, thread, self.person()), "Closed")

    def _ask_return(self) -> None:
        if self.thread_shown and self._answer:
            flag = self.thread_shown.flag
            here = letters(flag.shown)
            lead = self.person()
            ask_return(self, self.store, flag.task, self._answer[0], lead, here, self.written)

    def _ask_withdraw(self) -> None:
        if self.thread_shown:
            task = self.thread_shown.flag.task
            write = partial(set_withdrawn, self.store, "task", task, True, self.person())
            text = "It leaves everyone’s queue, the exports and later runs. Browse can restore it."
            withdraw = partial(self.attempt, write, "The task is withdrawn.")
            confirm(self, "Withdraw this task?", text, "Withdraw", withdraw)


class OwnThreads(ThreadSource):
    """An annotator's own flags and questions, with the leads' replies."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._read: set[str] = set()
        self.open_item = button("Open the item", self._open)
        self.controls.addLayout(row(self.send, self.open_item, gap=8))

    def begin_visit(self) -> None:
        self._read = read_ids(self.store, self.person())

    def entries(self) -> list[SourceEntry]:
        own = threads.flag_threads(self.store, self.person())
        self.threads = {thread.flag.id: thread for thread in own}
        return [
            SourceEntry(
                key,
                thread.flag.text or FLAG_REASONS[thread.flag.reason],
                " · ".join([_noun(thread), thread.state, local_time(thread.messages[-1].at)[:10]]),
                thread.messages[-1].at,
                any(reply.id not in self._read for reply in thread.replies),
            )
            for key, thread in self.threads.items()
        ]

    def show_entry(self, key: str) -> None:
        thread = self.open_thread(key)
        task_data = self.show_item(thread.flag.task, thread.flag.shown)
        self.passages.show_passages(thread_passages(thread), at_end=True)
        self.open_item.setEnabled(task_data is not None)

    def write(self, thread: FlagThread, text: str) -> None:
        threads.follow_up(self.store, thread, text)

    def _open(self) -> None:
        if self.thread_shown:
            self.revised.emit(self.thread_shown.flag.task, self.thread_shown.flag.shown)


def _noun(thread: FlagThread) -> str:
    return "Question" if thread.flag.reason == "question" else "Flag"
