"""Starting Qt."""

import gc
import signal
import sys
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import qInstallMessageHandler, qVersion
from PySide6.QtWidgets import QApplication

from prefdesk.errors import describe
from prefdesk.judges.server_keys import keep_key_to_its_servers
from prefdesk.system.logs import is_unexpected, log, report_uncaught, trace
from prefdesk.system.plugins import keep_torch_out
from prefdesk.system.settings import settings_problems
from prefdesk_app import theme
from prefdesk_app.background import share_python_with_threads
from prefdesk_app.shell.console import log_qt_warnings

# Without these, a taskbar takes the window for Python's, and shows that icon.
DESKTOP_FILE = "prefdesk"
WINDOWS_APP_ID = "Prefdesk.Prefdesk"


def prepare(app: QApplication) -> None:
    app.setApplicationName("Prefdesk")
    theme.follow_system(app)
    share_python_with_threads(app)


def run_window(project: Path | None, annotator: str | None) -> None:
    app = _application()
    # Only now, so that there is a Qt to say so if the install is damaged.
    from prefdesk_app.shell.exception_handler import ExceptionHandler
    from prefdesk_app.shell.warm_up import WarmUp
    from prefdesk_app.shell.window import MainWindow

    gc.freeze()  # modules stay for good, so no collection need look through them
    keep_key_to_its_servers()
    keep_torch_out()
    problems = settings_problems()
    window = MainWindow(annotator)
    ExceptionHandler(window).install()
    if project:
        try:
            window.open_project(project)
        except Exception as error:  # the welcome screen is still of use
            report_uncaught(error)
    if problems:
        log("\n".join(problems))
        if window.notice.isHidden():
            window.notice.show_warning("Some settings are not in use.", "\n".join(problems))
    WarmUp(window)
    window.show()
    window.activateWindow()
    app.exec()
    qInstallMessageHandler(None)  # Qt outlives the Python that ours needs


def show_failed_start(error: Exception) -> None:
    """Blocks until it is closed."""
    from prefdesk_app.shell.dialogs.error import ErrorDialog

    app = _application()
    is_bug = is_unexpected(error)
    text = "Prefdesk met an error of its own as it started." if is_bug else describe(error)
    dialog = ErrorDialog(None, "Prefdesk cannot start", f"{text}\n\nNo label is lost.", "Close")
    dialog.show_report(trace(error) if is_bug else text)
    dialog.show()
    dialog.activateWindow()
    app.exec()
    qInstallMessageHandler(None)


def _application() -> QApplication:
    app = QApplication.instance()
    if isinstance(app, QApplication):
        return app
    log_qt_warnings()
    QApplication.setDesktopFileName(DESKTOP_FILE)
    if sys.platform == "win32":
        import ctypes

        with suppress(AttributeError, OSError):
            ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID(WINDOWS_APP_ID)
    app = QApplication([DESKTOP_FILE])
    # Nothing is ever unsaved, so Ctrl+C in the terminal may simply end the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log(f"Qt {qVersion()} on {app.platformName()}")
    prepare(app)
    return app
