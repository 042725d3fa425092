"""Where the annotator is: the question and the progress, or why there is nothing to label."""

from html import escape
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.labeling.answers import ANSWERS
from prefdesk.labeling.progress import Tally, tally
from prefdesk.labeling.session import LabelSession
from prefdesk.store.store import Store
from prefdesk.wording import count, duration
from prefdesk_app.actions import Actions
from prefdesk_app.background import Latest
from prefdesk_app.widgets.basics import (
    Empty,
    Label,
    action_button,
    column,
    fill,
    progress_bar,
    restyle,
    row,
)


class Header(QWidget):
    def __init__(self, project: Path, actions: Actions) -> None:
        super().__init__()
        self._project = project
        self._session: LabelSession | None = None
        self._counted: Tally | None = None
        self.question, self._earlier = Label(look="title", wrap=True), Label(look="muted")
        self.question.setMinimumWidth(200)
        self.tally, self._bar = Label(look="muted"), progress_bar("Items labelled")
        self.queue = Label(look="hint")
        self._counter = Latest(self)
        self._counter.finished.connect(self._take_count)
        back = action_button("‹ Back", actions["back"], "link")
        forward = action_button("Next ›", actions["forward"], "link")
        line = row(
            self.question,
            self._earlier,
            self.queue,
            back,
            forward,
            self.tally,
            gap=8,
            grow=self.question,
        )
        fill(self, column(line, self._bar, gap=6))

    def recount(self, session: LabelSession) -> None:
        project, annotator = self._project, session.annotator
        if session is not self._session:
            self._session, self._counted = session, None

        def count_all() -> Tally:
            with Store(project) as store:
                return tally(store, annotator)

        self._counter.ask(count_all)

    def shut(self) -> None:
        self._counter.drop()

    def show_item(self, question: str, answer: str | None) -> None:
        self.question.setText(question)
        words = (
            "Answered"
            if answer == "save"
            else f"You answered: {ANSWERS[answer].words}"
            if answer
            else ""
        )
        self._earlier.setText(words)
        self._show_count()

    def show_queue(self, state: str, why_off: str) -> None:
        about = why_off or "A quick model picks most pairs: those that it would learn most from."
        self.queue.setText(state)
        self.queue.setToolTip(f"<p>{escape(about)}</p>")

    def _take_count(self, counted: Tally) -> None:
        self._counted = counted
        self._show_count()

    def _show_count(self) -> None:
        if self._session is None or self._counted is None:
            self.tally.clear()
            return
        done, pace = self._session.done(self._counted), self._session.pace
        total = max(done, self._counted.total)
        speed = f" · {duration(max(pace, 1))} each" if pace is not None else ""
        self.tally.setText(f"{done:,} of {total:,}{speed}")
        self._bar.setRange(0, max(total, 1))
        self._bar.setValue(done)


class Finished(Empty):
    def __init__(self, actions: Actions) -> None:
        back = action_button("Look back", actions["back"])
        import_ = action_button("Import a file", actions["import"])
        runs = action_button("Go to Runs", actions["runs_page"], "primary")
        super().__init__(runs, import_, back)
        self._back, self._import, self._runs = back, import_, runs

    def explain(self, store: Store, session: LabelSession) -> None:
        tasks = store.task_count()
        self._back.setVisible(session.can_go_back)
        self._runs.setVisible(bool(tasks))
        restyle(self._import, "look", "" if tasks else "primary")
        if session.can_go_back:
            self.say(
                "Nothing is left to label",
                "You have been through all that the project asks for. On the Runs page, train a "
                "reward model or sample more replies.",
            )
        elif tasks:
            self.say(
                "No pairs to label yet",
                f"The project has {count(tasks, 'prompt')}, and none with two replies. "
                "A sample run, on the Runs page, answers them; its pairs come here as it goes.",
            )
        else:
            self.say(
                "Nothing to label yet",
                "Import prompts or pairs of replies, or drop a file here. "
                "Prefdesk reads its own format and TRL's, as JSON or JSON Lines.",
            )
