"""A script's audits. The starting model's side is sampled before the first step.

So no second model is held, and the script's weights are never swapped or switched off.
"""

import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from prefdesk.domain.content import Json, to_json
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.trl import TrlRecipe
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.store import Store
from prefdesk.system.files import replacing
from prefdesk.system.plugins import project_plugins
from prefdesk.system.wording import count
from prefdesk.training.audit.auditor import Auditor, audit_tasks
from prefdesk.training.audit.outputs import Pair
from prefdesk.training.engine.distributed import SINGLE_PROCESS
from prefdesk.training.engine.library_settings import own_library_settings
from prefdesk.training.lm.reply import Reply
from prefdesk.training.trl_script.audit_prompts import held_out_tasks
from prefdesk.training.trl_script.claim import STARTING_REPLIES
from prefdesk.training.trl_script.sampling import ScriptSampler
from prefdesk.training.trl_script.writer import log_line, raise_alarm

_MOST_SETS = 10  # of the starting model's replies. Later audits take them again, in turn


class _ScriptJob:
    """An `AuditedJob` in the script's main process, for the length of one audit."""

    forked_step = 0
    distributed = SINGLE_PROCESS

    def __init__(
        self,
        folder: RunFolder,
        store: Store,
        device: torch.device,
        step: int,
        heartbeat: Callable[[], None],
    ) -> None:
        self.folder = folder
        self.store = store
        self.device = device
        self.clock = folder.recorded_status().clock
        self._step = step
        self._heartbeat = heartbeat

    def heartbeat(self) -> None:
        self._heartbeat()

    def say(self, text: str) -> None:
        log_line(self.folder, text)

    def phase(self, text: str) -> None:
        if text:
            self.say(text)
        self.folder.update(phase=text)

    def alarm(self, kind: str, text: str) -> None:
        raise_alarm(self.folder, kind, self._step, text)

    def send(self, lines: Iterable[Json], name: str) -> None:
        with replacing(self.folder.outbox / f"{name}.jsonl") as stream:
            stream.writelines(to_json(line) + "\n" for line in lines)


class ScriptAudits:
    """Chooses the prompts, keeps the starting model's replies, and makes each audit."""

    def __init__(
        self,
        path: Path,
        trainer: Any,
        tokenizer: Any,
        recipe: TrlRecipe,
        heartbeat: Callable[[], None],
    ) -> None:
        self._path = path
        self._trainer = trainer
        self._tokenizer = tokenizer
        self._recipe = recipe
        self._heartbeat = heartbeat
        self._steps = recipe.steps or 0
        self._file = path / STARTING_REPLIES

    def is_due(self, step: int) -> bool:
        return step % self._recipe.audit_every == 0 or step == self._steps

    def prepare(self, step: int) -> None:
        """Raises PrefdeskError with the reason, if there can be no audits."""
        recipe = self._recipe
        if _is_sharded(self._trainer):
            raise PrefdeskError("Its weights are sharded, so no one process can sample from them")
        if step and not self._file.is_file():
            raise PrefdeskError("The callback did not see its starting model")
        with self._job(step) as job:
            job.phase("Choosing the audit prompts")
            tasks, new = held_out_tasks(job.store, self._trainer, self._tokenizer, job.heartbeat)
            self._sampler = ScriptSampler(self._trainer, self._tokenizer, recipe)
            self._untrained = {task.id: task for task in tasks}
            if step:
                return
            audits = math.ceil(self._steps / recipe.audit_every)
            size = recipe.audit_pairs + (recipe.reserve_size if audits > 1 else 0)
            chosen = audit_tasks(tasks, size)
            ids = {task.id for task in chosen}
            job.say(f"Audits take {count(len(ids), 'prompt')} that the script does not train on")
            job.phase("Sampling the starting model, for the audits")
            chosen *= min(audits, _MOST_SETS)
            replies = self._sampler.sample(chosen, recipe.seed, job.heartbeat)
            if lacking := [task.body | {"split": "audit"} for task in new if task.id in ids]:
                job.send(lacking, f"{job.folder.name}-a-prompts")
            self._file.parent.mkdir(exist_ok=True)
            with replacing(self._file) as stream:
                for task, reply in zip(chosen, replies, strict=True):
                    line = task.body | {"trajectories": [reply.fields(task.id)], "ids": reply.ids}
                    stream.write(to_json(line) + "\n")

    def audit(self, step: int) -> None:
        starting = self._starting_replies()
        number = math.ceil(step / self._recipe.audit_every) - 1
        sets = min(math.ceil(self._steps / self._recipe.audit_every), _MOST_SETS)
        used = {task: number * max(len(some) // sets, 1) for task, some in starting.items()}

        def sample_pairs(tasks: Sequence[Task], rng: random.Random) -> list[Pair]:
            pairs: list[Pair] = []
            replies = self._sampler.sample(tasks, rng.getrandbits(32), self._heartbeat)
            for task, reply in zip(tasks, replies, strict=True):
                pairs.append((reply, starting[task.id][used[task.id] % len(starting[task.id])]))
                used[task.id] += 1
            return pairs

        tasks = [task for name, task in self._untrained.items() if name in starting]
        with self._job(step) as job:
            Auditor(job, self._recipe, sample_pairs, tasks).audit(step, self._steps)

    def _starting_replies(self) -> dict[str, list[Reply]]:
        """By task. They are read for each audit, since a task may have been erased."""
        replies = defaultdict(list)
        with self._file.open(encoding="utf-8", newline="\n") as stream:
            for line in map(json.loads, stream):
                (side,) = line["trajectories"]
                reply = Reply(line["ids"], side["text"], not side.get("cut_off"))
                replies[Task(line["prompt"], line.get("tools")).id].append(reply)
        return replies

    @contextmanager
    def _job(self, step: int) -> Iterator[_ScriptJob]:
        with (
            RunFolder(self._path) as run,
            project_plugins(run.project),
            Store(run.project, as_of=run.recorded_status().clock) as store,
            own_library_settings(),
        ):
            try:
                yield _ScriptJob(run, store, self._trainer.args.device, step, self._heartbeat)
            finally:
                run.update(phase="")


def _is_sharded(trainer: Any) -> bool:
    deepspeed = getattr(trainer.accelerator.state, "deepspeed_plugin", None)
    is_split = any(hasattr(weight, "device_mesh") for weight in trainer.model.parameters())
    return bool(trainer.is_fsdp_enabled or is_split or (deepspeed and deepspeed.zero_stage == 3))
