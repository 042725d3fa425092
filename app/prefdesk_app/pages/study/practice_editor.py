"""The dialog in which a lead picks an item to teach with, answers it, and says why."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QListWidget, QStackedWidget, QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.judgement import Item
from prefdesk.domain.study.teaching import TeachingItem, TeachingPurpose
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.descriptions import opening_words
from prefdesk.labeling.teaching.candidates import items_of, known_answer, teachable_tasks
from prefdesk.store.queries.browse import Filters
from prefdesk.store.queries.items import trajectory_ids
from prefdesk.store.search import catch_up
from prefdesk.store.store import Store
from prefdesk.study.teaching.editing import teach_item
from prefdesk.study.teaching.syllabus import Syllabus
from prefdesk_app.background import LatestTask, with_own_store
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.teaching.dialog_actions import DialogActions
from prefdesk_app.pages.teaching.item_view import TeachingItemView
from prefdesk_app.widgets.basics import (
    EmptyState,
    Label,
    card,
    column,
    fill,
    key_name,
    restyle,
    row,
)
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, TextField, line_field

PURPOSES = {"example": "Worked example", "practice": "Practice item"}
_CHANGES_USE = {
    "example": "This is a practice item. As an example, it leaves the round.",
    "practice": "This is a worked example, so annotators may know its answer.",
}
_LISTS_KEYS = ("scroll_up", "scroll_down", "to_start", "to_end")


class TeachingItemDialog(Dialog):
    """Adds a teaching item, or edits one. What was entered for an item stays while it is open."""

    def __init__(
        self,
        parent: QWidget,
        store: Store,
        lead: str,
        purpose: TeachingPurpose,
        editing: TeachingItem | None = None,
    ) -> None:
        super().__init__(
            parent, f"{'Edit the' if editing else 'Add a'} {PURPOSES[purpose].lower()}"
        )
        self._store = store
        self._lead = lead
        self._purpose = purpose
        self._found: list[Task] = []
        self._items: list[Item] = []
        self._task = ""
        self._on_show: tuple[str, Item] | None = None
        self._opened_as = Annotation()
        self._entered: dict[tuple[str, Item], tuple[Sequence[str], Annotation]] = {}
        self._keys = DialogActions(self, self._handlers)
        self.search = line_field("Search the tasks", hint="Search")
        self.only_mine = QCheckBox("Only those I answered")
        self.tasks = restyle(QListWidget(), "look", "grouped")
        self.tasks.setAccessibleName("Tasks")
        self.tasks.setWordWrap(True)
        self.tasks.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.which = ComboBox("Item of the task")
        self.item = TeachingItemView(store, self._keys.actions, finishes=False)
        hint = f"Why is this right? Name the sides by letter. {key_name('Ctrl')}+Enter saves."
        self.why = TextField("Why", 3, hint)
        self.problem = Label(look="error", wrap=True)
        self._empty = EmptyState()
        self._finder = LatestTask(self)
        self._editor = fill(QWidget(), column(self.item, self.why, gap=8, grow=self.item))
        self._stack = QStackedWidget()
        self._stack.addWidget(self._empty)
        self._stack.addWidget(self._editor)
        rows = card(column(self.tasks), 4, 4)
        picker = fill(
            QWidget(), column(self.search, self.only_mine, rows, self.which, gap=6, grow=rows)
        )
        picker.setFixedWidth(230)
        body = row(picker, self._stack, grow=self._stack)
        self.lay_out(body, verb="Save" if editing else "Add", grow=body, note=self.problem)
        self.confirm.setDefault(False)
        self.accept_on_ctrl_enter()
        window = parent.window()
        self.resize(min(1300, window.width() - 30), window.height() - 20)
        self._connect()
        if editing:
            picker.hide()
            self._task = editing.task
            self._show_item(editing.item)
            self.item.setFocus()
        else:
            self._empty.say("Looking for tasks…", "")
            self.confirm.setEnabled(False)
            self._find()

    def follow(self) -> None:
        """Closes if the task on show has been erased or withdrawn, and lists no other such task."""
        if self._task and not trajectory_ids(self._store, self._task):
            self.reject()
            return
        self.tasks.blockSignals(True)
        for place in reversed(range(len(self._found))):
            if not trajectory_ids(self._store, self._found[place].id):
                del self._found[place]
                self.tasks.takeItem(place)
        self.tasks.blockSignals(False)

    def has_unsaved_work(self) -> bool:
        return self._is_edited or bool(self._entered)

    def accept(self) -> None:
        if not self.confirm.isEnabled():
            return
        shown = [side.id for side in self.item.sides]
        try:
            answer = replace(self.item.finished_annotation(), note="").judgements()
            why = self.why.typed()
            teach_item(self._store, self._lead, self._task, shown, answer, why, self._purpose)
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
        else:
            super().accept()

    @property
    def _is_edited(self) -> bool:
        return self.why.is_edited or self.item.annotation != self._opened_as

    def _connect(self) -> None:
        self.search.textChanged.connect(self._find)
        self.search.returnPressed.connect(self.tasks.setFocus)
        self.only_mine.toggled.connect(self._find)
        self.tasks.currentRowChanged.connect(self._show_task)
        self.which.activated.connect(lambda place: self._show_item(self._items[place]))
        self.item.changed.connect(self._keys.update)
        self.item.status_message.connect(self.problem.clear)
        self._finder.finished.connect(self._list)
        self._finder.failed.connect(lambda error: self.problem.setText(describe(error)))
        self.finished.connect(self._finder.drop)

    def _handlers(self) -> Handlers:
        found = self.item.handlers() if self.confirm.isEnabled() else {}
        found = {name: handler for name, handler in found.items() if name not in _LISTS_KEYS}
        return found | {"note": self.why.setFocus}

    def _find(self) -> None:
        judge = self._lead if self.only_mine.isChecked() else ""
        filters = Filters(query=self.search.text(), judge=judge)
        report = self._finder.report

        def find(store: Store) -> list[Task]:
            catch_up(store.db, report)
            return teachable_tasks(store, filters)

        self._finder.submit(with_own_store(self._store.folder, find))

    def _list(self, found: list[Task]) -> None:
        self._found = found
        self.tasks.clear()
        self.tasks.addItems([printable(opening_words(task)[:80]) for task in found])
        self.tasks.setCurrentRow(0)
        if not found:
            self._show_nothing("No task matches", "Tasks of the test split are never listed.")

    def _show_nothing(self, title: str, text: str) -> None:
        self._empty.say(title, text)
        self._stack.setCurrentWidget(self._empty)
        self.which.hide()
        self.confirm.setEnabled(False)
        self._keys.update()

    def _show_task(self, place: int) -> None:
        if place < 0:
            return
        task_data = self._store.task_data(self._found[place].id)
        self._items = items_of(self._store, task_data, self._lead)
        if not self._items:
            self._show_nothing("This task has no item", "The form asks nothing of its replies.")
            return
        self._task = task_data.task.id
        numbers = {side: number for number, side in enumerate(task_data.by_id, 1)}
        names = (
            ", ".join(f"#{n}" for n in sorted(map(numbers.__getitem__, i))) for i in self._items
        )
        self.which.set_options({name: f"Replies {name}" for name in names})
        self.which.setCurrentIndex(0)
        self.which.setVisible(len(self._items) > 1)
        self._show_item(self._items[0])

    def _show_item(self, item: Item) -> None:
        if self._on_show and self._is_edited:
            sides = [side.id for side in self.item.sides]
            self._entered[self._on_show] = (
                sides,
                replace(self.item.annotation, note=self.why.typed()),
            )
        self._on_show = self._task, item
        taught = next((i for i in Syllabus(self._store).items if i.key == self._on_show), None)
        shown, answer = self._entered.get(self._on_show) or self._stored(item, taught)
        self._opened_as = answer
        self._stack.setCurrentWidget(self._editor)
        self.confirm.setEnabled(True)
        is_other = taught is not None and taught.purpose != self._purpose
        self.problem.setText(_CHANGES_USE[self._purpose] if is_other else "")
        self.why.show_text(answer.note)
        self.item.show_item(self._task, shown, answer, is_editable=True)

    def _stored(self, item: Item, taught: TeachingItem | None) -> tuple[Sequence[str], Annotation]:
        if taught:
            return taught.shown, replace(Annotation.of(taught.judgements), note=taught.explanation)
        return known_answer(self._store, self._store.task_data(self._task), item, self._lead)
