"""The Study page's Practice tab: worked examples, practice items, the rules, and who has passed."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import mean

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from prefdesk.domain.content import printable
from prefdesk.domain.study.teaching import TeachingItem, TeachingPurpose
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.descriptions import opening_words
from prefdesk.labeling.teaching.wording import answer_summary
from prefdesk.study.teaching.editing import change_rules, let_through, remove_item
from prefdesk.study.teaching.practice import PracticeRecord, PracticeStanding, percent
from prefdesk_app.pages.study.practice_editor import PURPOSES, TeachingItemDialog
from prefdesk_app.pages.study.practice_rules import PracticeRulesForm
from prefdesk_app.pages.study.tab import StudyContext, StudyTab
from prefdesk_app.widgets.basics import (
    Label,
    action_button,
    button,
    card,
    column,
    fill,
    plain_table,
    row,
)
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.notice import Notice

_NO_ITEMS = (
    "A worked example shows an item with its answer and the reason, as part of the guidelines. "
    "A practice item is asked first, and explained afterwards. Add a few of each."
)
_ITEMS = "These are no longer given out as work. Try the round before you open it."
_NO_PEOPLE = "Practice is for the annotators on the roster. Add them in Team > People and shares."


class PracticeTab(StudyTab):
    """The teaching items on the left, and the round's rules and people on the right."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__()
        self._store = context.store
        self._lead = context.annotator
        self._change = -1
        self._items: list[TeachingItem] = []
        self._standings: list[PracticeStanding] = []
        self.problem = Notice()
        self.items = _table("Teaching items", ("Prompt", "Use", "Answer", "First try"))
        self.people = _table("Annotators", ("Annotator", "Practice", "Best", "Rounds"))
        self.rules = PracticeRulesForm()
        self.add_example = button("Add an example…", partial(self._open, "example"))
        self.add_practice = button("Add a practice item…", partial(self._open, "practice"))
        self.edit = button("Edit…", self._edit)
        self.remove = button("Remove", self._ask_remove)
        self.let_through = button("Let through", self._let_through)
        self._about_items = Label(look="hint", wrap=True)
        self._about_people = Label(_NO_PEOPLE, "hint", wrap=True)
        adding = row(self.add_example, self.add_practice, None, self.edit, self.remove, gap=8)
        heading = Label("Worked examples and practice items", "heading")
        left = column(heading, self._about_items, self.items, adding, gap=6, grow=self.items)
        trying = action_button("Try it", context.actions["practice"], "link")
        rules = column(row(Label("The practice round", "heading"), None, trying), self.rules, gap=6)
        people = column(
            self._about_people, self.people, row(None, self.let_through), gap=6, grow=self.people
        )
        people_card = card(people, 14, 12)
        both = row(
            card(left, 14, 12), column(card(rules, 14, 12), people_card, gap=10, grow=people_card)
        )
        both.setStretch(0, 3)
        both.setStretch(1, 2)
        fill(self, column(self.problem, both, gap=8, grow=both), 0, 8)
        self.items.activated.connect(lambda: self._edit())
        for table in (self.items, self.people):
            table.itemSelectionChanged.connect(self._update_buttons)
        self.rules.saved.connect(
            lambda changes: self._write(partial(change_rules, changes=changes), "Saved")
        )

    def refresh(self) -> None:
        if self.isVisible() and self._store.last_change() != self._change:
            self._load()

    def showEvent(self, _: QShowEvent) -> None:
        self._load()

    def _load(self) -> None:
        self._change = self._store.last_change()
        record = PracticeRecord(self._store)
        scores = record.first_scores()
        self._items = record.syllabus.items
        self._standings = record.standings()
        settings = self._store.project_settings()
        rows = []
        for taught in self._items:
            tried = scores.get(taught.key)
            first_try = f"{percent(mean(tried))}% ({len(tried)})" if tried else ""
            why = record.syllabus.why_withheld(taught)
            prompt = f"Not shown: {why}" if why else self._prompt(taught)
            rows.append(
                (prompt, PURPOSES[taught.purpose], answer_summary(taught, settings), first_try)
            )
        _fill(self.items, rows)
        _fill(self.people, [_person_row(standing) for standing in self._standings])
        self.rules.show_rules(record.rules)
        self._about_items.setText(_ITEMS if self._items else _NO_ITEMS)
        self._about_people.setVisible(not self._standings)
        self._update_buttons()
        for dialog in self.findChildren(TeachingItemDialog):
            dialog.follow()

    def _prompt(self, taught: TeachingItem) -> str:
        return opening_words(self._store.task_data(taught.task).task)

    def _chosen(self) -> TeachingItem | None:
        return self._items[self.items.currentRow()] if self._items else None

    def _person(self) -> PracticeStanding | None:
        return self._standings[self.people.currentRow()] if self._standings else None

    def _update_buttons(self) -> None:
        self.edit.setEnabled(bool(self._items))
        self.remove.setEnabled(bool(self._items))
        person = self._person()
        self.let_through.setEnabled(person is not None and not person.has_passed)
        self.let_through.setText("Require a pass" if person and person.is_waived else "Let through")

    def _open(self, purpose: TeachingPurpose, editing: TeachingItem | None = None) -> None:
        dialog = TeachingItemDialog(self, self._store, self._lead(), purpose, editing)
        dialog.accepted.connect(self._load)
        dialog.open()

    def _edit(self) -> None:
        taught = self._chosen()
        if taught is None:
            return
        if why := PracticeRecord(self._store).syllabus.why_withheld(taught):
            self.status_message.emit(f"It cannot be edited: {why}.")
        else:
            self._open(taught.purpose, taught)

    def _ask_remove(self) -> None:
        taught = self._chosen()
        assert taught is not None
        text = "Annotators may have seen its answer, so it will not be given out as work again."
        remove = partial(self._write, partial(remove_item, taught=taught), "Removed")
        confirm(self, f"Remove this {PURPOSES[taught.purpose].lower()}?", text, "Remove", remove)

    def _let_through(self) -> None:
        person = self._person()
        assert person is not None
        write = partial(let_through, person=person.name, is_granted=not person.is_waived)
        self._write(write, "Saved. It holds from their next sync.")

    def _write(self, write: Callable[..., object], done: str) -> None:
        """`write` takes the store and the lead."""
        try:
            write(self._store, self._lead())
        except (PrefdeskError, OSError) as error:
            self.problem.show_failure("That was not saved.", describe(error))
        else:
            self.problem.hide()
            self.status_message.emit(done)
            self._load()


def _table(name: str, columns: Sequence[str]) -> QTableWidget:
    table = plain_table(QTableWidget(0, len(columns)), name)
    table.setHorizontalHeaderLabels(list(columns))
    table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
    return table


def _fill(table: QTableWidget, rows: Sequence[Sequence[str]]) -> None:
    """The chosen row stays chosen."""
    chosen = table.currentRow()
    table.blockSignals(True)
    table.setRowCount(len(rows))
    for place, cells in enumerate(rows):
        for number, text in enumerate(cells):
            table.setItem(place, number, QTableWidgetItem(printable(text)))
    table.setCurrentCell(min(max(chosen, 0), len(rows) - 1), 0)
    table.blockSignals(False)


def _person_row(standing: PracticeStanding) -> tuple[str, ...]:
    best = "" if standing.best is None else f"{percent(standing.best)}%"
    return standing.name, standing.state.capitalize(), best, str(standing.rounds_done or "")
