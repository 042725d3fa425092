"""Runs on a real Slurm. `tests/app/pages/runs/test_slurm_page.py` follows one in the window."""

import psutil
import pytest

from prefdesk.runs.summary import job_line
from prefdesk.system.launchers.slurm.profiles import save_profile
from support.data import kind_pairs
from support.policies import curve, pattern, save_reward
from support.programs import train_here, until
from support.slurm import job_of, reaches, status_of
from support.supervised import opened, weights

pytestmark = pytest.mark.long


@pytest.fixture
def keys(project, tiny):
    project.add(kind_pairs(40))
    save_reward(project, pattern("kind|red"))
    small = {"max_new_tokens": 6, "prompts_per_step": 2, "samples": 2}
    return {"model": tiny["llama"], "device": "cpu", "learning_rate": 5e-3} | small


def log_of(project, name):
    return (project.folder / "runs" / name / "log.txt").read_text(encoding="utf-8")


def test_a_run_is_audited_changed_preempted_paused_and_stopped(project, slurm, keys):
    audits = {"audit_every": 5, "audit_pairs": 2, "pause_on": ""}
    name = project.start_run("grpo", launcher="slurm", steps=10**4, **keys | audits)
    job = job_of(project, name)
    until(lambda: project.run(name)["audits"])
    project.change_run(name, {"learning_rate": 1e-3})
    until(lambda: any(e["kind"] == "change" and e["step"] for e in project.run(name)["events"]))

    slurm.ask("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
    saved = reaches(project, name, lambda status: status.state == "queued").step
    with opened(project, name) as run:
        assert max(run.checkpoints()) == saved
    again = reaches(project, name, lambda status: status.step > saved)
    assert job_line(again) == f"job {job} on node1, requeued 1 time"

    project.pause(name)
    reaches(project, name, lambda status: status.state == "paused")
    until(lambda: not slurm.jobs())
    project.resume(name)
    paused_at = status_of(project, name).step
    assert reaches(project, name, lambda status: status.step > paused_at).allocation["job"] != job
    project.stop(name)
    run = project.wait(name)
    assert run["state"] == "stopped" and weights(project, name)
    assert [step for step, _ in run["metrics"]["loss"]] == list(range(1, run["step"] + 1))


def test_two_tasks_on_two_nodes_are_requeued_and_make_the_update_of_one(project, slurm, tiny):
    project.add(kind_pairs(40))
    save_profile("pair", {"partition": "both", "nodes": 2, "setup": "export GLOO_SOCKET_IFNAME=lo"})
    keys = {"model": tiny["llama"], "steps": 150, "batch_size": 3, "learning_rate": 3e-4}
    name = project.start_run("dpo", launcher="slurm:pair", **keys)
    job = job_of(project, name)
    reaches(project, name, lambda status: status.step >= 3)
    slurm.ask("scontrol", "requeue", job)
    run = project.wait(name)
    assert run["state"] == "done", run["error"]
    assert run["recipe"]["machines"] == 2
    assert job_line(status_of(project, name)) == f"job {job} on node[1-2], requeued 1 time"
    alone = train_here(project, "dpo", **keys)
    assert curve(run, "loss") == pytest.approx(curve(alone, "loss"), abs=1e-3)


def test_a_sweep_is_one_job_array_and_leaves_no_files(project, slurm, tiny, tmp_path):
    project.add(kind_pairs(12))
    save_profile("default", {"setup": ["echo from the set-up"], "cpus": 1, "time": "10"})
    sweep = project.sweep("reward", {"seed": [1, 2]}, model=tiny["bert"], launcher="slurm")
    assert [project.wait(name)["state"] for name in sweep["runs"]] == ["done", "done"]
    jobs = [status_of(project, name).allocation["job"] for name in sweep["runs"]]
    array = jobs[0].partition("_")[0]
    assert jobs == [f"{array}_0", f"{array}_1"]
    until(lambda: not any((tmp_path / "home" / "slurm").iterdir()))
    assert all("from the set-up" in log_of(project, name) for name in sweep["runs"])


def test_a_refusal_and_a_failed_set_up_line_give_their_own_words(project, slurm, keys):
    save_profile("lost", {"partition": "nowhere"})
    save_profile("broken", {"setup": "no-such-module load"})
    refused = project.start_run("grpo", launcher="slurm:lost", **keys)
    broken = project.start_run("grpo", launcher="slurm:broken", **keys)
    assert "Slurm refused the job: invalid partition specified" in project.wait(refused)["error"]
    assert "no-such-module: command not found" in project.wait(broken)["error"]


@pytest.mark.cold  # so that Slurm's signals reach the training process too
def test_a_cancelled_job_saves_and_is_not_requeued(project, slurm, keys):
    name = project.start_run("grpo", launcher="slurm", steps=10**4, **keys)
    reaches(project, name, lambda status: status.step >= 2)
    job = job_of(project, name)
    slurm.ask("scancel", job)
    run = project.wait(name)
    assert run["state"] == "interrupted" and f"job {job} is CANCELLED" in run["error"]
    assert max(run["checkpoints"]) == run["step"] and not slurm.jobs()


@pytest.mark.cold  # so that the training process is the task's child
def test_a_job_that_is_requeued_without_time_to_save_goes_on(project, slurm, keys):
    name = project.start_run("grpo", launcher="slurm", steps=10**4, checkpoint_minutes=0, **keys)
    before = reaches(project, name, lambda status: status.step >= 2)
    task = psutil.Process(before.pid).parent()
    assert task.environ()["SLURM_CONF"] == str(slurm.configuration)
    task.suspend()  # so that it answers no signal
    slurm.ask("scontrol", "requeue", job_of(project, name))
    for process in (*task.children(), task):
        process.kill()
    reaches(project, name, lambda status: status.allocation["restarts"] and status.pid)
    run = project.run(name)
    assert run["state"] == "running" and run["step"] == max(run["checkpoints"])
    assert [event["kind"] for event in run["events"]][-2:] == ["requeued", "resumed"]
