"""The tabs that an evaluation adds to a run's page."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QTabWidget

from prefdesk.domain.content import Json
from prefdesk.recipes.method import method_of
from prefdesk.runs.evaluation.queueing import evaluation_result
from prefdesk.runs.state.status import Status
from prefdesk_app.background import LatestTask
from prefdesk_app.pages.runs.evaluation.differing import DifferingTab
from prefdesk_app.pages.runs.evaluation.result import ResultTab


class EvaluationTabs(QObject):
    """Shows them while the run on show is an evaluation with a result, which it reads once."""

    def __init__(self, tabs: QTabWidget, project: Path) -> None:
        super().__init__(tabs)
        self._tabs = tabs
        self._project = project
        self._shown: object = None
        self.result = ResultTab()
        self.differing = DifferingTab(project)
        tabs.insertTab(1, self.result, "Result")
        tabs.insertTab(2, self.differing, "Where they differ")
        self._show_tabs(0)
        self._loading = LatestTask(self)
        self._loading.finished.connect(self._show)

    def follow(self, status: Status) -> None:
        has_result = method_of(status.method).evaluates and status.state == "done"
        shown = (status.identity, status.name) if has_result else None
        if shown == self._shown:
            return
        self._shown = shown
        self._loading.drop()
        self._show_tabs(0)
        if shown:
            self._loading.submit(partial(evaluation_result, self._project, status.name))

    def _show(self, result: Json) -> None:
        self.result.show_result(result)
        self.differing.show_result(result)
        self._show_tabs(len(result["subjects"]))
        self._tabs.setCurrentWidget(self.result)

    def _show_tabs(self, subjects: int) -> None:
        self._tabs.setTabVisible(self._tabs.indexOf(self.result), subjects > 0)
        self._tabs.setTabVisible(self._tabs.indexOf(self.differing), subjects > 1)
