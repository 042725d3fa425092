"""Trusting a project's server, and allowing outside media, in the window."""

import shutil
import zipfile

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QLineEdit

from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.folder import read_statuses
from prefdesk.system.settings import load_settings
from prefdesk.system.trust import allow_replies, forget
from prefdesk_app.pages.rewards.recipe import RewardRecipeEditor
from prefdesk_app.transfer.import_dialog import ImportDialog
from prefdesk_app.widgets.dialogs import Dialog
from support.data import pair, write_lines
from support.forms import open_form, shown
from support.imports import png
from support.policies import save_reward
from support.transfers import drop, settle

ADDRESS = "http://127.0.0.1:1/v1"  # only named, never asked


@pytest.fixture
def editor(project, store, prepared, qtbot):
    project.add(pair())
    inference = InferenceClient(project.folder)
    inference.close()  # a preview that is asked for is cancelled, and starts no process
    qtbot.addWidget(made := RewardRecipeEditor(store, inference))
    made.show()
    return made


def agree(parent):
    (question,) = [d for d in parent.findChildren(Dialog) if d.confirm.text() == "Trust"]
    question.confirm.click()


@pytest.mark.parametrize("recipe", ["judge", "sample"])
def test_the_form_names_a_projects_server_and_can_trust_it(project, open_window, recipe):
    (project.folder / "recipes").mkdir()
    (project.folder / "recipes" / f"{recipe}.toml").write_text(f"server = '{ADDRESS}'")
    form = open_form(open_window(project.folder), recipe)
    assert form.fields["server"].isVisible() and not form.fields["load_in_4bit"].editor.isEnabled()
    assert ADDRESS in form.servers.text.text() and not form.confirm.isEnabled()
    form.servers.remedy.click()
    agree(form)
    assert form.confirm.isEnabled() and load_settings().trusted_servers == [ADDRESS]
    assert form.servers.title.text() == f"Tasks go to the server {ADDRESS}"


def test_the_form_asks_before_a_projects_recipe_reports_to_a_tracker(project, open_window):
    (project.folder / "recipes").mkdir()
    (project.folder / "recipes" / "dpo.toml").write_text("report_to = ['wandb']")
    form = open_form(open_window(project.folder), "dpo")
    assert "wandb" in form.servers.text.text() and not form.confirm.isEnabled()
    form.servers.remedy.click()
    agree(form)
    assert form.confirm.isEnabled() and load_settings().trusted_trackers == ["wandb"]


def test_a_copys_run_is_resumed_only_with_trust(project, open_window, until, tmp_path, monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    project.start_run("judge", server=ADDRESS, model="m")
    forget(ADDRESS)
    window = open_window(copy := shutil.copytree(project.folder, tmp_path / "copy"))
    window.commands["runs_page"].trigger()
    until(window.commands["resume_run"].isEnabled)
    window.commands["resume_run"].trigger()
    assert read_statuses(copy)[0].state == "paused"
    agree(window)
    until(lambda: read_statuses(copy)[0].state == "queued")


def test_a_server_is_trusted_once_it_is_typed_in_full(project, editor):
    term = {"kind": "judge", "criterion": "Kind?", "model": "m", "server": ADDRESS}
    editor.open(save_reward(project, term))
    field = editor.fields["server"].editor
    QTest.keyClick(field, Qt.Key.Key_Return)
    assert "until you trust" in editor.servers.title.text() and not editor.inference_status.busy
    QTest.keyClicks(field, "beta")
    assert not load_settings().trusted_servers
    QTest.keyClick(field, Qt.Key.Key_Return)
    assert load_settings().trusted_servers == [f"{ADDRESS}beta"]


def test_opening_a_recipe_runs_no_reply(project, editor, until):
    allow_replies(True)
    editor.open(save_reward(project, {"kind": "code"}))
    assert not editor.inference_status.busy and editor.run_preview.isVisible()
    editor.run_preview.click()
    assert editor.inference_status.busy
    until(lambda: not editor.inference_status.busy)


def test_a_bundle_can_be_saved_with_pseudonyms(project, open_window, qtbot, tmp_path):
    project.add(pair(choice="a", by="Zelda"))
    window = open_window(project.folder)
    window.commands["save_bundle"].trigger()
    dialog = shown(window, QFileDialog)
    dialog.selectNameFilter(next(each for each in dialog.nameFilters() if "pseudonyms" in each))
    dialog.findChild(QLineEdit).setText(str(tmp_path / "a.prefdesk"))
    dialog.accept()
    settle(qtbot, window)
    with zipfile.ZipFile(tmp_path / "a.prefdesk") as bundle:
        records = bundle.read("records.jsonl")
    assert b"judge-" in records and b"Zelda" not in records


def test_a_dropped_file_with_outside_media_asks(project, open_window, qtbot, until, tmp_path):
    (tmp_path / "scan.png").write_bytes(png("red"))
    (tmp_path / "sent").mkdir()
    line = {"prompt": "P", "trajectories": [{"image": "../scan.png"}]}
    window = open_window(project.folder)
    drop(window, write_lines(tmp_path / "sent" / "f.jsonl", [line]))
    settle(qtbot, window)
    dialog = shown(window, ImportDialog)
    until(lambda: not dialog.work.busy)
    assert "leads outside" in dialog.problem.text() and not dialog.confirm.isEnabled()
    dialog.file.outside_media.click()
    until(dialog.confirm.isEnabled)
    dialog.confirm.click()
    until(lambda: project.stats()["trajectories"])
