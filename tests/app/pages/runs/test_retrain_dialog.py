from prefdesk.runs.scheduler import queue
from prefdesk_app.pages.runs.dialogs.run_actions import RetrainDialog
from support.data import kind_pairs
from support.forms import shown
from support.supervised import changed_after_its_best, opened


def test_later_changes_are_shown_before_a_retrain_starts(
    project, open_window, press, until, monkeypatch
):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    project.add(kind_pairs())
    changed_after_its_best(project)
    window = open_window(project.folder)
    press("Ctrl+6")
    until(window.commands["retrain_run"].isEnabled)
    window.commands["retrain_run"].trigger()
    dialog = shown(window, RetrainDialog)
    assert "kl_weight from 0.04 to 0.5" in dialog.changes.text() and dialog.keep.isChecked()
    assert len(project.runs()) == 2
    dialog.keep.click()
    dialog.confirm.click()
    until(lambda: project.run("grpo-1")["successor"])
    assert project.run("grpo-2")["recipe"]["kl_weight"] == 0.04


def test_a_live_run_is_not_stopped_unasked(project, open_window, press, until, monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    project.add(kind_pairs())
    changed_after_its_best(project)
    with opened(project, "grpo-1") as run, run.db.writing():
        run.db.execute("DELETE FROM events")
    project.resume("grpo-1")
    window = open_window(project.folder)
    press("Ctrl+6")
    until(window.commands["retrain_run"].isEnabled)
    window.commands["retrain_run"].trigger()
    dialog = shown(window, RetrainDialog)
    assert "Retraining stops it" in dialog.about.text() and not dialog.keep.isVisible()
    assert [run["state"] for run in project.runs()] == ["done", "queued"]
    dialog.confirm.click()
    until(lambda: project.run("grpo-1")["state"] == "stopped")
