"""The Runs page with a run of another machine."""

import pytest

import prefdesk
from prefdesk.runs.remote import remote_runs
from prefdesk.sync import background
from prefdesk_app.pages.runs.remote.sharing import RunSharingDialog
from prefdesk_app.widgets.dialogs import Dialog
from support.forms import shown
from support.remote_runs import add_step, live_run
from support.supervised import ended_run, planted_audits, vote


@pytest.fixture
def watched(project, tmp_path, open_window, press, until, monkeypatch):
    monkeypatch.setattr(background, "INTERVAL_SECONDS", 0.2)
    with live_run(project) as run:
        for lines, wins in zip(planted_audits(project, run.name, [32] * 2), (30, 2), strict=True):
            vote(project, lines, wins)
        project.sync(tmp_path / "share")
        with prefdesk.open_project(tmp_path / "laptop", create=True) as laptop:
            laptop.sync(tmp_path / "share")
            window = open_window(laptop.folder)
            press("Ctrl+6")
            page = window.workspace.runs
            until(lambda: page.remote.isVisible() and page.remote.run)
            yield run, laptop, page
            window.close()


def test_it_is_followed_and_paused(project, watched, tmp_path, press, until, monkeypatch):
    run, _, page = watched
    detail = page.remote
    assert page.list.entries[0].name.startswith("grpo-1@")
    assert detail.freshness.text().startswith("Updated") and detail.alarm.isVisible()
    assert detail.win_rate.plots["win_rate"].readout(None)[0] == 20
    assert not detail.pause.isVisible() and "pause_run" not in page.handlers()
    detail.rollouts.table.selectRow(0)
    assert "<b>reply 30.1</b>" in detail.rollouts.reader.toPlainText()

    add_step(run, 31)
    project.share_run(run.name, control=True)
    project.sync(tmp_path / "share")
    until(lambda: detail.pause.isVisible() and detail.pause.isEnabled())
    assert "31 of 60" in page.list.entries[0].detail
    assert "<b>reply 30.1</b>" in detail.rollouts.reader.toPlainText()
    press("Ctrl+P")
    shown(page.window(), Dialog).accept()
    until(lambda: "pause_run" not in page.handlers())
    until(lambda: project.sync(tmp_path / "share") and run.status().pausing)

    monkeypatch.setattr(remote_runs, "STALE_SECONDS", -1)
    until(detail.result.isVisible)
    assert "no update for" in page.list.entries[0].detail


def test_own_runs_stand_beside_it_and_have_their_sharing(watched, until):
    _, laptop, page = watched
    ended_run(laptop, "reward-1", "reward")
    until(lambda: len(page.list.entries) == 2)
    page.list.setCurrentRow(1)
    until(lambda: page.remote.isVisible() and "share_run" not in page.handlers())
    page.list.setCurrentRow(0)
    until(lambda: page.detail.isVisible() and "share_run" in page.handlers())
    page.handlers()["share_run"]()
    dialog = shown(page.window(), RunSharingDialog)
    assert not dialog.control.isChecked()
    dialog.control.click()
    dialog.accept()
    until(lambda: laptop.share_run("reward-1")["control"])
