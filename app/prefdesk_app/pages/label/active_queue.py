"""Keeps the active queue's suggestions fresh. Labelling never waits for them."""

from PySide6.QtCore import QObject, Signal

from prefdesk.domain.content import Json
from prefdesk.errors import Cancelled, describe
from prefdesk.labeling.queue import QueueItem
from prefdesk.labeling.session import LabelSession
from prefdesk.runs.inference import InferenceClient
from prefdesk_app.background import LatestTask

# Someone who only looks at a few pairs should not start torch.
_FIRST_ANSWERS = 8
_ANSWERS_A_REFIT = 3


class ActiveQueueUpdater(QObject):
    """Asks the inference process for the most informative pairs, every few answers."""

    status_message = Signal(str, str)  # a few words on its state, and the reason if it is off

    def __init__(self, inference: InferenceClient, parent: QObject) -> None:
        super().__init__(parent)
        self._inference = inference
        self._work = LatestTask(self)
        self._session: LabelSession | None = None
        self._due = _FIRST_ANSWERS
        self._is_off = False
        self._work.finished.connect(self._take)
        self._work.failed.connect(self._failed)

    def follow(self, session: LabelSession) -> None:
        if session is not self._session:
            self._work.drop()
            self._session = session
            self._due = _FIRST_ANSWERS
        if not (session.project_settings.active and session.project_settings.compared == "pairs"):
            self._is_off = False  # switching it off and on again tries anew
            self.status_message.emit("", "")
        elif session.writer.answers_given >= self._due and not self._work.busy and not self._is_off:
            inference = self._inference
            annotator = session.annotator
            self._due = session.writer.answers_given + _ANSWERS_A_REFIT
            self._work.submit(lambda: inference.call("choose", annotator=annotator))

    def shutdown(self) -> None:
        self._work.drop()

    def _take(self, found: Json) -> None:
        assert self._session is not None
        self._session.suggest(
            [QueueItem(pair["task"], tuple(pair["item"])) for pair in found["asks"]]
        )
        if found["asks"]:
            self.status_message.emit("active queue", "")
        elif not found["reading"]:
            self.status_message.emit(
                "active queue idle", "It finds no pair that nobody has judged."
            )
        if found["reading"]:
            self._due = 0

    def _failed(self, error: Exception) -> None:
        if not isinstance(error, Cancelled):
            self._is_off = True
            self.status_message.emit("active queue off", describe(error))
