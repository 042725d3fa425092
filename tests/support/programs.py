"""Running the real command, real training and a real X server."""

import json
import os
import shutil
import subprocess
import sys
import time
import weakref
from contextlib import contextmanager
from pathlib import Path

import pytest
import tomli_w

from prefdesk.domain.content import to_json
from prefdesk.judges.server_keys import only_servers
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.scheduler import preflight
from prefdesk.runs.scheduler import queue as run_queue
from prefdesk.runs.scheduler.approval import job_keys
from prefdesk.runs.scheduler.run_names import free_name
from prefdesk.runs.scheduler.worker import Worker
from prefdesk.runs.state.folder import RunFolder, read_statuses
from prefdesk.store.store import Store
from prefdesk.system.processes import is_held
from prefdesk.system.progress import no_progress

PREFDESK = shutil.which("prefdesk", path=Path(sys.executable).parent)
# The same program, but counting answers that come faster than anyone could see their items.
UNGUARDED = (
    sys.executable,
    "-c",
    "from prefdesk_app.main import main\n"
    "from prefdesk_app.pages.label.guards import NewItemGuard\n"
    "NewItemGuard.seconds = 0\n"
    "main()",
)


def until(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def train_here(project, recipe, name=None, **keys):
    statuses = read_statuses(project.folder)
    name = name or free_name(recipe, statuses, project.folder)
    keys = {"device": "cpu"} | keys
    checked = preflight.check_run(
        find_recipe(recipe, project.folder), keys, name, statuses, project.folder
    )
    RunFolder.create(project.folder / "runs" / name, checked)
    return _run_here(project, name, checked.device)


def queued_here(project, queue):
    """`queue` resumes or forks a run, and gives its name. It then runs in this process."""
    # An earlier run's worker may still be about, and would start it too.
    until(lambda: not is_held(project.folder / "runs" / ".worker.lock") and not run_queue._starting)
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(run_queue, "ensure_worker", lambda _: None)
        name = queue()
    return _run_here(project, name, "cpu")


def _run_here(project, name, device):
    """The training process's own entry, called in this one, where torch is already loaded."""
    from prefdesk.training.__main__ import run

    run(str(path := project.folder / "runs" / name), device)
    # What the worker would do first, but without the second that it takes to start.
    if not is_held(path.parent / ".worker.lock"):
        with RunFolder(path) as folder:
            Worker(project.folder)._deliver(folder)
    return project.wait(name)


def call_here(client, job, progress=no_progress, /, **arguments):
    """In place of `InferenceClient.call`."""
    from prefdesk.training.inference_service import InferenceService

    if "_here" not in vars(client):
        client._here = InferenceService(Store(client._project), "cpu", progress)
        weakref.finalize(client, client._here._store.close)
    with only_servers(job_keys(client._project, arguments)):
        return json.loads(to_json(getattr(client._here, job)(**json.loads(to_json(arguments)))))


@contextmanager
def x_server(size="1360x860"):
    """Gives the environment for programs that should use it."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("Xvfb and xdotool are not installed")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", f"{size}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            display = server.stdout.readline().decode().strip()
            yield os.environ | {"DISPLAY": f":{display}", "QT_QPA_PLATFORM": "xcb"}
        finally:
            server.terminate()


def use_reward_model(project, model):
    (project.folder / "recipes").mkdir(exist_ok=True)
    text = tomli_w.dumps({"method": "reward", "model": model})
    (project.folder / "recipes" / "reward.toml").write_text(text, encoding="utf-8")
