"""A TRL script with the callback, in processes of its own."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from prefdesk.runs.scheduler.queue import stop_run
from prefdesk.runs.state.folder import read_statuses
from support.supervised import opened

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback device"),
]


@contextmanager
def running_script(project, model, folder, processes):
    """Gives the processes once the run is past its first audit."""
    project.add({"prompt": f"kind rude {n}", "split": "audit"} for n in range(4))
    variables = {
        "PYTHONPATH": os.pathsep.join(
            [str(Path(__file__).parents[2]), os.getenv("PYTHONPATH", "")]
        ),
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "support.trl_scripts", model, project.folder, folder / "out"]
    if processes > 1:
        variables |= {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
        variables |= {"MASTER_PORT": str(free_port()), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    children = []
    try:
        for rank in map(str, range(processes)):
            place = {"RANK": rank, "LOCAL_RANK": rank} if processes > 1 else {}
            with (folder / f"{rank}.txt").open("wb") as log:
                env = os.environ | variables | place
                children.append(subprocess.Popen(command, env=env, stdout=log, stderr=log))
        deadline = time.monotonic() + 200
        while not any(status.step > 2 for status in read_statuses(project.folder)):
            is_going = time.monotonic() < deadline and all(x.poll() is None for x in children)
            assert is_going, (folder / "0.txt").read_text()
            time.sleep(0.3)
        yield children
    finally:
        for child in children:
            child.kill()
            child.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_of_two_processes_one_writes_and_both_stop_together(project, tiny, tmp_path):
    with running_script(project, tiny["llama"], tmp_path, 2) as children:
        stop_run(project.folder, "trl-grpo-1")
        assert [child.wait(100) for child in children] == [0, 0]
    run = project.wait("trl-grpo-1", 90)
    assert (run["state"], len(project.runs())) == ("stopped", 1)
    assert [step for step, _ in run["metrics"]["reward"]] == list(range(1, run["step"] + 1))
    assert run["audits"][0]["step"] == 2
    for rank in (0, 1):
        assert f"Ended at step {run['step']}." in (tmp_path / f"{rank}.txt").read_text()
    with opened(project, "trl-grpo-1") as folder:
        assert len(folder.rollouts(1)) == 8  # of both processes


def test_a_killed_script_shows_as_interrupted(project, tiny, tmp_path):
    with running_script(project, tiny["llama"], tmp_path, 1):
        assert project.run("trl-grpo-1")["state"] == "running"
    assert project.wait("trl-grpo-1", 90)["state"] == "interrupted"
