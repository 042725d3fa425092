"""What a training loop is given: its device, the project to read, and a way to report."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import torch

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.files import replacing
from prefdesk.model.content import Json, to_json
from prefdesk.runs.folder import Rollout, RunFolder, model_address
from prefdesk.runs.methods import Recipe
from prefdesk.store.media import file_hash
from prefdesk.store.store import Store
from prefdesk.training.devices import describe_environment, is_usable, precision

_LOOK_SECONDS = 0.25
_SAVING_SECONDS = 120
_STILL_LABELLING = timedelta(minutes=2)


class Job:
    def __init__(self, folder: RunFolder, store: Store, recipe: Recipe, device: str) -> None:
        self.folder = folder
        self.store = store
        self.stopped = False
        self._step = 0
        self._steps = 0
        self._began = self._looked = 0.0
        self._process, self._busy = psutil.Process(), 0.0  # the cores that others keep busy
        self._threads = torch.get_num_threads()
        self.device = torch.device(self._usable(device, recipe))
        self.model = (
            recipe.model
            if recipe.model == folder.name or getattr(recipe, "server", None)
            else model_address(folder.project, recipe.model)
        )
        self.versions = describe_environment()["versions"]
        self.say(", ".join(f"{name} {number}" for name, number in self.versions.items()))
        self.say(f"Running on {self.device}, in {precision(self.device)}")
        torch.manual_seed(recipe.seed)

    def say(self, text: str) -> None:
        print(f"{datetime.now():%H:%M:%S}  {text}", flush=True)

    def phase(self, text: str) -> None:
        self.say(text)
        self.folder.update(phase=text)
        self.breathe()

    def alarm(self, kind: str, text: str) -> None:
        """Raised once for each kind."""
        if self.folder.add_alarm(kind, self._step, text):
            self.say(f"Alarm: {text}")

    def breathe(self) -> None:
        """Call often. Raises Cancelled on a stop, and leaves free the cores that others need."""
        if self.stopped or time.monotonic() - self._looked < _LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        if self.folder.recorded_status().stop_by:
            self.stopped = True
            self.folder.update(stop_by=time.time() + _SAVING_SECONDS)
            self.say("Stopping")
            raise Cancelled
        last = self.store.last_label_time()
        labelling = last is not None and abs(datetime.now(UTC) - last) < _STILL_LABELLING
        # Threads that wait for one another are several times slower when any must share a core.
        others = psutil.cpu_percent() * (psutil.cpu_count() or 1) - self._process.cpu_percent()
        self._busy += (others / 100 - self._busy) / 3
        free = (psutil.cpu_count() or 1) - round(self._busy)
        threads = max(1, min(self._threads - labelling, free))
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    @contextmanager
    def stepping(self, steps: int) -> Iterator[None]:
        """A stop ends the block early, so that what follows can keep the work so far."""
        self._steps, self._began = steps, time.monotonic()
        self.folder.update(steps=steps, phase="")
        try:
            yield
        except Cancelled:
            if not self._step:
                raise

    def log(
        self, step: int, metrics: Mapping[str, float], rollouts: Iterable[Rollout] = ()
    ) -> None:
        self._step = step
        left = (time.monotonic() - self._began) / step * (self._steps - step) if step else None
        self.folder.add_step(step, metrics, rollouts, seconds_left=left, phase="")
        self.say(f"Step {step}: " + ", ".join(f"{name} {v:.4g}" for name, v in metrics.items()))

    def send(self, lines: Iterable[Json], name: str) -> None:
        """Leaves exchange lines in the outbox, for the worker to import."""
        with replacing(self.folder.outbox / f"{name}.jsonl") as stream:
            stream.writelines(to_json(line) + "\n" for line in lines)

    def finish(self, report: Json, save: Callable[[Path], None] | None = None) -> None:
        if save:
            self.folder.update(phase="Saving the model")
            partial = self.folder.path / "model.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            save(partial)
            files = sorted(path for path in partial.rglob("*") if path.is_file())
            report["saved"] = {p.relative_to(partial).as_posix(): file_hash(p) for p in files}
            partial.rename(self.folder.model)
            self.say(f"Saved the model in {self.folder.model}")
        self.folder.update(report=report | {"versions": self.versions})

    def _usable(self, device: str, recipe: Recipe) -> str:
        if is_usable(device):
            return device
        problem = f"torch {torch.__version__} cannot use {device}"
        if recipe.device != "auto":
            raise PrefdeskError(f"{problem}. `prefdesk doctor` says how to mend that.")
        self.alarm("device", f"{problem}, so this runs on the CPU. See `prefdesk doctor`.")
        self.folder.update(device="cpu")
        return "cpu"
