"""A run that seems to be at work, for other copies to watch."""

from contextlib import contextmanager

import filelock

from prefdesk.domain.task import Task
from prefdesk.runs.state.record import Rollout
from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.supervised import ended_run, opened

SECRET = "The vault opens with zebra-9471-quartz, and then what?"


@contextmanager
def live_run(project, name="grpo-1", steps=30):
    """Its lock is held, as by its process. The worker's is too, so that none starts."""
    project.add([*kind_pairs(), {"prompt": "Plain?"}, {"prompt": SECRET}])
    save_reward(project, pattern("kind"))
    ended_run(project, name, state="running", reward="mine", steps=60, audit_every=10)
    with (
        opened(project, name) as run,
        filelock.FileLock(run.alive),
        filelock.FileLock(run.path.parent / ".worker.lock"),
    ):
        for step in range(1, steps + 1):
            add_step(run, step)
        try:
            yield run
        finally:
            run.end("stopped", ["running", "queued"])


def add_step(run, step):
    rollouts = [
        Rollout(Task(prompt).id, prompt, f"<b>reply {step}.{n}</b>", n, terms={"kind": n})
        for n, prompt in enumerate(["Plain?", SECRET])
    ]
    metrics = {"reward": step / 10, "kl": step / 100, "length": 9, "entropy": 1 / step}
    run.add_step(step, metrics | {"term/kind": step}, rollouts)
