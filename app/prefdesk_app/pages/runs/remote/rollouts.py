"""The sample of rollouts that comes with a run of another machine."""

from collections.abc import Sequence

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from prefdesk.runs.remote.update import RunUpdate, SharedRollout
from prefdesk_app.pages.runs.detail.tables import TextTable
from prefdesk_app.widgets.basics import ElidedLabel, column, fill, row


class SampleTab(QWidget):
    """Lists the rollouts beside the text of the chosen one."""

    def __init__(self) -> None:
        super().__init__()
        self._run: object = None
        self._rollouts: Sequence[SharedRollout] = ()
        self.about = ElidedLabel(look="muted")
        self.table = TextTable("Rollouts")
        self.reader = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.reader.setAccessibleName("The chosen rollout")
        self.reader.setPlaceholderText("Choose a rollout to read it. It stays as others arrive.")
        self.table.itemSelectionChanged.connect(self._read)
        halves = row(self.table, self.reader, gap=10)
        fill(self, column(self.about, halves, gap=4, grow=halves), 4, 4)

    def show_sample(self, update: RunUpdate) -> None:
        run = update.id, update.queued_at
        if run != self._run or not update.rollouts:
            self.reader.clear()
        if run != self._run or update.rollouts != self._rollouts:
            self.table.clearSelection()
        self._run = run
        self._rollouts = rollouts = update.rollouts
        if rollouts:
            about = f"A sample of step {rollouts[0].step:,}, from the highest reward to the lowest"
        elif not update.shares_rollouts:
            about = "Its owner does not share them."
        elif update.shares_outside_prompts:
            about = "No rollouts."
        else:
            about = "None on the project's prompts. Its owner can share others in Run > Sharing."
        self.about.setText(about)
        rows = [[_number(each.reward), " ".join(each.reply[:300].split())] for each in rollouts]
        self.table.show_rows(["Reward", "Reply"], rows)
        for widget in (self.table, self.reader):
            widget.setVisible(bool(rollouts))

    def _read(self) -> None:
        if not (chosen := self.table.selectedItems()):
            return
        rollout = self._rollouts[chosen[0].row()]
        facts = [f"Step {rollout.step:,}", f"reward {_number(rollout.reward)}"]
        facts += [f"{name} {_number(value)}" for name, value in rollout.terms.items()]
        facts += ["cut off"] if rollout.cut_off else []
        parts = " · ".join(facts), f"Prompt: {rollout.prompt}", f"Reply: {rollout.reply}"
        self.reader.setPlainText("\n\n".join(parts))


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:z.3g}"
