"""Returned work: for a lead in the Inbox, and for the annotator whom it went back to."""

from collections.abc import Callable
from functools import partial

from prefdesk.domain.judgement import Judgement
from prefdesk.labeling.descriptions import local_time
from prefdesk.labeling.feedback.words import TitledText, answer_passage
from prefdesk.labeling.lettering import letters
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import (
    ReturnedWork,
    answer_on,
    returned_labels,
    returned_work,
    take_back_return,
)
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.feedback.dialogs import ask_return
from prefdesk_app.pages.feedback.item_source import ItemEntrySource
from prefdesk_app.pages.sources import SourceEntry
from prefdesk_app.widgets.basics import button, single_click

_STATES = {
    "open": "not answered yet",
    "answered": "answered again",
    "taken back": "taken back",
    "withdrawn": "withdrawn",
}


class ReturnSource(ItemEntrySource):
    """The base of both views: the comment, the answer that was returned, and the new one."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.returns: dict[str, ReturnedWork] = {}
        self.chosen: ReturnedWork | None = None
        self.new_answer: list[Judgement] = []

    def open_return(self, key: str) -> ReturnedWork:
        if self.chosen and self.chosen.event.id != key:
            self.problem.hide()
        returned = self.chosen = self.returns[key]
        event = returned.event
        passages = [TitledText(f"{event.by} · {local_time(event.at)}", event.comment)]
        self.new_answer = []
        if task_data := self.show_item(event.task, event.shown):
            before = returned_labels(self.store, event)
            passages.append(answer_passage(self.store, "What was returned", before, event.shown))
            if returned.state != "taken back":
                self.new_answer = answer_on(task_data, event.to, returned.item)
            if self.new_answer:
                passages.append(answer_passage(self.store, "Now", self.new_answer, event.shown))
            self.show_marks(self.new_answer or before)
        self.passages.show_passages(passages)
        return returned


class InboxReturns(ReturnSource):
    """All that leads have returned. An open return can be taken back."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.take_back = single_click(button("Take the return back", self._take_back))
        self.again = button("Return it again…", self._ask_again)
        self.controls.addWidget(self.take_back)
        self.controls.addWidget(self.again)

    def entries(self) -> list[SourceEntry]:
        self.returns = {each.event.id: each for each in returned_work(self.store)}
        return [
            SourceEntry(
                key,
                each.event.comment,
                f"Returned to {each.event.to} · {_STATES[each.state]}",
                each.event.at,
            )
            for key, each in self.returns.items()
        ]

    def show_entry(self, key: str) -> None:
        returned = self.open_return(key)
        self.heading.setText(f"Returned to {returned.event.to}, {_STATES[returned.state]}")
        self.take_back.setVisible(returned.state == "open")
        self.again.setVisible(bool(self.new_answer))

    def _take_back(self) -> None:
        if self.chosen:
            write = partial(take_back_return, self.store, self.chosen, self.person())
            self.attempt(write, "The answer counts again, as it was given.")

    def _ask_again(self) -> None:
        if self.chosen and self.new_answer:
            event = self.chosen.event
            here = letters(event.shown)
            lead = self.person()
            ask_return(self, self.store, event.task, self.new_answer[0], lead, here, self.written)


class OwnReturns(ReturnSource):
    """What was returned to the annotator. An open one waits until it is answered again."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.answer_again = button("Answer it again", self._open, "primary")
        self.controls.addWidget(self.answer_again)

    def entries(self) -> list[SourceEntry]:
        self.returns = {each.event.id: each for each in returned_work(self.store, self.person())}
        return [
            SourceEntry(
                key,
                each.event.comment,
                f"Returned · {_STATES[each.state]}",
                each.event.at,
                each.state == "open",
            )
            for key, each in self.returns.items()
        ]

    def show_entry(self, key: str) -> None:
        returned = self.open_return(key)
        self.heading.setText("Returned to you")
        self.answer_again.setVisible(returned.state == "open")
        self.note_read([key])

    def _open(self) -> None:
        if self.chosen:
            self.revised.emit(self.chosen.event.task, self.chosen.event.shown)
