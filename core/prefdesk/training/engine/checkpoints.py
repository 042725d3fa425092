"""Checkpoints: all that a loop needs to resume as if it had never been interrupted."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from prefdesk.domain.content import Json
from prefdesk.recipes.keys.tuning import TuningChoice
from prefdesk.runs.state import retention
from prefdesk.system.wording import file_size
from prefdesk.training.engine.job import Job
from prefdesk.training.engine.shards import is_sharded, placed, whole

_FILE_BYTES = 2**31  # of tensors, after which another file begins: each is held in memory whole
_PARTS_FILE = "state.json"
_WEIGHTS = ""  # a parameter's own key, beside those of its optimiser state


class Stateful(Protocol):
    """A part of a loop whose state is saved in each checkpoint, as JSON."""

    def state(self) -> Json:
        """A copy, which later steps leave alone."""

    def restore(self, state: Json) -> None: ...


class Counts(Counter[str]):
    """A `Counter` that survives a resume."""

    def state(self) -> Json:
        return dict(self)

    def restore(self, state: Json) -> None:
        self.update(state)


@dataclass(frozen=True)
class TrainingState:
    """What a loop's checkpoints hold.

    The optimisers' parameters and moments are stored by their places, and the `parts` by their
    names. `save_model` also writes the model into the checkpoint's folder, for those who use it
    outside the run. The `auxiliary_optimizers` are numbered apart from the others, since a fork
    may gain or lose one of either kind.

    Sharded tensors are stored whole, so any number of processes can resume from them. Every process
    enters `gathering_model`, inside which the main one calls `save_model`.
    """

    optimizers: Sequence[torch.optim.Optimizer] = ()
    parts: Mapping[str, Stateful] = field(default_factory=dict)
    save_model: Callable[[Path], None] | None = None
    auxiliary_optimizers: Sequence[torch.optim.Optimizer] = ()
    gathering_model: Callable[[], AbstractContextManager[None]] = nullcontext


def tuning_to_train(job: Job, choice: TuningChoice) -> TuningChoice:
    """The recipe's. An adapter is on the layers that the checkpoint it resumes from has."""
    if choice == "full":
        return choice
    return replace(choice, from_first_release=_is_from_first_release(job))


def resumes_without(job: Job, part: str) -> bool:
    """Whether the run resumes from a checkpoint that was saved before its loop had this part."""
    if not job.resumed_step:
        return False
    saved = json.loads((job.folder.checkpoint(job.resumed_step) / _PARTS_FILE).read_bytes())
    return part not in saved["parts"]


def _is_from_first_release(job: Job) -> bool:
    if not job.resumed_step:
        return False
    saved = json.loads((job.folder.checkpoint(job.resumed_step) / _PARTS_FILE).read_bytes())
    return bool(saved.get("from_first_release", True))


class Checkpoints:
    """Restores a `TrainingState` if the run was resumed, and saves it as the run goes on.

    A stop may come in the middle of a step, so the parts are copied at the end of each, and that
    copy is saved. Weights are too large to copy. Once they have moved, a stop waits for the step.
    With sharded weights it always does, since saving them takes every process.
    """

    def __init__(self, job: Job, state: TrainingState) -> None:
        self._job = job
        self._state = state
        self._optimizers = {str(n): each for n, each in enumerate(state.optimizers)}
        self._optimizers |= {f"other{n}": each for n, each in enumerate(state.auxiliary_optimizers)}
        self._step = self._saved_step = job.resumed_step
        self._saved_at = time.monotonic()
        self._part_states: dict[str, Json] = {}
        self._origin = {"from_first_release": _is_from_first_release(job)}
        parameters = [parameter for _, _, parameter in self._parameters()]
        self._is_sharded = any(map(is_sharded, parameters))
        if self._is_sharded:
            job.stop_between_steps()
        # Each weight, Adam's two moments, and the model's own copy.
        self._size = (4 if state.save_model else 3) * sum(p.numel() * 4 for p in parameters)
        self._check_disk()
        if job.resumed_step:
            self._restore(job.folder.checkpoint(job.resumed_step))
        for optimizer in self._optimizers.values():
            optimizer.register_step_pre_hook(lambda *_: job.defer_stop())
        job.on_interrupt = self._save

    def end_step(self, step: int, *, planned: bool = False) -> None:
        """Notes that a step is complete, and saves it if that is planned or it is time to."""
        self._step = step
        self._part_states = {name: part.state() for name, part in self._state.parts.items()}
        is_due = time.monotonic() - self._saved_at >= 60 * self._job.checkpoint_minutes
        if planned or self._job.distributed.from_main_process(lambda: is_due):
            self._save(planned)
        self._job.allow_stop()

    def _check_disk(self) -> None:
        """The last checkpoint is removed only once the next is whole."""
        needed = self._size if self._job.resumed_step else 2 * self._size
        free = shutil.disk_usage(self._job.folder.path).free
        if free < needed:
            self._job.alarm(
                "disk",
                f"A checkpoint will take about {file_size(self._size)}, and two must fit at once. "
                f"The disk has {file_size(free)} free.",
            )

    def _save(self, planned: bool = False) -> None:
        job = self._job
        if self._step > self._saved_step:
            if job.distributed.is_main_process:
                with job.saving(self._size):
                    target = job.folder.checkpoint(self._step)
                    job.save(target, lambda folder: self._write(folder, planned))
                retention.prune(job.folder)
            elif self._is_sharded:
                self._send_shards()
        self._saved_step = self._step
        self._saved_at = time.monotonic()

    def _send_shards(self) -> None:
        """Another process's part in what `_write` gathers."""
        with self._state.gathering_model():
            pass
        for _ in self._tensors():
            pass

    def _write(self, folder: Path, planned: bool) -> None:
        with self._state.gathering_model():
            if self._state.save_model:
                self._state.save_model(folder)
        tensors: dict[str, torch.Tensor] = {}
        size = 0
        for key, tensor in self._tensors():
            if size >= _FILE_BYTES:
                save_file(tensors, _next_file(folder))
                tensors, size = {}, 0
            tensors[key] = tensor.cpu().contiguous()
            size += tensor.nbytes
        save_file(tensors, _next_file(folder))
        text = json.dumps({"planned": planned, "parts": self._part_states} | self._origin)
        (folder / _PARTS_FILE).write_text(text, encoding="utf-8", newline="\n")

    def _restore(self, folder: Path) -> None:
        places = {name: (optimizer, p) for name, optimizer, p in self._parameters()}
        for path in folder.glob("state*.safetensors"):
            with safe_open(path, "pt") as file:
                for key in file.keys():  # noqa: SIM118 (it is no mapping)
                    name, _, kind = key.partition("/")
                    if name in places:  # a fork may have gained or lost a value head
                        _restore_tensor(*places[name], kind, file.get_tensor(key))
        part_states = json.loads((folder / _PARTS_FILE).read_bytes())["parts"]
        for name, part in self._state.parts.items():
            part.restore(part_states[name])

    def _tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Each whole, with its stored key."""
        for name, optimizer, parameter in self._parameters():
            own = {_WEIGHTS: parameter} | optimizer.state.get(parameter, {})
            for kind in sorted(own):
                yield f"{name}/{kind}", whole(own[kind].detach())
        if self._is_sharded:
            self._job.distributed.wait_for_all()

    def _parameters(self) -> Iterator[tuple[str, torch.optim.Optimizer, torch.Tensor]]:
        """Each with its stored name, OPTIMIZER.PLACE, and its optimiser."""
        for number, optimizer in self._optimizers.items():
            parameters = (p for group in optimizer.param_groups for p in group["params"])
            for place, parameter in enumerate(parameters):
                yield f"{number}.{place}", optimizer, parameter


def _next_file(folder: Path) -> Path:
    written = len(list(folder.glob("state*.safetensors")))
    return folder / (f"state.{written}.safetensors" if written else "state.safetensors")


@torch.no_grad()
def _restore_tensor(
    optimizer: torch.optim.Optimizer, parameter: torch.Tensor, kind: str, saved: torch.Tensor
) -> None:
    tensor = placed(saved, parameter.device, saved.dtype, sharded=is_sharded(parameter))
    if kind == _WEIGHTS:
        parameter.copy_(tensor)
    else:
        optimizer.state[parameter][kind] = tensor
