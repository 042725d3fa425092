"""One task: its trajectories, every judgement of them, and their history."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QItemSelectionModel, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from prefdesk.domain.judgement import Item, Judgement
from prefdesk.domain.project_settings import MAX_SIDES
from prefdesk.domain.steps import steps_of
from prefdesk.domain.task import merge_details
from prefdesk.domain.task_data import TaskData
from prefdesk.labeling.annotation import Annotation, RegionRef, region_refs_of
from prefdesk.labeling.descriptions import (
    judgement_details,
    judgement_words,
    lettered_words,
    local_time,
    role_words,
)
from prefdesk.labeling.gold import can_be_gold, gold_items, is_of_gold
from prefdesk.labeling.lettering import blind_order, letters, order_seen
from prefdesk.store.media import ABSENT, is_remote
from prefdesk.store.queries.judge_names import spellings
from prefdesk.store.queries.run_names import RunNames
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import can_be_returned
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.feedback.dialogs import ask_return
from prefdesk_app.stage.evidence import EvidencePane
from prefdesk_app.stage.stage import Stage
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.widgets.basics import (
    ElidedLabel,
    Label,
    button,
    card,
    column,
    fill,
    row,
    single_click,
)
from prefdesk_app.widgets.entry_list import Entry, EntryList

_AT_ONCE = 2
_MAX_LISTED = 2000


class TaskView(QWidget):
    """A stage beside the list of a task's judgements. It shows the chosen one's sides."""

    closed = Signal()
    revised = Signal(str, object)  # a task, and the sides to show on the Label page
    retracted = Signal(str, object)  # a task, and a judgement
    withdrawn = Signal(str)
    returned = Signal(str)  # a line for the status bar
    gold_set = Signal(str, object, bool)  # a task, an answer, and whether its item is to be gold

    def __init__(self, store: Store, actions: Actions, *, own: bool = False) -> None:
        """With `own` it keeps to what the Label page showed, and what the annotator said there."""
        super().__init__()
        self._store = store
        self._own = own
        self._names: list[str] = []
        self.annotator = ""
        self.task_data: TaskData | None = None
        self._listed: list[Judgement] = []
        self._standing: list[Judgement] = []
        self._sides: tuple[str, ...] = ()
        self._gold: set[Item] = set()
        self._numbers: dict[str, str] = {}  # in the order of import, which annotators never see
        self._own_order: tuple[str, ...] = ()  # that of the last judgement that was chosen
        self._first = 0
        self.stage = Stage(store.media, actions)
        self.stage.chosen.connect(self._choose_region)
        self.evidence = EvidencePane(self.stage)
        self._about = ElidedLabel(look="muted")
        self._pager = [
            button(t, partial(self._turn, by), "link") for t, by in (("‹", -1), ("›", 1))
        ]
        self._pager[0].setAccessibleName("Earlier trajectories")
        self._pager[1].setAccessibleName("Later trajectories")
        self._range = Label(look="muted")
        self._count = Label(look="heading")
        self.list = EntryList("Judgements", elide_end=True)
        self.history = QCheckBox("History")
        self.list.itemSelectionChanged.connect(self._show)
        self.history.clicked.connect(lambda: self.reload(self.chosen))
        self.details = ChatView("The chosen judgement", store.media)
        self.details.set_text_options(TextOptions(raw=True, zoom=0.85))
        self._details = card(column(self.details), 10, 6, "notice")
        self._details.setFixedHeight(112)
        self.revise = button("", lambda: self.revised.emit(self._task, self._to_label()), "primary")
        self.retract = button("Retract", lambda: self.retracted.emit(self._task, self.chosen))
        self.withdraw = button("Withdraw the task", lambda: self.withdrawn.emit(self._task), "link")
        self.gold = single_click(button("", self._toggle_gold))
        self.return_answer = button("Return to its annotator…", self._ask_return)
        top = row(self._count, None, self.history)
        buttons = row(self.revise, self.retract, gap=8)
        judgements = card(
            column(
                top,
                self.list,
                self._details,
                self.gold,
                self.return_answer,
                buttons,
                gap=8,
                grow=self.list,
            ),
            12,
            8,
        )
        side = fill(QWidget(), column(self.evidence, judgements, gap=10, grow=self.evidence))
        side.setFixedWidth(300)
        back = button("‹ All rows", self.closed.emit, "link")
        pager = self._pager[0], self._range, self._pager[1]
        header = row(back, self._about, *pager, self.withdraw, gap=8, grow=self._about)
        body = row(self.stage, side, gap=14, grow=self.stage)
        fill(self, column(header, body, gap=8, grow=body))
        self.withdraw.setVisible(not own)

    @property
    def chosen(self) -> Judgement | None:
        return self._listed[self.list.currentRow()] if self.list.selectedItems() else None

    def open(self, task: str, judgement: Judgement | None) -> None:
        self.task_data = self._store.task_data(task)
        self._first = 0
        self._own_order = ()
        self.list.setFocus()  # first, since taking the focus makes the first row current
        self.reload(judgement)

    def refresh(self) -> None:
        """Leaves the screen alone unless this very task has changed."""
        if self._store.task_data(self._task, history=True) != self.task_data:
            self.reload(self.chosen)

    def reload(self, chosen: Judgement | None) -> None:
        task_data = self.task_data = self._store.task_data(self._task, history=True)
        self._names = spellings(self._store, self.annotator)
        ended = {j.replaces: j for j in task_data.judgements if j.replaces}
        if self._own:
            task_data = replace(
                task_data, judgements=tuple(filter(self._is_own, task_data.judgements))
            )
        self._standing = [
            j for j in task_data.judgements if j.id not in ended and j.kind != "retract"
        ]
        listed = list(task_data.judgements) if self.history.isChecked() else self._standing
        self._listed = listed[-_MAX_LISTED:]
        if chosen in listed and chosen not in self._listed:
            self._listed.insert(0, chosen)
        self._gold = gold_items(replace(task_data, judgements=tuple(self._standing)))
        self._numbers = {side: f"#{number}" for number, side in enumerate(task_data.by_id, 1)}
        entries = []
        for index, judgement in enumerate(self._listed):
            end = ended.get(judgement.id or "")
            outcome = "" if not end else "retracted" if end.kind == "retract" else "replaced"
            role = role_words(judgement)
            role = "gold" if role == "ruling" and not end and judgement.item in self._gold else role
            facts = " · ".join(
                filter(
                    None, [outcome, role, judgement.by, judgement.origin, local_time(judgement.at)]
                )
            )
            entries.append(Entry(str(index), self._words(judgement), facts, dimmed=bool(end)))
        self.list.show_entries([])
        self.list.show_entries(
            entries, str(self._listed.index(chosen)) if chosen in self._listed else None
        )
        cut = f", the last {_MAX_LISTED:,} shown" if len(listed) > _MAX_LISTED else ""
        self._count.setText(count(len(listed), "judgement") + cut)
        details = {} if self._own else merge_details(task_data.task.details)
        facts_of_task = [
            f"{key}: {details[key]}" for key in ("source", "reference") if key in details
        ]
        self._about.setText(" ".join(" · ".join(facts_of_task)[:300].split()))
        self._show()

    @property
    def _task(self) -> str:
        assert self.task_data is not None
        return self.task_data.task.id

    def _words(self, judgement: Judgement) -> str:
        asked = self._store.asked(judgement)
        if self._own:
            return lettered_words(judgement, asked, blind_order(judgement))
        return judgement_words(judgement, asked, lambda side: self._numbers.get(side, "?"))

    def _order(self, judgement: Judgement | None) -> tuple[str, ...]:
        """The sides to show. A verdict or a note is read against all that its judge saw."""
        if self._own:
            self._own_order = (blind_order(judgement) if judgement else ()) or self._own_order
            return self._own_order
        if judgement is None:
            return ()
        judged = tuple(dict.fromkeys(side for side, _ in judgement.targets))
        is_of_all = judgement.is_verdict or judgement.note or not judged
        return blind_order(judgement) if is_of_all and order_seen(judgement) else judged

    def _remark(self, side: str, judgement: Judgement | None) -> str:
        """For a lead: the letter that the chosen judge saw on a side, and where it came from."""
        assert self.task_data is not None
        trajectory = self.task_data.by_id[side]
        details = merge_details(trajectory.details)
        words = [details["model"]] if "model" in details else []
        if made := next((index for index in trajectory.details if "run" in index), None):
            words.append(RunNames(self._store).label(made))
        seen = order_seen(judgement) if judgement else ()
        if judgement and side in seen and len(seen) > 1:
            words.insert(0, f"{judgement.by or 'Its judge'} saw it as {letters(seen)(side)}")
        addresses = (part.media for step in trajectory.steps for part in step.parts)
        words += [address.removeprefix(ABSENT) for address in addresses if is_remote(address)][:1]
        return " · ".join(words)

    def _to_label(self) -> tuple[str, ...]:
        """One's own judgement opens with the sides that it was given on."""
        assert self.task_data is not None
        judgement = self.chosen
        shown = judgement.shown if judgement and self._is_own(judgement) else None
        return tuple(dict.fromkeys(shown or self._sides))[:MAX_SIDES]

    def _is_own(self, judgement: Judgement) -> bool:
        return judgement.by in self._names and judgement.origin == "person"

    def _ask_return(self) -> None:
        if judgement := self.chosen:
            here = self._numbers.get
            done = self.returned.emit
            ask_return(self, self._store, self._task, judgement, self.annotator, here, done)

    def _toggle_gold(self) -> None:
        if judgement := self.chosen:
            self.gold_set.emit(self._task, judgement, not self._is_gold(judgement))

    def _is_gold(self, judgement: Judgement | None) -> bool:
        if not (judgement and self.task_data and judgement.item in self._gold):
            return False
        return is_of_gold(judgement, replace(self.task_data, judgements=tuple(self._standing)))

    def _turn(self, by: int) -> None:
        if self.chosen is None:
            self._first += by * _AT_ONCE
        self.list.clearSelection()
        self._show()

    def _choose_region(self, region_ref: RegionRef | None) -> None:
        judge = self.chosen and self.chosen.by
        holders = [
            (j.by != judge, n)
            for n, j in enumerate(self._listed)
            if region_ref in region_refs_of(j)
        ]
        if holders:
            self.list.setCurrentRow(
                min(holders)[1], QItemSelectionModel.SelectionFlag.ClearAndSelect
            )

    def _show(self) -> None:
        assert self.task_data is not None
        task_data = self.task_data
        judgement = self.chosen
        ids = list(self.task_data.by_id)
        order = self._order(judgement)
        sides = [side for side in order if side in task_data.by_id][:MAX_SIDES]
        if not sides and not self._own:
            sides = ids[self._first : self._first + _AT_ONCE]
        self._sides = tuple(sides)
        trajectories = [task_data.by_id[side] for side in self._sides]
        earlier_turns = self._store.project_settings().earlier_turns
        self.stage.show_item(task_data.task, trajectories, earlier_turns)
        self.evidence.show_task(task_data.task, self._store.project_settings().show)
        for side in self.stage.sides:
            side.badge.setText(letters(order)(side.id) if self._own else self._numbers[side.id])
        self.stage.remark(
            [] if self._own else [self._remark(side, judgement) for side in self._sides]
        )
        # A chosen judgement shows among its own judge's regions; with none chosen, all show.
        marks = [
            j
            for j in self._standing
            if not judgement or (j.by, j.origin) == (judgement.by, judgement.origin)
        ]
        if judgement and judgement not in marks:
            marks.append(judgement)
        here = (j for j in marks if all(side in self._sides for side, _ in j.targets))
        active = next(iter(region_refs_of(judgement)), None) if judgement else None
        self.stage.show_regions(Annotation.of(here), active)
        if active:
            self.stage.reveal(active)
        name = None if self._own else self._numbers.get
        details = (
            judgement_details(judgement, self._store.criterion(judgement), name)
            if judgement
            else ""
        )
        self._details.setVisible(bool(details))
        self.details.show_steps(steps_of(details, "assistant"))
        last = min(self._first + _AT_ONCE, len(ids))
        self._range.setText(
            f"{len(ids):,} in all" if judgement else f"{self._first + 1}–{last} of {len(ids):,}"
        )
        for widget in (self._range, *self._pager):
            widget.setVisible(len(ids) > len(self._sides) and not self._own)
        self._pager[0].setEnabled(bool(judgement) or self._first > 0)
        self._pager[1].setEnabled(bool(judgement) or last < len(ids))
        stands = judgement in self._standing
        is_own = bool(judgement and stands and self._is_own(judgement))
        revises = bool(is_own and judgement and not role_words(judgement))
        self.revise.setText("Revise" if revises or self._own else "Label this")
        self.revise.setEnabled(revises if self._own else bool(self._sides))
        self.retract.setEnabled(stands)
        can_return = judgement and stands and not is_own and can_be_returned(judgement)
        self.return_answer.setVisible(bool(can_return) and not self._own)
        is_gold = self._is_gold(judgement)
        self.gold.setText("Take it back from gold" if is_gold else "Make it gold")
        offers = judgement and stands and can_be_gold(judgement) and (is_own or is_gold)
        self.gold.setVisible(bool(offers) and not self._own)
        self.stage.changed.emit()
