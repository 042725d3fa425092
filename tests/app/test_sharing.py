"""Joining a team, and syncing behind the Label page."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from prefdesk.demo import make_demo
from prefdesk.store.store import Store
from prefdesk.sync import keeping_up
from prefdesk.sync.exchange import sync
from prefdesk_app.sharing.dialogs import FolderDialog
from prefdesk_app.widgets.dialogs import AnnotatorDialog, Dialog, NewProjectDialog
from support.data import pair
from support.transfers import choose_file, drop, settle


@pytest.fixture
def share(project, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping_up, "INTERVAL_SECONDS", 0.05)
    project.add([pair(f"Q{n}") for n in range(5)])
    project.sync(tmp_path / "share")
    return tmp_path / "share"


def shown(window, kind):
    (dialog,) = [each for each in window.findChildren(kind) if each.isVisible()]
    return dialog


def create_in(window, folder):
    dialog = shown(window, NewProjectDialog)
    assert dialog.confirm.text() == "Join"
    dialog.place.setText(str(folder))
    dialog.confirm.click()


def test_joining_is_choosing_the_folder_and_work_then_flows_by_itself(
    open_window, project, share, until, press, tmp_path
):
    window = open_window()
    window.commands["join"].trigger()
    dialog = shown(window, FolderDialog)
    for place in (tmp_path / "typo", project.folder, share):
        assert dialog.isVisible()
        dialog.place.setText(str(place))
        dialog.confirm.click()
    create_in(window, tmp_path)
    space = window.workspace
    until(lambda: space.label.session.current and space.sharing.status.text() == "Synced")
    until(lambda: "received 1 change (5 tasks" in space.notice.title.text())
    window.activateWindow()
    until(window.isActiveWindow)
    press("2")
    until(lambda: project.sync(share)["received"])
    assert project.stats()["judges"] == {"ann": 1}
    project.add(pair("Later"))
    project.sync(share)
    until(lambda: space.store.task_count() == 6)


def test_a_newcomer_is_asked_which_of_the_team_they_are(
    open_window, cli, project, share, until, tmp_path
):
    cli("team", project.folder, "--add", "bo")
    project.sync(share)
    window = open_window()
    window.open_project(tmp_path / "mine", create=True)
    window.workspace.sharing.join(share)
    until(lambda: window.findChild(AnnotatorDialog))
    dialog = shown(window, AnnotatorDialog)
    QTest.keyClick(dialog.team, Qt.Key.Key_Down)
    dialog.confirm.click()
    until(lambda: window.workspace.label.session.current)
    assert window.workspace.label.session.annotator == "bo"


def test_a_newcomer_s_window_takes_the_project_s_name(open_window, until, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    with Store(make_demo(tmp_path / "sample")) as sample:
        sync(sample, shared)
        name, about = sample.name, sample.setting("about")
    window = open_window()
    window.open_project(tmp_path / "mine", create=True)
    window.workspace.sharing.join(shared)
    until(lambda: window.windowTitle() == f"{name} - Prefdesk")
    side_bar = window.workspace.side_bar
    assert (side_bar.name.text(), side_bar.about.text()) == (name, about)


def test_labelling_goes_on_while_the_folder_is_away(open_window, project, share, until, press):
    window = open_window(project.folder)
    status = window.workspace.sharing.status
    away = share.rename(share.with_name("away"))
    press("2", "2")
    until(lambda: status.text() == "Not synced")
    status.click()
    until(lambda: "is not there" in window.workspace.notice.text.text())
    assert project.stats()["judgements"] == {"preference": 2} and not share.exists()
    away.rename(share)
    until(lambda: status.text() == "Synced")
    assert not window.workspace.notice.isVisible()
    (next(share.glob("*/0000")) / "half.prefdesk").write_bytes(b"PK")
    until(lambda: status.text() == "Partly synced")
    status.click()
    until(lambda: "half.prefdesk is damaged" in window.workspace.notice.text.text())


def test_closing_sends_the_last_labels(open_window, project, share, press, tmp_path, monkeypatch):
    monkeypatch.setattr(keeping_up, "INTERVAL_SECONDS", 3600)
    monkeypatch.setattr("prefdesk_app.sharing.commands._LAST_SYNC_SECONDS", 60)
    window = open_window(project.folder)
    press("2")
    window.close()
    assert project.sync(share)["sent"] == 0


def test_a_bundle_starts_a_project_and_a_stranger_s_is_asked_about(
    open_window, project, qtbot, tmp_path
):
    project.add(pair())
    window = open_window(project.folder)
    choose_file(window, "save_bundle", stick := tmp_path / "study.prefdesk")
    assert settle(qtbot, window).title.text() == "Wrote study.prefdesk."
    window.commands["close"].trigger()
    drop(window, stick)
    create_in(window, tmp_path)
    assert "received 1 change" in settle(qtbot, window).title.text()

    with Store(tmp_path / "other", create=True) as other:
        other.change_brief({"question": "Else?"})
        window.open_project(other.folder)
        drop(window, stick)
        assert shown(window, Dialog).windowTitle() == "Merge two projects?"
        QTest.keyClick(shown(window, Dialog), Qt.Key.Key_Return)
        assert shown(window, Dialog) and not other.task_count()
        shown(window, Dialog).accept()
        settle(qtbot, window)
        assert other.task_count() == 1
