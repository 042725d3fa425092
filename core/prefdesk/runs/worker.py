"""The worker: starts a project's queued runs, one a device, and leaves when there are none."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import filelock

from prefdesk.errors import BadInput, Cancelled, PrefdeskError, describe
from prefdesk.formats.importing import import_file
from prefdesk.runs import hardware
from prefdesk.runs.folder import RunFolder, Status, read_statuses
from prefdesk.runs.processes import (
    kill_leftovers,
    kill_tree,
    module_command,
    start_detached,
    training_python,
)
from prefdesk.store.store import Store

_POLL_SECONDS = 0.25


class Worker:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._children: dict[str, tuple[subprocess.Popen[bytes], str]] = {}
        self._adopted: dict[str, int] = {}  # running runs that an earlier worker started

    def tick(self) -> bool:
        """One look at every run. Says whether any work is left."""
        self._reap()
        statuses = read_statuses(self._project)
        active = {status.name for status in statuses if status.active}
        for name in self._adopted.keys() - active:
            kill_leftovers(self._adopted.pop(name))
        held = [devices for _, devices in self._children.values()]
        held += [status.device for status in statuses if status.pid and status.device]
        busy = {device for devices in held for device in devices.split(",")}
        for status in statuses:
            path = self._project / "runs" / status.name
            if not status.active and not any(path.glob("outbox/*.jsonl")):
                continue
            # Trouble with one run's folder must not hold up the others.
            with suppress(PrefdeskError, OSError), RunFolder(path) as run:
                try:
                    self._attend(run, status, active, busy)
                except (PrefdeskError, OSError) as error:
                    run.end("failed", ["queued"], error=f"It could not start: {describe(error)}")
        return bool(active or self._children)

    def _attend(self, run: RunFolder, status: Status, active: set[str], busy: set[str]) -> None:
        if status.pid and run.name not in self._children:
            self._adopted[run.name] = status.pid
        if status.pid and status.stop_by and time.time() > status.stop_by:
            kill_tree(status.pid)
        if status.state == "queued" and run.name not in self._children:
            needs = {*(run.reward.needs if run.reward else ()), run.recipe.get("model")} - {
                run.name
            }
            device, processes = run.recipe["device"], run.recipe.get("processes", 1)
            if not hardware.places(device, processes):
                raise PrefdeskError(f"this machine has no {device} for each of its processes")
            if (free := hardware.places(device, processes, busy)) and not needs & active:
                self._start(run, ",".join(free))
                busy.update(free)
        self._deliver(run)

    def _start(self, run: RunFolder, device: str) -> None:
        command = module_command(training_python(), "prefdesk.training", "run", run.path, device)
        self._children[run.name] = start_detached(command, run.log), device

    def _reap(self) -> None:
        for name, (process, _) in list(self._children.items()):
            if process.poll() is None:
                continue
            del self._children[name]
            kill_leftovers(process.pid)
            with suppress(PrefdeskError, OSError), RunFolder(self._project / "runs" / name) as run:
                run.record_death()
                said = run.log.read_text(encoding="utf-8", errors="replace").strip()
                error = (
                    f"The training interpreter could not start it: {said.rpartition(chr(10))[2]}. "
                    "`prefdesk doctor` says how to set training up."
                )
                run.end("failed", ["queued"], error=error)

    def _deliver(self, run: RunFolder) -> None:
        for path in run.unsent():
            try:
                with Store(self._project) as store:
                    import_file(store, path, progress=_give_way)
            except Cancelled:
                return
            except BadInput as error:
                path.rename(path.with_suffix(".refused"))
                run.add_alarm("outbox", run.recorded_status().step, f"Not added: {error}")
            except (PrefdeskError, OSError) as error:
                waiting = f"Its replies cannot be added to the project yet. {describe(error)}"
                run.add_alarm("delivery", run.recorded_status().step, waiting)
                return
            else:
                path.unlink()


def _give_way(done: float) -> None:
    # Nothing done yet means that another import has the project. The queue must not wait for it.
    if not done:
        raise Cancelled


def main(project: Path) -> None:
    # Numbers GPUs for the runs as the driver does for us.
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    worker = Worker(project)
    # A run queued just as we leave sees the lock held and starts no worker, so look once more.
    while any(status.active for status in read_statuses(project)):
        try:
            with filelock.FileLock(project / "runs" / ".worker.lock", timeout=1):
                while worker.tick():
                    time.sleep(_POLL_SECONDS)
        except filelock.Timeout:
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]))
