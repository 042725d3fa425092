"""The launcher seam, through a toy cluster whose jobs wait until a test lets them go."""

import subprocess
import time
from dataclasses import dataclass, field
from shutil import copytree

import pytest

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.runs.deleting import delete_run
from prefdesk.runs.scheduler import queue
from prefdesk.runs.scheduler.worker import Worker
from prefdesk.runs.state.folder import RunFolder, read_status
from prefdesk.runs.summary import progress_line
from prefdesk.system import hardware
from prefdesk.system.launchers import LAUNCHERS, JobRequest, JobStatus, Launcher, NoCapacity
from support.data import kind_pairs
from support.programs import until
from support.supervised import opened

PENDING = JobStatus("pending", "all nodes are busy")


@dataclass
class Cluster:
    devices: list[hardware.Device] = field(default_factory=lambda: [hardware.CPU])
    requests: list[JobRequest] = field(default_factory=list)
    statuses: list[JobStatus] = field(default_factory=list)  # by job id
    refusal: Exception | None = None
    answers: bool = True


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()

    class ToyLauncher(Launcher):
        def devices(self):
            return cluster.devices

        def start(self, request):
            if cluster.refusal:
                raise cluster.refusal
            cluster.requests.append(request)
            cluster.statuses.append(PENDING)
            return {"id": len(cluster.statuses) - 1}

        def status(self, job):
            if not cluster.answers:
                raise PrefdeskError("the cluster does not answer")
            return cluster.statuses[job.handle["id"]]

        def stop(self, job):
            cluster.statuses[job.handle["id"]] = JobStatus("ended", "cancelled")

    assert "local" in LAUNCHERS
    monkeypatch.setattr(LAUNCHERS, "_parts", dict(LAUNCHERS._parts))
    monkeypatch.setattr(LAUNCHERS, "_merged", None)
    LAUNCHERS.register("toy", ToyLauncher)
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    return cluster


def work(folder):
    """A few passes of a new worker, which knows only what is stored. Says if work is left."""
    worker = Worker(folder)
    return [worker.tick() for _ in range(4)][-1]


def status_of(project, name):
    return read_status(project.folder / "runs" / name)


@pytest.fixture
def pending(project, cluster):
    name = project.start_run("sample", launcher="toy")
    assert work(project.folder)
    return name


@pytest.fixture
def running(project, cluster, pending):
    cluster.statuses[0] = JobStatus("running")
    with opened(project, pending) as run:
        assert run.begin(0, pid=2**22 + 1, device="cpu")  # an id on the node, and no lock here
    yield pending
    cluster.statuses[0] = JobStatus("ended")


def test_a_pending_run_says_why_and_a_later_worker_does_not_submit_it_again(
    project, cluster, pending
):
    assert work(project.folder)
    status = status_of(project, pending)
    assert status.state == "queued" and "pending: all nodes are busy" in progress_line(status)
    assert status.job["handle"] == {"id": 0} and len(cluster.requests) == 1


def test_a_job_that_was_pending_trains_with_the_command_that_it_was_given(project, cluster, tiny):
    project.add(kind_pairs(12))
    name = project.start_run("reward", model=tiny["bert"], launcher="toy")
    worker = Worker(project.folder)
    assert worker.tick() and worker.tick() and project.run(name)["state"] == "queued"
    cluster.statuses[0] = JobStatus("running")
    subprocess.run(cluster.requests[0].command(["cpu"]), check=True)
    cluster.statuses[0] = JobStatus("ended")
    until(lambda: not worker.tick())
    assert project.run(name)["state"] == "done" and status_of(project, name).job is None


def test_pausing_cancels_a_pending_job_and_resuming_submits_another(project, cluster, pending):
    project.pause(pending)
    assert not work(project.folder)
    assert status_of(project, pending).state == "paused"
    project.resume(pending)
    work(project.folder)
    assert [job.state for job in cluster.statuses] == ["ended", "pending"]


def test_deleting_a_run_cancels_its_pending_job_but_not_from_a_copy(
    project, cluster, pending, tmp_path
):
    delete_run(copytree(project.folder, tmp_path / "copy"), pending)
    assert cluster.statuses[0].state == "pending"
    project.delete_run(pending)
    assert cluster.statuses[0].state == "ended"


def test_the_list_of_runs_gives_a_job_and_its_nodes(project, cluster, pending, cli):
    def job():
        return cli("runs", project.folder, "--json").json[0]["job"]

    assert job() == {"id": "0", "nodes": None, "restarts": None}
    with opened(project, pending) as run:
        run.update(allocation={"job": "0", "nodes": "node[1-2]", "restarts": 1})
        run.begin(0, pid=2**22 + 1, device="cpu")
        run.end("done")
    assert job() == {"id": "0", "nodes": "node[1-2]", "restarts": 1}
    assert project.run(project.start_run("sample"))["job"] is None


def test_a_run_whose_job_is_taken_away_while_it_trains_gets_another(project, cluster, running):
    with opened(project, running) as run:
        run.update(allocation={"job": 0, "nodes": "node1", "restarts": 0})
    cluster.statuses[0] = JobStatus("unknown", "pre-empted")
    work(project.folder)
    status = status_of(project, running)
    assert status.state == "queued" and status.job["handle"] == {"id": 1}


def test_a_run_that_is_resumed_at_once_keeps_one_job(project, cluster, pending):
    project.pause(pending)
    project.resume(pending)
    work(project.folder)
    assert [job.state for job in cluster.statuses] == ["ended", "pending"]
    assert status_of(project, pending).state == "queued"


def test_the_launcher_says_whether_a_running_run_lives(project, cluster, running):
    assert work(project.folder) and status_of(project, running).state == "running"
    cluster.statuses[0] = JobStatus("ended")
    cluster.answers = False
    assert work(project.folder) and status_of(project, running).state == "running"
    cluster.answers = True
    assert status_of(project, running).state == "interrupted"
    assert not work(project.folder)


def test_a_run_that_ignores_a_stop_is_killed_by_its_launcher(project, cluster, running):
    with opened(project, running) as run:
        run.update(stop_by=time.time() - 1)
    assert not work(project.folder)
    assert status_of(project, running).state == "stopped"


def test_a_job_that_ends_while_pending_fails_its_run_with_the_reason(project, cluster, pending):
    cluster.statuses[0] = JobStatus("ended", "the account has no hours left")
    assert not work(project.folder)
    status = status_of(project, pending)
    assert status.state == "failed" and "the account has no hours left" in status.error


def test_a_job_that_the_cluster_has_forgotten_is_submitted_again(project, cluster, pending):
    cluster.statuses[0] = JobStatus("unknown")
    work(project.folder)
    assert status_of(project, pending).job["handle"] == {"id": 1}


@pytest.mark.parametrize(
    ("refusal", "state"), [(NoCapacity("too many jobs"), "queued"), (PrefdeskError("no"), "failed")]
)
def test_a_launcher_may_put_a_run_off_or_refuse_it(project, cluster, refusal, state):
    cluster.refusal = refusal
    name = project.start_run("sample", launcher="toy")
    work(project.folder)
    status = status_of(project, name)
    assert status.state == state and (status.error or status.phase).endswith(str(refusal))


@pytest.mark.parametrize("state", ["pending", "running"])
def test_a_copy_of_the_project_never_stops_the_originals_job(
    project, cluster, tmp_path, state, request
):
    name = request.getfixturevalue(state)
    copy = copytree(project.folder, tmp_path / "copy")
    with RunFolder(copy / "runs" / name) as run:
        run.ask_to_end(pausing=False)
        run.update(["running"], stop_by=time.time() - 1)
    work(copy)
    assert cluster.statuses[0].state == state


def test_devices_and_defaults_are_the_launchers_and_not_this_machines(project, cluster):
    cluster.devices = [hardware.Device(f"cuda:{n}", "a node's GPU") for n in range(2)]
    on_the_cluster = project.run(project.start_run("sample", launcher="toy"))["recipe"]
    on_a_cpu = project.run(project.start_run("sample", device="cpu"))["recipe"]
    assert on_the_cluster["model"] != on_a_cpu["model"]
    project.start_run("dpo", launcher="toy", processes=2)
    with pytest.raises(BadFields, match="gives 2 on the launcher toy"):
        project.start_run("dpo", launcher="toy", processes=3)
    with pytest.raises(BadFields, match="the launcher toy has no cpu; it has cuda:0, cuda:1"):
        project.start_run("sample", launcher="toy", device="cpu")


def test_an_unknown_launcher_is_refused_at_queueing(project, cluster):
    with pytest.raises(BadFields, match=r"launcher: there is no launcher named 'locl'.*local"):
        project.start_run("sample", launcher="locl")
