"""The rubrics of single tasks, on the lead's Rubrics page."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from prefdesk.domain.rubric import Rubric
from prefdesk.labeling.descriptions import opening_words
from prefdesk.store.store import Store
from prefdesk.study.rubrics.reviewing import save_version
from prefdesk.study.rubrics.submissions import submitted_rubrics, version_authors
from prefdesk.study.rubrics.task_rubrics import latest_task_rubrics
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.rubrics.cards import criterion_card
from prefdesk_app.pages.rubrics.writing.opening import WritingTarget, open_writing
from prefdesk_app.widgets.basics import Label, button, card, column, fill, row, scrolling
from prefdesk_app.widgets.entry_list import Entry, EntryList
from prefdesk_app.widgets.fields import ComboBox, line_field

_MOST_LISTED = 200


class TaskRubricsView(QWidget):
    """A list of tasks that have a rubric, beside the chosen one's versions and their authors."""

    status_message = Signal(str)

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._person = person
        self._actions = actions
        self._versions: dict[str, list[Rubric]] = {}  # by the key of their entry
        self.search = line_field("Search task rubrics", hint="Search, and press Enter")
        self.list = EntryList("Tasks with a rubric", elide_end=True)
        self.version = ComboBox("Version")
        self.edit = button("Edit and try", self._edit, "primary")
        self.use = button("", self._use)
        self._more = Label(look="hint", wrap=True)
        self._prompt = Label(look="muted", wrap=True)
        self._cards = scrolling(QWidget())
        self.search.returnPressed.connect(self.reload)
        self.list.currentRowChanged.connect(lambda: self._show_versions())
        self.version.activated.connect(lambda: self._show_version())
        side = card(column(self.search, self.list, self._more, gap=6), 8, 8)
        side.setFixedWidth(280)
        top = row(self.version, self.use, self.edit, gap=8, grow=self.version)
        self._detail = fill(QWidget(), column(top, self._prompt, self._cards, grow=self._cards))
        fill(self, row(side, self._detail, gap=14, grow=self._detail))

    def reload(self) -> None:
        found = latest_task_rubrics(self._store, self.search.text(), _MOST_LISTED)
        self._versions = {}
        entries = []
        for task, name in found:
            key = f"{task} {name}"
            versions = self._versions[key] = self._store.rubric_versions(task)[name]
            size = count(len(versions[-1].criteria), "criterion", "criteria")
            facts = f"v{len(versions)} · {'not in use' if versions[-1].is_retired else size}"
            entries.append(Entry(key, opening_words(self._store.task_data(task).task), facts))
        chosen = self.list.key if self.list.key in self._versions else None
        self.list.show_entries(entries, chosen or next(iter(self._versions), None))
        is_full = len(found) == _MOST_LISTED
        more = f"The {_MOST_LISTED} changed last. Search for others." if is_full else ""
        self._more.setText(more if found else "None has those words.")
        self._more.setVisible(is_full or not found)
        self._show_versions()

    @property
    def _chosen(self) -> list[Rubric]:
        return self._versions.get(self.list.key or "", [])

    def _show_versions(self) -> None:
        self._detail.setVisible(bool(self._chosen))
        if not self._chosen:
            return
        authors = version_authors(submitted_rubrics(self._store, self._chosen[-1].task))
        options = {
            each.version: f"Version {number} {authors.get(each.version, '')}".strip()
            + (" · out of use" if each.is_retired else "")
            for number, each in reversed([*enumerate(self._chosen, 1)])
        }
        self.version.set_options(options)
        self.version.setCurrentIndex(0)
        self._prompt.setText(self.list.entries[self.list.currentRow()].name)
        self._show_version()

    def _show_version(self) -> None:
        rubric = self._store.rubric(self.version.value)
        is_in_use = rubric == self._chosen[-1] and not rubric.is_retired
        self.use.setText("Take out of use" if is_in_use else "Use this version")
        cards = map(criterion_card, rubric.criteria)
        self._cards.setWidget(fill(QWidget(), column(*cards, None, gap=8)))

    def _use(self) -> None:
        rubric = self._store.rubric(self.version.value)
        newest = self._chosen[-1]
        retires = rubric == newest and not rubric.is_retired
        version = rubric.retired(retires).model_copy(update={"parent": newest.version})
        save_version(self._store, version, self._person())
        self.status_message.emit("Taken out of use" if retires else "Saved as the newest version")
        self.reload()

    def _edit(self) -> None:
        newest = self._chosen[-1]
        open_writing(self._actions, WritingTarget(task=newest.task, name=newest.rubric))
