"""Where the annotator is: the question and the progress, or why there is nothing to label."""

import time
from functools import partial
from html import escape
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.study.rubric_review import RubricRequest
from prefdesk.labeling.answers import answer_words
from prefdesk.labeling.empty_queue import why_no_item
from prefdesk.labeling.progress import LabelCount, tally
from prefdesk.labeling.session import LabelSession
from prefdesk.store.joining import is_joining
from prefdesk.store.store import Store
from prefdesk.system.settings import load_settings
from prefdesk.system.wording import count, duration
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.widgets.basics import (
    EmptyState,
    Label,
    action_button,
    column,
    fill,
    progress_bar,
    restyle,
    row,
)

_RECOUNT_SECONDS = 30
_JOINING = "Your first item appears here by itself, before all of the labels have arrived."


class LabelHeader(QWidget):
    """The question, the Back and Next links, and the count of labelled items."""

    def __init__(self, project: Path, actions: Actions, links: QWidget) -> None:
        super().__init__()
        self._project = project
        self._session: LabelSession | None = None
        self._counted: LabelCount | None = None
        self._due = 0.0
        self.question = Label(look="title", wrap=True)
        self._earlier = Label(look="muted")
        self.question.setMinimumWidth(200)
        self.tally = Label(look="muted")
        self._bar = progress_bar("Items labelled")
        self.queue = Label(look="hint")
        self._counter = LatestTask(self)
        self._counter.finished.connect(self._take_count)
        back = action_button("‹ Back", actions["back"], "link")
        forward = action_button("Next ›", actions["forward"], "link")
        line = row(
            self.question,
            self._earlier,
            self.queue,
            links,
            action_button("Flag…", actions["flag"], "link"),
            back,
            forward,
            self.tally,
            gap=8,
            grow=self.question,
        )
        fill(self, column(line, self._bar, gap=6))

    def recount(self, session: LabelSession) -> None:
        if session is not self._session:
            self._session = session
            self._counted = None
        self._due = time.monotonic() + _RECOUNT_SECONDS
        counting = partial(tally, annotator=session.annotator)
        self._counter.submit(with_own_store(self._project, counting))

    def follow(self, session: LabelSession) -> None:
        """Others' labels change a member's total too, but seldom enough to count now and then."""
        is_due = time.monotonic() > self._due and not self._counter.busy
        counted = self._counted
        if is_due and session.roster and counted and session.writer.is_outdated(counted):
            self.recount(session)

    def shutdown(self) -> None:
        self._counter.drop()

    def show_item(self, question: str, answer: str | None, settings: ProjectSettings) -> None:
        self.question.setText(question)
        words = (
            "Answered"
            if answer == "save"
            else f"You answered: {answer_words(answer, settings)}"
            if answer
            else ""
        )
        self._earlier.setText(words)
        self._show_count()

    def show_queue(self, state: str, why_off: str) -> None:
        about = why_off or "A quick model picks most pairs: those that it would learn most from."
        self.queue.setText(state)
        self.queue.setToolTip(f"<p>{escape(about)}</p>")

    def _take_count(self, counted: LabelCount) -> None:
        self._counted = counted
        self._show_count()

    def _show_count(self) -> None:
        if self._session is None or self._counted is None:
            self.tally.clear()
            return
        done = self._session.writer.done(self._counted)
        pace = self._session.pace
        total = max(done, self._counted.total)
        speed = f" · {duration(max(pace, 1))} each" if pace is not None else ""
        self.tally.setText(f"{done:,} of {total:,}{speed}")
        self._bar.setRange(0, max(total, 1))
        self._bar.setValue(done)


class NoItemView(EmptyState):
    """Takes the item's place when there is none, and says why."""

    def __init__(self, actions: Actions) -> None:
        back = action_button("Look back", actions["back"])
        import_ = action_button("Import a file", actions["import"])
        runs = action_button("Go to Runs", actions["runs_page"], "primary")
        rename = action_button("Change annotator…", actions["annotator"])
        write = action_button("Write the next", actions["next_rubric"], "primary")
        super().__init__(write, runs, import_, rename, back)
        self.write = write
        self._back = back
        self._import = import_
        self._runs = runs
        self._rename = rename

    def explain(self, store: Store, session: LabelSession) -> None:
        self.write.hide()
        if is_joining(store):
            for each in (self._back, self._import, self._runs, self._rename):
                each.hide()
            self.say("Getting your team's work…", _JOINING)
            return
        roster = session.roster
        name = session.annotator
        tasks = 0 if session.is_searching else store.task_count()
        leads = not roster.restricts(name) and not session.is_searching
        is_kept_out = leads and load_settings(forgiving=True).annotator_mode
        leads = leads and not is_kept_out
        self._back.setVisible(session.can_go_back)
        self._runs.setVisible(leads and bool(tasks))
        self._import.setVisible(leads)
        self._rename.setVisible(bool(roster) and not roster.find(name))
        restyle(self._import, "look", "" if tasks else "primary")
        title, text = why_no_item(session, tasks)
        waiting = "New items appear here by themselves, once your team has shared them."
        self.say(title, waiting if is_kept_out and not roster else text)
        if not session.is_searching and store.events.of(RubricRequest):
            self._offer_rubrics(store, name)

    def _offer_rubrics(self, store: Store, name: str) -> None:
        from prefdesk.labeling.rubric_writing.requests import rubrics_to_write

        if owed := len(rubrics_to_write(store, name)):
            tasks = count(owed, "task")
            self.say("You have rubrics to write", f"You are asked for a rubric for {tasks}.")
            self.write.show()
