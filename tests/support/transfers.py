"""Giving the window a file, as a user does."""

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

LEFT = Qt.MouseButton.LeftButton


def drop(window, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    how = (QPointF(400, 300), Qt.DropAction.CopyAction, data, LEFT, Qt.KeyboardModifier.NoModifier)
    for event in (QDragEnterEvent(*how), QDropEvent(*how)):
        QApplication.sendEvent(window, event)


def choose_file(window, command, path):
    window.commands[command].trigger()
    (dialog,) = [d for d in window.findChildren(QFileDialog) if d.isVisible()]
    dialog.findChild(QLineEdit).setText(str(path))
    dialog.accept()


def settle(qtbot, window):
    qtbot.waitUntil(lambda: not window.workspace.transfers.work.busy, timeout=60_000)
    return window.workspace.notice
