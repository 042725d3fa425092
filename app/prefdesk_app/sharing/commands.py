"""The Team menu's ways to exchange work."""

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from prefdesk.store.store import Store
from prefdesk_app.actions import Handlers
from prefdesk_app.transfer.queue import Transfers
from prefdesk_app.widgets.notice import Notice


class Sharing(QObject):
    def __init__(self, parent: QWidget, store: Store, transfers: Transfers, notice: Notice) -> None:
        super().__init__(parent)
        self.line = QWidget()

    def handlers(self) -> Handlers:
        return {}

    def close(self) -> None:
        pass
