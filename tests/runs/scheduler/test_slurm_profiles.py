"""Slurm's profiles, what they ask for, and the checks that need no cluster."""

import socket

import pytest

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.scheduler.slurm_task import require_shared_project
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.store import Store
from prefdesk.system.launchers import JobRequest, LaunchedJob, launcher_or_local
from prefdesk.system.launchers.slurm.profiles import check_profile, find_profile, save_profile
from prefdesk.system.launchers.slurm.submitting import sbatch_parameters
from support.supervised import ended_run, opened


def test_the_command_makes_changes_and_removes_a_profile(cli):
    assert "no Slurm profile" in cli("slurm").output
    cli("slurm", "gpu", "--gpus", 4, "--time", "4:00:00", "--setup", "a", "--setup", "b")
    changed = cli("slurm", "gpu", "--time", "", "--option=--qos=high", "--json").json
    assert changed == {"gpu": {"gpus": 4, "setup": ["a", "b"], "options": ["--qos=high"]}}
    assert "with its unit" in cli("slurm", "gpu", "--memory", "64", status=1).output
    assert cli("slurm", "--json").json == changed
    assert "no Slurm profile named 'gpx'" in cli("slurm", "gpx", status=1).output
    assert cli("slurm", "gpu", "--remove", "--json").json == {}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("partition", "a\nrm x"),
        ("time", "4h"),
        ("gpus", -1),
        ("options", "qos"),
        ("options", "--signal=TERM"),
        ("gpu", 1),
    ],
)
def test_a_wrong_value_is_refused_by_its_key(key, value):
    with pytest.raises(BadFields) as caught:
        check_profile("gpu", {key: value})
    assert list(caught.value.problems) == [key]


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("3", 180), ("2:30", 150), ("1:00:05", 3605), ("0-2", 7200), ("0-00:20", 1200)],
)
def test_the_time_to_save_must_leave_time_to_train(time, seconds):
    check_profile("gpu", {"time": time, "save_seconds": seconds - 1})
    with pytest.raises(BadFields, match=f"save_seconds: .* limit of {seconds} s"):
        check_profile("gpu", {"time": time, "save_seconds": seconds})


def test_a_short_limit_is_checked_against_the_default_time_to_save():
    with pytest.raises(BadFields, match="120 s, not 180"):
        check_profile("debug", {"time": "2"})
    assert check_profile("endless", {"time": "0"}).save_seconds == 180


def test_a_unit_of_memory_may_be_in_lower_case():
    assert check_profile("gpu", {"memory": "64g"}).memory == "64g"


def test_plain_slurm_means_the_only_profile_or_the_default_and_never_a_guess():
    assert find_profile().gpus == 0
    save_profile("one", {"gpus": 1})
    assert find_profile().gpus == 1
    save_profile("two", {"gpus": 2})
    with pytest.raises(PrefdeskError, match="slurm:one, slurm:two"):
        find_profile()
    save_profile("default", {"gpus": 3})
    assert find_profile().gpus == 3


def test_a_profile_gives_defaults_which_a_run_may_change(project):
    save_profile("big", {"gpus": 4, "nodes": 2})
    grpo = find_recipe("grpo", project.folder)

    def shape(**keys):
        values = grpo.values({"launcher": "slurm:big"} | keys)
        return values["processes"], values["machines"]

    assert [shape(), shape(processes=2, machines=1), shape(device="cpu")] == [
        (4, 2),
        (2, 1),
        (1, 2),
    ]
    assert grpo.device_table({"launcher": "slurm:big"}) == "cuda"
    assert "machines" not in find_recipe("reward", project.folder).values({"launcher": "slurm:big"})


def test_a_job_asks_only_for_the_gpus_and_nodes_that_its_run_uses(tmp_path):
    profile = check_profile("big", {"gpus": 4, "gpu_type": "a100", "nodes": 8})
    request = JobRequest(tmp_path, tmp_path / "log", {}, "auto", 2, list, machines=3)
    asked = sbatch_parameters(request, profile, True, tmp_path)
    assert (asked["gpus_per_node"], asked["nodes"], asked["ntasks_per_node"]) == ("a100:2", 3, 2)
    assert sbatch_parameters(request, profile, False, tmp_path)["gpus_per_node"] is None


def test_a_missing_profile_or_slurm_is_refused_at_queueing(project, monkeypatch, tmp_path):
    with pytest.raises(BadFields, match="no Slurm profile named 'theirs'"):
        project.start_run("sample", launcher="slurm:theirs")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(BadFields, match="no sbatch"):
        project.start_run("sample", launcher="slurm")


@pytest.mark.parametrize("wrong", [{"id": "--me"}, {"files": ".."}, {"user": "x"}])
def test_a_damaged_handle_reaches_no_command(tmp_path, monkeypatch, wrong):
    monkeypatch.setenv("PATH", str(tmp_path))
    job = LaunchedJob(tmp_path, {"id": "7", "user": 0, "files": "a"} | wrong)
    with pytest.raises(PrefdeskError, match="no valid record"):
        launcher_or_local("slurm").stop(job)


def test_another_node_refuses_a_project_until_it_has_no_wal(project):
    run = project.folder / "runs" / ended_run(project, "sample-1", "sample")
    project.close()
    require_shared_project(run, socket.gethostname())
    with pytest.raises(PrefdeskError, match="network-share"):
        require_shared_project(run, "the-login-node")
    (project.folder / "network-share").touch()
    Store(project.folder).close()
    RunFolder(run).close()
    require_shared_project(run, "the-login-node")


@pytest.mark.parametrize(
    ("pausing", "state"), [(None, "queued"), (True, "paused"), (False, "stopped")]
)
def test_the_users_pause_or_stop_overrules_a_requeue(project, pausing, state):
    with opened(project, ended_run(project, "sample-1", "sample", "running")) as run:
        run.update(allocation={"job": "7", "nodes": "node1", "restarts": 1})
        assert not run.requeue(1)  # Slurm's word on an earlier start
        run.ask_to_requeue()
        if pausing is not None:
            run.ask_to_end(pausing=pausing)
        assert run.requeue(2) and run.recorded_status().state == state
        run.end("stopped")
