"""Runs reach a local MLflow store, W&B's offline files and TensorBoard, and nothing else does."""

import getpass
import json
import math
import os
import socket
import sys
from pathlib import Path

import psutil
import pytest

from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.trackers import files
from prefdesk.runs.trackers.reporter import TrackerReporter
from prefdesk.system.settings import data_folder, update_settings
from support.data import kind_pairs
from support.programs import train_here, until
from support.supervised import ended_run, opened
from support.trackers import (
    keep_trackers_local,
    mlflow_run,
    tensorboard_curves,
    wandb_curves,
    wandb_files,
    wandb_records,
)

ALL = ["mlflow", "wandb", "tensorboard"]
PATIENT = 300  # seconds, for a busy machine


@pytest.fixture(autouse=True)
def local_trackers(own_settings, monkeypatch):
    keep_trackers_local(monkeypatch)
    monkeypatch.setattr("prefdesk.runs.trackers.reporter.CLOSE_SECONDS", PATIENT)


@pytest.fixture
def run(project):
    """One that has begun, and whose steps the test records."""
    with opened(project, ended_run(project, "dpo-1", "dpo", state="queued")) as folder:
        folder.begin(0)
        yield folder
        folder.end("done")


def with_client(tmp_path, monkeypatch, name, source):
    (tmp_path / "clients").mkdir(exist_ok=True)
    (tmp_path / "clients" / f"{name}.py").write_text(source)
    paths = [str(tmp_path / "clients"), os.environ.get("PYTHONPATH", "")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, paths)))


def test_a_run_reaches_each_tracker_without_its_texts_or_paths(project, tiny, tmp_path):
    pairs = kind_pairs(12)
    project.add(pairs)
    keys = {"model": tiny["llama"], "steps": 3, "system_prompt": "A private instruction."}
    done = train_here(project, "dpo", report_to=ALL, **keys)
    assert (done["state"], done["alarms"]) == ("done", [])
    with RunFolder(project.folder / "runs" / done["name"]) as run:
        recorded = {name: list(run.curve(name).items()) for name in run.metric_names()}
    assert [step for step, _ in recorded["loss"]] == [1, 2, 3]

    stored, curves = mlflow_run(project.folder.name)
    assert curves == recorded
    assert (stored.info.run_name, stored.info.status) == (run.name, "FINISHED")
    assert float(stored.data.params["learning_rate"]) == run.recipe["learning_rate"]
    assert stored.data.params["model"] == Path(tiny["llama"]).name

    (offline,) = wandb_files()
    assert wandb_curves(offline) == recorded
    records = list(wandb_records(offline))
    about = next(record.run for record in records if record.HasField("run"))
    assert (about.display_name, about.project) == (run.name, project.folder.name)
    assert {item.key: item.value_json for item in about.config.update}["steps"] == "3"
    assert not any(record.files.files or record.output_raw.line for record in records)

    shown = tensorboard_curves(run.path)
    assert shown.keys() == recorded.keys()
    assert dict(shown["loss"]) == pytest.approx(dict(recorded["loss"]))

    events = b"".join(path.read_bytes() for path in (run.path / "tensorboard").iterdir())
    assert b"learning_rate = " in events
    sent = f"{stored.data} {stored.info.user_id} {records} {events}"
    private = [keys["system_prompt"], str(pairs[0]["prompt"]), tmp_path.parent.name, sys.prefix]
    private += [f'"{socket.gethostname()}"', f'"{getpass.getuser()}"']
    assert [text for text in private if text in sent] == []


def test_without_report_to_nothing_is_started_or_written(project, tiny):
    project.add(kind_pairs(12))
    done = train_here(project, "dpo", model=tiny["llama"], steps=1)
    folders = [*(project.folder / "runs" / done["name"]).iterdir(), *data_folder().iterdir()]
    assert done["state"] == "done"
    assert not {"trackers", "tensorboard", "mlruns", "wandb"} & {path.name for path in folders}


@pytest.mark.long
def test_a_resumed_run_goes_on_in_the_same_tracker_run(project, run):
    reporter = TrackerReporter(run.path, ALL)
    for step in (1, 2, 3):
        run.add_step(step, {"loss": step}, ())
    until(lambda: all(files.sent_row(run.path, name) == 3 for name in ALL))  # while it runs
    assert reporter.close("interrupted") == []
    assert mlflow_run(project.folder.name)[0].info.status == "FAILED"

    run.update(state="queued")
    run.begin(2)  # from its checkpoint
    reporter = TrackerReporter(run.path, ALL)
    run.add_event(2, "change", "Changed", {"learning_rate": 0.5})
    run.add_step(3, {"loss": 30, "term/kind? (v2)": math.inf}, ())
    run.add_step(4, {"loss": 40}, ())
    assert reporter.close("paused") == []

    stored, curves = mlflow_run(project.folder.name)
    assert curves.pop("loss") == [(1, 1), (2, 2), (3, 3), (3, 30), (4, 40)]
    ((name, [(_, value)]),) = curves.items()
    assert name.startswith("term/kind_ _v2_") and math.isnan(value)
    assert stored.info.status == "KILLED" and stored.data.tags["changed.learning_rate"] == "0.5"
    parts = wandb_files()
    assert len({path.name for path in parts}) == 1  # which is the run's id
    assert [wandb_curves(path)["loss"] for path in parts] == [
        [(1, 1), (2, 2), (3, 3)],
        [(3, 30), (4, 40)],
    ]
    assert tensorboard_curves(run.path)["loss"] == [(1, 1), (2, 2), (3, 30), (4, 40)]


@pytest.mark.long
def test_a_failed_tracker_ends_no_run_and_is_caught_up_later(project, tiny, tmp_path, cli):
    (store := tmp_path / "store").write_text("A file, where a folder should be.")
    update_settings(tracker_variables={"MLFLOW_TRACKING_URI": store.as_uri()})
    project.add(kind_pairs(12))
    done = train_here(project, "dpo", model=tiny["llama"], steps=2, report_to="mlflow")
    (alarm,) = done["alarms"]
    assert (done["state"], alarm["kind"]) == ("done", "tracker")
    assert "reached mlflow" in alarm["text"] and str(tmp_path) not in alarm["text"]

    store.unlink()
    cli("track", project.folder, done["name"])
    stored, curves = mlflow_run(project.folder.name, store)
    assert stored.info.status == "FINISHED" and [step for step, _ in curves["loss"]] == [1, 2]


def test_a_tracker_that_comes_back_gets_what_it_missed(run):
    (blocker := run.path / "tensorboard").write_text("")
    reporter = TrackerReporter(run.path, ["tensorboard"])
    for step in range(1, 1202):  # more than one batch
        run.add_step(step, {"loss": step}, ())
    until(lambda: "FileExistsError" in files.log_path(run.path, "tensorboard").read_text())
    blocker.unlink()
    assert reporter.close("done") == [] and run.alarms() == []
    assert tensorboard_curves(run.path)["loss"] == [(step, step) for step in range(1, 1202)]


def test_a_client_that_hangs_is_ended(run, tmp_path, monkeypatch):
    pid = tmp_path / "pid"
    hang = f"import os, time\nopen({str(pid)!r}, 'w').write(str(os.getpid()))\ntime.sleep(900)"
    with_client(tmp_path, monkeypatch, "mlflow", hang)
    reporter = TrackerReporter(run.path, ["mlflow"], seconds=0.2)
    hanging = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
    run.add_step(1, {"loss": 1}, ())
    assert reporter.close("done") == ["mlflow"]
    until(lambda: not hanging.is_running() or hanging.status() == psutil.STATUS_ZOMBIE)
    assert [alarm["kind"] for alarm in run.alarms()] == ["tracker"]


def test_a_missing_client_is_named_at_once(run, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFDESK_JUDGE_KEY", "secret")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
    missing = "import json, os\nraise ImportError(json.dumps(dict(os.environ)))"
    with_client(tmp_path, monkeypatch, "wandb", missing)
    reporter = TrackerReporter(run.path, ["wandb"])
    (alarm,) = until(run.alarms)
    assert "pip install wandb" in alarm["text"] and reporter.close("done") == ["wandb"]
    given = json.loads("{" + files.log_path(run.path, "wandb").read_text().partition("{")[2])
    assert given["WANDB_ERROR_REPORTING"] == "false" and "PREFDESK_JUDGE_KEY" not in given


def test_a_sender_outlives_a_killed_run_only_to_send_the_rest(run):
    (sender,) = TrackerReporter(run.path, ["tensorboard"])._senders.values()
    run.add_step(1, {"loss": 1}, ())
    sender.stdin.close()  # as the system does for a process that is killed
    assert sender.wait(PATIENT) == 0
    assert tensorboard_curves(run.path) == {"loss": [(1, 1)]}


def test_a_reporter_that_cannot_start_does_not_raise(run):
    (run.path / files.FOLDER).write_text("")
    assert TrackerReporter(run.path, ["tensorboard"]).close("done") == ["tensorboard"]
    assert [alarm["kind"] for alarm in run.alarms()] == ["tracker"]
