"""What a training loop is given: its device, the project to read, and a way to report."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil
import torch

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import Cancelled
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.keys.policy import PolicyRecipe
from prefdesk.runs.replies import with_media_in
from prefdesk.runs.state.folder import RunFolder, made_file, model_address
from prefdesk.runs.state.record import Rollout
from prefdesk.store.media import file_hash
from prefdesk.store.store import Store
from prefdesk.system import hardware
from prefdesk.system.file_names import listed
from prefdesk.system.files import clear_away, inherit_mode, replacing, replacing_folder
from prefdesk.training.engine.devices import (
    describe_environment,
    precision,
    use_device,
)
from prefdesk.training.engine.distributed import SINGLE_PROCESS, DistributedContext
from prefdesk.training.engine.failures import Diverged
from prefdesk.training.engine.placement import place_run

_POLL_SECONDS = 0.25
_MEASURE_SECONDS = 2
_BEAT_SECONDS = 10
_SAVING_SECONDS = 120
_SLOWEST_DISK = 20e6  # bytes a second
_STILL_LABELLING = timedelta(minutes=2)


class _LogHandler(logging.Handler):
    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__()
        self._say = say

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())


class Job:
    """A run, as its training process sees it: what to read and compute on, and where to report.

    Of a run's processes, only the main one writes its state, its curves and its models.
    """

    def __init__(
        self, folder: RunFolder, store: Store, recipe: Recipe, device: str, rank: int = 0
    ) -> None:
        self.folder = folder
        self.store = store  # the project as it stood when the run began
        status = folder.recorded_status()
        self.clock = status.clock
        self.checkpoint_minutes = recipe.checkpoint_minutes
        self.forked_step = status.forked  # where it left its parent, or 0
        self.resumed_step = max(folder.checkpoints(), default=0)  # that it goes on after, or 0
        self.step = self.resumed_step  # the last that was logged
        self.stopped = False
        self.pausing = False
        self.on_interrupt: Callable[[], None] = lambda: None
        self._is_main_process = rank == 0
        self._defers_stop = False
        self._stop_is_pending = False
        self._stops_between_steps = False
        self._total_steps = 0
        self._phase = ""
        self._percent = 0
        self._beat = 0
        self._started_at = self._polled_at = self._measured_at = 0.0
        self._process = psutil.Process()
        self._busy_cores = 0.0  # that other programs use
        # A cluster starts every process, and gives each its own cores.
        sharers = 1 if status.allocation else getattr(recipe, "processes", 1)
        self._threads = max(torch.get_num_threads() // sharers, 1)

        placement = place_run(folder, recipe, device)
        self.device = torch.device(placement.device)
        if placement.device != device:
            folder.update(device=placement.device)
        if placement.alarm:
            self.alarm("device", placement.alarm)
        use_device(self.device)
        self.model = (
            recipe.model
            if recipe.model == folder.name or getattr(recipe, "server", None)
            else model_address(folder.project, recipe.model)
        )
        self.versions = describe_environment()["versions"]
        self.say(", ".join(f"{name} {number}" for name, number in self.versions.items()))
        self._update(versions=self.versions, step_seconds=None)
        self.say(f"Running on {self.device}, in {precision(self.device)}")
        if placement.note:
            self.say(placement.note)
        self.distributed = SINGLE_PROCESS
        if isinstance(recipe, PolicyRecipe) and recipe.world_size > 1:
            awaits_others = recipe.machines > 1 and not status.allocation
            self.phase("Waiting for `prefdesk join`" if awaits_others else "Starting its processes")
            rendezvous = folder.path / "team" / "meeting"
            self.distributed = DistributedContext.initialize(rendezvous, recipe, rank, self.device)
        torch.manual_seed(recipe.seed)

    def say(self, text: str) -> None:
        """Writes a line in the run's log."""
        if self._is_main_process:
            print(f"{datetime.now():%H:%M:%S}  {text}", flush=True)

    @contextmanager
    def logging_warnings(self) -> Iterator[None]:
        """Inside this context, the warnings of code that knows no run go in the run's log, once."""
        logger = logging.getLogger("prefdesk")
        handler = _LogHandler(cache(self.say))
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)

    def uses(self, *packages: str) -> None:
        """Records the versions of optional packages with the rest."""
        self.versions |= {name: version(name) for name in packages}
        self._update(versions=self.versions)

    def phase(self, text: str) -> None:
        """Shows and logs what the run is doing between steps. Empty text clears it."""
        if text:
            self.say(text)
        self._phase = text
        self._percent = 0
        self._update(phase=text)
        self.heartbeat()

    def advance(self, share: float, stage: str = "") -> None:
        """Shows how far a long phase has come, without writing in the log."""
        percent = int(share * 100)
        if percent != self._percent:
            self._percent = percent
            self._update(phase=f"{self._phase}, {percent}%")

    def alarm(self, kind: str, text: str) -> None:
        """Raises an alarm for the user, once for each kind."""
        if self.folder.raise_alarm(kind, self.step, text):
            self.say(f"Alarm: {text}")

    def use_one_thread(self) -> None:
        """Small networks lose more to waiting for one another than more threads gain."""
        self._threads = 1
        torch.set_num_threads(1)

    def defer_stop(self) -> None:
        """Makes a stop wait for `allow_stop`, since weights have moved in an unfinished step."""
        self._defers_stop = True

    def stop_between_steps(self) -> None:
        """Makes every stop wait for `begin_step`, where all processes then stop together."""
        self._stops_between_steps = self._defers_stop = True

    def begin_step(self) -> None:
        """The heartbeat before a step, which every process makes."""
        self.heartbeat()
        if not self._stops_between_steps:
            return
        status = self.distributed.from_main_process(self.folder.recorded_status)
        if status.stop_by:
            self._defers_stop = False
            self._update(stop_by=time.time() + _SAVING_SECONDS)
            self._stop(pausing=status.pausing)

    def allow_stop(self) -> None:
        self._defers_stop = self._stops_between_steps
        if self._stop_is_pending:  # or the next step could defer it again before the next poll
            self._polled_at = 0.0

    def changes(self, step: int) -> Json:
        """The keys that were changed in the course of the run, as they hold for this step."""

        def take() -> Json:
            self.folder.take_changes(step - 1)
            return self.folder.changes(step)

        return self.distributed.from_main_process(take)

    def heartbeat(self) -> None:
        """Shows that the run is alive, and raises `Cancelled` on a stop. Call it often."""
        if self.stopped or time.monotonic() - self._polled_at < _POLL_SECONDS:
            return
        self._polled_at = time.monotonic()
        if self._is_main_process:
            self._check_for_stop()
        beat = int(self._polled_at / _BEAT_SECONDS)
        if beat != self._beat:
            self._beat = beat
            self._update(beat=beat)
        self._share_cores()

    def all_task_data(self) -> Iterator[TaskData]:
        return self.store.cancellable_task_data(self.heartbeat)

    @contextmanager
    def stepping(self, total_steps: int) -> Iterator[None]:
        """Surrounds a run's steps. A stop ends the block, so that what follows can save the work.

        A training loop leaves this to `StepDriver`.
        """
        self._total_steps = total_steps
        self._started_at = time.monotonic()
        self._update(steps=total_steps, phase="")
        try:
            yield
        except (Cancelled, Diverged) as error:
            if not self._defers_stop:
                self.on_interrupt()
            if isinstance(error, Diverged) or self.pausing or not self.step:
                raise

    def log(
        self, step: int, metrics: Mapping[str, float], rollouts: Iterable[Rollout] = ()
    ) -> None:
        """Records a step's curves and rollouts. Raises `Diverged` if "loss" is not finite."""
        self.step = step
        if not self._is_main_process:
            return
        now = time.monotonic()
        steps_made = step - self.resumed_step
        status: Json = {"phase": ""}
        if steps_made > 0:
            pace = (now - self._started_at) / steps_made
            status |= {"step_seconds": pace, "seconds_left": pace * (self._total_steps - step)}
        if now - self._measured_at > _MEASURE_SECONDS:
            self._measured_at = now
            status["usage"] = self._usage()
        self.folder.add_step(step, metrics, rollouts, **status)
        self.say(
            f"Step {step}: "
            + ", ".join(f"{name} {v:.4g}" for name, v in metrics.items() if "/" not in name)
        )
        if not math.isfinite(metrics.get("loss", 0)):
            raise Diverged(f"its loss is {metrics['loss']}")

    def send(self, lines: Iterable[Json], name: str) -> None:
        """Leaves exchange lines in the outbox, for the worker to import."""
        folder = self.folder

        def place(name: str) -> str:
            return Path(os.path.relpath(made_file(folder.path, name), folder.outbox)).as_posix()

        if not folder.unsent():  # or one of those may name the run's copy
            for file in listed(folder.media, "*.*"):
                if (self.store.media / file.name).is_file():
                    clear_away(file)
        with replacing(folder.outbox / f"{name}.jsonl") as stream:
            stream.writelines(to_json(with_media_in(place, line)) + "\n" for line in lines)

    @contextmanager
    def saving(self, size: int) -> Iterator[None]:
        """Inside this context, a stop leaves time to write that many bytes before it kills."""
        deadline = time.time() + size / _SLOWEST_DISK
        over = threading.Event()

        def postpone_kill() -> None:
            while not over.wait(1) and time.time() < deadline:
                with RunFolder(self.folder.path) as own:
                    if own.recorded_status().stop_by:
                        own.update(["running"], stop_by=time.time() + _SAVING_SECONDS)

        watcher = threading.Thread(target=postpone_kill, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()

    def save(self, target: Path, write: Callable[[Path], None]) -> None:
        """Has `write` fill a folder, which appears at `target` whole or not at all."""
        if self._is_main_process:
            with replacing_folder(target) as partial:
                write(partial)
                inherit_mode(partial)
            self.say(f"Saved {target}")

    def finish(self, report: Json, save: Callable[[Path], None] | None = None) -> None:
        """Records the run's report, and has `save` write its model into a folder."""
        if save and self._is_main_process:
            self._update(phase="Saving the model")
            model = self.folder.model
            self.save(model, save)
            files = sorted(path for path in model.rglob("*") if path.is_file())
            report["saved"] = {p.relative_to(model).as_posix(): file_hash(p) for p in files}
        self._update(report=report | {"versions": self.versions})

    def _check_for_stop(self) -> None:
        status = self.folder.recorded_status()
        if not status.stop_by:
            return
        self.folder.update(["running"], stop_by=time.time() + _SAVING_SECONDS)
        if self._defers_stop:
            self._stop_is_pending = True
            return
        self._stop(pausing=status.pausing)

    def _stop(self, *, pausing: bool) -> None:
        self.stopped = True
        self.pausing = pausing
        self.say("Pausing" if self.pausing else "Stopping")
        raise Cancelled

    def _share_cores(self) -> None:
        """Leaves free the cores that other programs use, and one while someone is labelling.

        Threads that wait for one another are several times slower when any must share a core.
        """
        last_label = self.store.last_label_time()
        wanted = self._threads
        if last_label is not None and abs(datetime.now(UTC) - last_label) < _STILL_LABELLING:
            wanted -= 1
        cores = psutil.cpu_count() or 1
        others = psutil.cpu_percent() * cores - self._process.cpu_percent()
        self._busy_cores += (others / 100 - self._busy_cores) / 3
        threads = max(1, min(wanted, cores - round(self._busy_cores)))
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    def _update(self, **changes: object) -> None:
        if self._is_main_process:
            self.folder.update((), **changes)

    def _usage(self) -> Json:
        use = hardware.device_use(str(self.device))
        used = (
            self._process.memory_info().rss if self.device.type != "cuda" else use.total - use.free
        )
        return {"used": used, "total": use.total, "busy": use.busy}
