"""Which settings a tracker gets, and that nobody else's recipe can ask for one."""

import shutil
from typing import get_args

import pytest

import prefdesk
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.keys.common import TrackerName
from prefdesk.recipes.method import METHODS
from prefdesk.runs.scheduler import queue
from prefdesk.runs.trackers.sender import ADAPTERS
from prefdesk.runs.trackers.shared_settings import shared_settings
from support.supervised import ended_run


@pytest.fixture(autouse=True)
def no_worker(monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)


def test_only_numbers_choices_and_names_are_shared():
    kept = {"method": "online", "steps": 5, "learning_rate": 1e-5, "load_in_4bit": False}
    kept |= {"thinking": "off", "pause_on": ["kl"], "audit_judge": "Qwen/Qwen3-0.6B"}
    private = {"system_prompt": "Be kind.", "audit_server": "http://127.0.0.1:1/v1"}
    private |= {"judges": ["annotator-1"], "environment_data": "/data", "a_plugins_key": "secret"}
    private |= {"env_options": ["token=secret"], "judge": "s3://key:secret@bucket"}
    paths = {"model": "/home/lead/small", "tools": r"C:\lead\tools.py", "reward": "my/own/rm"}
    names = {"model": "small", "tools": "tools.py", "reward": "rm"}
    assert shared_settings(kept | private | paths) == kept | names


def test_every_method_takes_every_tracker():
    assert all("report_to" in METHODS[name].fields for name in METHODS)
    assert set(get_args(TrackerName)) == set(ADAPTERS)


def test_an_unknown_tracker_is_refused(project):
    with pytest.raises(PrefdeskError, match=r"report_to.*mlflow"):
        project.start_run("dpo", report_to="comet")


def test_a_projects_recipe_reports_only_once_the_tracker_is_trusted(project, cli):
    (project.folder / "recipes").mkdir(exist_ok=True)
    recipe = project.folder / "recipes" / "theirs.toml"
    recipe.write_text('method = "dpo"\nreport_to = ["wandb"]\n')
    with pytest.raises(PrefdeskError, match="prefdesk trust wandb"):
        project.start_run(str(recipe))
    project.start_run(str(recipe), report_to="tensorboard")  # which sends nothing
    cli("trust", "wandb")
    project.start_run(str(recipe))
    assert cli("trust", "--json").json["trackers"] == ["wandb"]
    cli("trust", "wandb", "--forget")
    with pytest.raises(PrefdeskError, match="prefdesk trust wandb"):
        project.start_run(str(recipe))


def test_a_run_from_someone_else_reports_nothing(project, tmp_path, monkeypatch, cli):
    name = ended_run(project, "dpo-1", "dpo", state="paused", report_to="mlflow")
    copy = shutil.copytree(project.folder, tmp_path / "received")
    with monkeypatch.context() as other, prefdesk.open_project(copy) as received:
        other.setenv("PREFDESK_HOME", str(tmp_path / "other user"))
        with pytest.raises(PrefdeskError, match="prefdesk trust mlflow"):
            received.resume(name)
        for command in ("track", "fork"):
            assert "prefdesk trust mlflow" in cli(command, copy, name, status=1).output
    project.resume(name)  # its owner typed it
    assert "is queued" in cli("track", project.folder, name, status=1).output
