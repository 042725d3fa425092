import pytest
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from prefdesk_app.pages.label.guards import NewItemGuard
from prefdesk_app.shell.application import prepare
from prefdesk_app.shell.window import MainWindow
from prefdesk_app.viewers.sound import device
from support.forms import shown


@pytest.fixture(scope="session")
def prepared(qapp):
    prepare(qapp)


@pytest.fixture(autouse=True)
def no_sound_device(monkeypatch):
    """Wherever the tests run, since miniaudio cannot open this backend."""
    monkeypatch.setattr(device, "BACKENDS", ("CUSTOM",))


@pytest.fixture
def until(qtbot):
    """Waits for a condition while events go on. The limit only keeps a broken test from hanging."""
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=180_000)


@pytest.fixture
def open_window(prepared, qtbot, monkeypatch):
    # Tests answer faster than anyone can see. Those of the guard turn it on, with their own clock.
    monkeypatch.setattr(NewItemGuard, "seconds", 0)

    def make(folder=None, annotator="ann"):
        window = MainWindow(annotator)
        qtbot.addWidget(window)
        if folder:
            assert window.open_project(folder)
        window.resize(1272, 676)
        window.show()
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        return window

    return make


@pytest.fixture
def label(project, open_window):
    """Adds lines to the project and gives its Label page, in a new window."""

    def open_on(*lines, **settings):
        project.add(lines)
        project.settings(**settings)
        return open_window(project.folder).workspace.label

    return open_on


@pytest.fixture
def press():
    def keys(*names):
        for name in names:
            key = QKeySequence(name)[0]
            target = QApplication.focusWidget() or QApplication.activeWindow()
            QTest.keyClick(target, key.key(), key.keyboardModifiers())

    return keys


@pytest.fixture
def choose():
    def with_button(button, path):
        button.click()
        dialog = shown(button.window(), QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    return with_button
