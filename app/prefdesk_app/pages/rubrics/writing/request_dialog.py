"""The dialog in which a lead asks for a rubric for each of some tasks."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.rubric_writing.requests import request_rubrics, tasks_to_request
from prefdesk.store.queries.browse import Filters
from prefdesk.store.store import Store
from prefdesk.system.wording import count
from prefdesk_app.background import BackgroundTask, with_own_store
from prefdesk_app.widgets.basics import Label, restyle, row
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, TextField, line_field, titled


class RubricRequestDialog(Dialog):
    """Asks which tasks need a rubric, and who is to write them."""

    requested = Signal(str)  # what was done, in words

    def __init__(self, parent: QWidget, store: Store, lead: str) -> None:
        super().__init__(parent, "Ask for a rubric for each task")
        self._store = store
        self._lead = lead
        self.setMinimumWidth(560)
        self.query = line_field("Tasks with the words", hint="Any")
        self.source = line_field("From the source", hint="Any")
        names = {batch.name: batch.name for batch in store.batches().all}
        self.batch = ComboBox("In the batch", {"": "Any, or none"} | names)
        self.limit = line_field("At most this many tasks", "50")
        self.people = line_field("Writers", hint="Everyone with a share, or names with commas")
        self.writers = line_field("Rubrics for each task", "1")
        self.instructions = TextField("Instructions", 3, "Such as: three to six criteria")
        self.problem = Label(look="error", wrap=True)
        self._work = BackgroundTask(self)
        self._work.finished.connect(self._request)
        self._work.failed.connect(self._refuse)
        self.finished.connect(self._work.abandon)
        about = "The tasks are dealt among the writers. Their rubrics come to your Inbox."
        which = [self.query, self.source, *([self.batch] if names else [])]
        lines: list[Sequence[QWidget]] = [which, [self.people], [self.limit, self.writers]]
        self.lay_out(
            Label(about, "muted", wrap=True),
            *(row(*(titled(field.accessibleName(), field) for field in line)) for line in lines),
            titled("Instructions", self.instructions),
            self.problem,
            verb="Ask",
        )
        self.accept_on_ctrl_enter()

    def accept(self) -> None:
        if self._work.busy:
            return
        filters = Filters(
            query=self.query.text().strip(),
            source=self.source.text().strip(),
            batch=self.batch.value,
        )
        limit = _whole(self.limit.text())
        report = self._work.report

        def find(store: Store) -> list[str]:
            return tasks_to_request(store, filters, limit, lambda: report(0))

        restyle(self.problem, "look", "muted").setText("Looking for the tasks…")
        self._work.start(with_own_store(self._store.folder, find))

    def _request(self, tasks: list[str]) -> None:
        people = [name.strip() for name in self.people.text().split(",") if name.strip()]
        writers = _whole(self.writers.text())
        instructions = self.instructions.typed()
        try:
            request_rubrics(self._store, self._lead, tasks, people, writers, instructions)
        except (PrefdeskError, OSError) as error:
            self._refuse(error)
            return
        self.requested.emit(f"Asked for rubrics for {count(len(tasks), 'task')}")
        super().accept()

    def _refuse(self, error: Exception) -> None:
        restyle(self.problem, "look", "error").setText(describe(error))


def _whole(text: str) -> int:
    """0 if it is no number, which is then refused with the range that is allowed."""
    digits = text.strip().replace(",", "")
    return int(digits) if digits.isdecimal() and len(digits) < 9 else 0
