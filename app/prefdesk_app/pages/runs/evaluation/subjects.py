"""Choosing what to evaluate: runs, their checkpoints, and models from elsewhere."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from prefdesk.errors import PrefdeskError
from prefdesk.recipes.method import method_of
from prefdesk.runs.policies import saved_name, saved_steps
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.status import Status
from prefdesk_app.forms.editors import TextEditor
from prefdesk_app.widgets.basics import Label, card, column, fill

_SUBJECT = Qt.ItemDataRole.UserRole
_ROW = 28


def can_evaluate(status: Status) -> bool:
    """Whether it is a language policy that has a model, or will have one."""
    return method_of(status.method).policy == "text" and (status.active or status.step > 0)


class SubjectChooser(QWidget):
    """A tree of the policy runs with a check box for each model, over a field for other models."""

    edited = Signal()

    def __init__(self, project: Path, statuses: Sequence[Status], chosen: Sequence[str]) -> None:
        super().__init__()
        self._project = project
        self.tree = QTreeWidget()
        self.tree.setAccessibleName("Runs and checkpoints")
        self.tree.setHeaderHidden(True)
        for status in filter(can_evaluate, reversed(statuses)):
            item = _checkable(status.name, status.name)
            item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            self.tree.addTopLevelItem(item)
        self.tree.itemExpanded.connect(self._add_steps)
        for item in self._runs():
            if any(name.startswith(f"{item.text(0)}@") for name in chosen):
                self._add_steps(item)
                item.setExpanded(True)
        for name, item in self.items().items():
            item.setCheckState(
                0, Qt.CheckState.Checked if name in chosen else Qt.CheckState.Unchecked
            )
        self.others = TextEditor("A name or a folder on each line", is_list=True)
        self.others.setAccessibleName("Other models")
        self.others.setFixedHeight(76)
        self.others.set_value([name for name in chosen if name not in self.items()])
        self.tree.itemChanged.connect(self.edited)
        self.others.edited.connect(self.edited)
        self.problem = Label(look="error", wrap=True)
        runs = card(column(self.tree), 6, 6)
        own = column(Label("Runs and checkpoints", "heading"), runs, gap=4, grow=runs)
        others = column(Label("Other models", "heading"), self.others, self.problem, gap=4)
        fill(self, column(own, others, grow=own))

    def items(self) -> dict[str, QTreeWidgetItem]:
        """By subject, the oldest run's first."""
        found = (
            item
            for run in reversed(list(self._runs()))
            for item in (run, *map(run.child, range(run.childCount())))
        )
        return {item.data(0, _SUBJECT): item for item in found if item}

    def subjects(self) -> list[str]:
        """Starting models come last, so that a gain is a positive difference."""
        items = self.items().items()
        checked = [name for name, item in items if item.checkState(0) == Qt.CheckState.Checked]
        return sorted([*checked, *self.others.get_value()], key=lambda name: name.endswith("@0"))

    def _runs(self) -> Iterator[QTreeWidgetItem]:
        return filter(None, map(self.tree.topLevelItem, range(self.tree.topLevelItemCount())))

    def _add_steps(self, item: QTreeWidgetItem) -> None:
        """Only when it is opened: there may be hundreds of runs."""
        if item.childCount():
            return
        name = item.text(0)
        with suppress(PrefdeskError, OSError), RunFolder(self._project / "runs" / name) as run:
            steps = filter(None, saved_steps(run))
            item.addChildren([_checkable(saved_name(step), f"{name}@{step}") for step in steps])
        item.addChild(_checkable("Starting model", f"{name}@0"))


def _checkable(text: str, subject: str) -> QTreeWidgetItem:
    item = QTreeWidgetItem([text])
    item.setSizeHint(0, QSize(0, _ROW))
    item.setData(0, _SUBJECT, subject)
    item.setCheckState(0, Qt.CheckState.Unchecked)
    return item
