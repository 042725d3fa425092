"""A run's latest replies as a table, with the chosen one in full beside it."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import (
    QHeaderView,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from prefdesk.model.content import printable
from prefdesk.model.steps import steps_of
from prefdesk.runs.folder import Rollout
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.widgets.basics import button, column, fill, plain_table, row


class Outputs(QWidget):
    def __init__(self, media: Path) -> None:
        super().__init__()
        self._rollouts: Sequence[Rollout] = ()
        self.table = plain_table(QTableWidget(0, 3), "Sample outputs")
        self.table.setHorizontalHeaderLabels(["Reward", "Prompt", "Reply"])
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        header.resizeSection(1, 300)
        header.setStretchLastSection(True)
        self.table.cellClicked.connect(self._read)
        self.table.cellActivated.connect(self._read)
        # It keeps its reply while the table moves on, so that one can finish reading.
        self.reader = ChatView("The chosen output", media)
        close = button("Close", self.close_reader, "link")
        self._pane = fill(QWidget(), row(self.reader, column(close, None), gap=4), 8, 4)
        layout = row(self.table, self._pane)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)
        fill(self, layout)
        self.close_reader()

    def close_reader(self) -> None:
        self._pane.hide()
        self.table.showColumn(1)
        self.table.clearSelection()

    def show_rollouts(self, rollouts: Sequence[Rollout]) -> None:
        if rollouts == self._rollouts:
            return
        self._rollouts = rollouts
        self.table.clearSelection()
        self.table.setRowCount(len(rollouts))
        self.table.setColumnHidden(0, all(rollout.reward is None for rollout in rollouts))
        for place, rollout in enumerate(rollouts):
            reward = "" if rollout.reward is None else f"{rollout.reward:z.2f}"
            for number, text in enumerate((reward, rollout.prompt, _reply(rollout))):
                line = " ".join(printable(text[:400]).split())
                self.table.setItem(place, number, QTableWidgetItem(line))

    def _read(self, place: int) -> None:
        rollout = self._rollouts[place]
        steps = *steps_of(_reply(rollout), "reply"), *steps_of(rollout.prompt, "to the prompt")
        self.reader.show_steps(steps)
        self.table.hideColumn(1)
        self._pane.show()


def _reply(rollout: Rollout) -> str:
    return f"{rollout.reply} [cut off]" if rollout.cut_off else rollout.reply
