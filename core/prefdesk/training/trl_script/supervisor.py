"""The trainer's callback behind `prefdesk.TrlCallback`."""

import copy
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from transformers import Trainer, TrainerCallback

from prefdesk.domain.content import Json
from prefdesk.errors import Cancelled, PrefdeskError, describe
from prefdesk.runs.state.folder import RunFolder
from prefdesk.runs.state.record import Rollout
from prefdesk.runs.trackers.tracker import Outcome
from prefdesk.training.trl_script.alarms import ScriptAlarms
from prefdesk.training.trl_script.audits import ScriptAudits
from prefdesk.training.trl_script.claim import RunClaim
from prefdesk.training.trl_script.orders import Order, share_order
from prefdesk.training.trl_script.random_state import preserved_random_state
from prefdesk.training.trl_script.readings import TrainerReadings
from prefdesk.training.trl_script.settings import script_recipe, script_status
from prefdesk.training.trl_script.writer import RunWriter, raise_alarm

_PATIENCE_SECONDS = 30  # with a project that does not answer: at the start, an audit and the end
_BEAT_SECONDS = 5


class ScriptSupervisor(TrainerCallback):
    """Runs in each of a script's processes. Only the main one has a run, and the rest obey it."""

    def __init__(self, project: Path, name: str | None, keys: Mapping[str, Any]) -> None:
        self._project = project
        self._name = name
        self._keys = keys
        self._run: _ScriptRun | None = None
        self._warned: set[str] = set()

    @property
    def run_name(self) -> str | None:
        path = self._run.writer.claim.path if self._run else None
        return path.name if path else None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            with self._harmless(), preserved_random_state(args.device):
                if self._run:  # as when the trainer starts again with a smaller batch
                    self._run.end("interrupted")
                self._run = None
                self._run = _ScriptRun(self._project, self._name, self._keys)
                self._run.begin()
        share_order(Order.GO_ON, args.device)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        run = self._run
        if run:
            with self._harmless():
                run.record_step()
            with self._harmless():
                run.audit_if_due()
        order = share_order(run.writer.order if run else Order.GO_ON, args.device)
        if order != Order.GO_ON and state.global_step < state.max_steps:
            control.should_training_stop = True
            control.should_save |= order == Order.PAUSE
            if run:
                run.outcome = "paused" if order == Order.PAUSE else "stopped"

    def on_log(self, args: Any, state: Any, control: Any, **more: Any) -> None:
        if self._run and not self._run.has_ended:
            with self._harmless():
                self._run.record_log(more["logs"])

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._run:
            with self._harmless():
                self._run.end(self._run.outcome)

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        """Whatever goes wrong in here, the script trains on."""
        try:
            yield
        except Exception as error:
            if (why := describe(error)) not in self._warned:
                self._warned.add(why)
                logging.getLogger("prefdesk").warning(
                    "Prefdesk: the callback failed, and training goes on. %s", why, exc_info=True
                )


class _ScriptRun:
    """One call of the trainer's `train`, as its main process reports it."""

    def __init__(self, project: Path, name: str | None, keys: Mapping[str, Any]) -> None:
        self._trainer, is_training = _calling_trainer()
        trainer = self._trainer
        processor = trainer.processing_class
        # A copy, since a fast tokenizer keeps the padding and truncation of its last call.
        self._tokenizer = copy.deepcopy(getattr(processor, "tokenizer", processor))
        self._recipe = script_recipe(trainer, keys)
        self._readings = TrainerReadings(trainer, self._tokenizer)
        self._alarms = ScriptAlarms(trainer.args)
        self._audits: ScriptAudits | None = None
        self._first_step = self._step
        self._started_at = self._beat_at = time.monotonic()
        self.outcome: Outcome = "done"
        self.has_ended = False
        output = str(Path(trainer.args.output_dir).absolute())
        claim = RunClaim(project, name, self._recipe, self._step, output, script_status(trainer))
        self.writer = RunWriter(claim, self._recipe.report_to, is_training)

    @property
    def _step(self) -> int:
        return int(self._trainer.state.global_step)

    def begin(self) -> None:
        recipe = self._recipe
        self.writer.say(f"Following {recipe.trainer} on {recipe.model}, from step {self._step:,}")
        is_reached = self.writer.flush(_PATIENCE_SECONDS)
        path = self.writer.claim.path
        if recipe.audit_every:
            with self._auditing("This run has no audits."):
                if not (is_reached and path):
                    raise PrefdeskError("The project could not be written before its first step")
                audits = ScriptAudits(path, self._trainer, self._tokenizer, recipe, self._heartbeat)
                audits.prepare(self._step)
                self._audits = audits
        self.audit_if_due()  # a script may have been killed during this step's
        self._started_at = time.monotonic()

    def record_step(self) -> None:
        pace = (time.monotonic() - self._started_at) / max(self._step - self._first_step, 1)
        left = pace * (self._trainer.state.max_steps - self._step)
        self._record(*self._readings.of_step(), {"step_seconds": pace, "seconds_left": left})

    def record_log(self, logs: Mapping[str, Any]) -> None:
        if metrics := self._readings.of_log(logs):
            self._record(metrics, (), {})
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            self.writer.say(f"Step {self._step}: {figures}")

    def audit_if_due(self) -> None:
        step = self._step
        if not (self._audits and step and self._audits.is_due(step)):
            return
        with (
            self._auditing(f"The audit of step {step:,} is missing."),
            preserved_random_state(self._trainer.args.device),
        ):
            if not self.writer.flush(_PATIENCE_SECONDS):
                raise PrefdeskError("The project could not be written")
            self._audits.audit(step)

    def end(self, state: Outcome) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        report = {"trainer": self._recipe.trainer, "steps": self._step}
        has_result = state in ("done", "stopped")
        self.writer.close(state, _PATIENCE_SECONDS, report=report if has_result else None)

    def _record(self, metrics: dict[str, float], rollouts: Sequence[Rollout], status: Json) -> None:
        step = self._step

        def raise_alarms(run: RunFolder) -> None:
            for kind, text in self._alarms.find(run, metrics):
                raise_alarm(run, kind, step, text)

        self.writer.submit(lambda run: run.add_step(step, metrics, rollouts, **status))
        self.writer.submit(raise_alarms)

    def _heartbeat(self) -> None:
        """Shows the worker and the other processes that an audit goes on. A stop cancels it."""
        if self.writer.order == Order.STOP:
            raise Cancelled
        if (now := time.monotonic()) - self._beat_at > _BEAT_SECONDS:
            self._beat_at = now
            self.writer.submit(lambda run: run.update(beat=int(now)))
            share_order(Order.WAIT, self._trainer.args.device)

    @contextmanager
    def _auditing(self, consequence: str) -> Iterator[None]:
        """Turns a failure into an alarm."""
        try:
            yield
        except Cancelled:
            pass
        except Exception as error:
            step, text = self._step, f"{consequence} {describe(error).removesuffix('.')}."
            self.writer.say(text if isinstance(error, PrefdeskError) else traceback.format_exc())
            self.writer.submit(lambda run: raise_alarm(run, "audit_missing", step, text))


def _calling_trainer() -> tuple[Any, Callable[[], bool]]:
    """The trainer, and a test of whether it still trains.

    A callback is told neither: not its trainer, and not that an exception ended the training.
    """
    thread = threading.get_ident()

    def frames() -> Iterator[FrameType]:
        frame = sys._current_frames().get(thread)
        while frame:
            yield frame
            frame = frame.f_back

    callers = [each for each in frames() if isinstance(each.f_locals.get("self"), Trainer)]
    if not callers:
        raise PrefdeskError("It was not called by a trainer")
    outermost = callers[-1]
    return callers[0].f_locals["self"], lambda: outermost in frames()
