"""One reward run: what its figures come to, and the ways of looking closer."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.reward_choice import policy_for
from prefdesk.runs.state.folder import RunFolder, run_path
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import progress_line
from prefdesk.runs.watching import RunView
from prefdesk.store.store import Store
from prefdesk.targets.labels import TEXT_READS
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.rewards.disagreements import DisagreementsTab
from prefdesk_app.pages.rewards.report import report_page
from prefdesk_app.pages.rewards.trial import CompareRewardsTab, TryRewardTab
from prefdesk_app.pages.runs.dialogs.export import ExportModelDialog
from prefdesk_app.pages.runs.status import show_result
from prefdesk_app.widgets.basics import ElidedLabel, button, column, fill, row, scrolling
from prefdesk_app.widgets.notice import Notice


class RewardCard(QWidget):
    """A reward run's tabs: its report card, disagreements, trial and comparison."""

    policy_asked = Signal(object)  # with the run's status
    exported = Signal(str)  # where to

    def __init__(self, store: Store, inference: InferenceClient, actions: Actions) -> None:
        super().__init__()
        self._store = store
        self._status: Status | None = None
        self._compared: object = None
        self._title = ElidedLabel(look="title")
        self._about = ElidedLabel(look="muted")
        self.verdict = Notice()
        self.policy = button("New policy run…", lambda: self.policy_asked.emit(self._status))
        self.export = button("Export…", self._open_export)
        self.report = scrolling(QWidget())
        self.disagreements = DisagreementsTab(store, inference, actions)
        self.try_tab = TryRewardTab(inference)
        self.comparison = CompareRewardsTab(inference)
        self.tabs = QTabWidget()
        self._waiting = Notice()
        self.tabs.addTab(fill(QWidget(), column(self.verdict, self.report, gap=10)), "Report card")
        self.tabs.addTab(self.disagreements, "Worst disagreements")
        self.tabs.addTab(self.try_tab, "Try it")
        self.tabs.addTab(self.comparison, "Compare")
        names = row(self._title, self._about, self.export, self.policy, grow=self._about)
        layout = column(names, self._waiting, self.tabs, None, gap=8)
        layout.setStretch(2, 1000)
        fill(self, layout)

    def _open_export(self) -> None:
        assert self._status
        dialog = ExportModelDialog(self, self._store.folder, RunView(self._status, saved=[None]))
        dialog.exported.connect(self.exported)
        dialog.open()

    def show_run(self, status: Status, others: Sequence[str]) -> None:
        if (status.name, others) != self._compared:
            self._compared = status.name, others
            self.comparison.show_run(status.name, others)
        if status == self._status:
            return
        self._status = status
        report = status.report or {}
        with RunFolder(run_path(self._store.folder, status.name)) as run:
            figures = run.card() if status.state == "done" else None
        self._title.setText(status.name)
        backbone = str(report.get("backbone") or "").rpartition("/")[2]
        reads = "text with images" if report.get("reads") == "multimodal" else report.get("reads")
        self._about.setText(" · ".join(filter(None, [backbone, reads])))
        self.tabs.setVisible(bool(figures))
        self.policy.setVisible(bool(figures and policy_for(status)))
        self.export.setVisible(bool(report.get("saved")) and report.get("head") == "classifier")
        if not figures:
            why = (
                "Its report card comes when it ends." if status.active else "It has no report card."
            )
            line = progress_line(status)
            show = self._waiting.show_failure if status.error else self._waiting.show_result
            show(line[0].upper() + line[1:], status.error or why)
            return
        show_result(self.verdict, status)
        self._waiting.hide()
        self.report.setWidget(report_page(report, figures))
        self.disagreements.show_run(status.name, figures["disagreements"])
        self.tabs.setTabVisible(2, report["reads"] in TEXT_READS)
        self.try_tab.show_run(status.name, report)
