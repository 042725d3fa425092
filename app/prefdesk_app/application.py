"""Starting Qt."""

import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType

from PySide6.QtWidgets import QApplication

from prefdesk.errors import PrefdeskError
from prefdesk_app import theme
from prefdesk_app.background import share_python_with_threads
from prefdesk_app.window import Window


def prepare(app: QApplication) -> None:
    app.setApplicationName("Prefdesk")
    theme.follow_system(app)
    share_python_with_threads(app)


def run_window(project: Path | None, annotator: str | None) -> None:
    app = QApplication(["prefdesk"])
    prepare(app)
    window = Window(annotator)

    def show_error(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
        if not isinstance(error, PrefdeskError | OSError):
            traceback.print_exception(error)
        window.show_error(error)

    sys.excepthook = show_error
    # Nothing is ever unsaved, so Ctrl+C in the terminal may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if project:
        window.open_project(project)
    window.show()
    window.activateWindow()
    app.exec()
