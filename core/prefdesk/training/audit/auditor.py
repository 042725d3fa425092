"""Audits: what the policy makes of held-out prompts, paired blind with the starting model's."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from statistics import fmean

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.splits.split import task_cluster
from prefdesk.domain.task import Task
from prefdesk.recipes.keys.audit import AuditedRecipe
from prefdesk.runs.audits.reserve import ReservedPair, write_reserve
from prefdesk.runs.replies import priority_at
from prefdesk.runs.state.record import AuditPair, MeanRewards
from prefdesk.training.audit.audited_job import AuditedJob
from prefdesk.training.audit.outputs import Pair, Rewards, score_pair
from prefdesk.training.audit.stand_in import StandInJudge
from prefdesk.training.scoring.composite import CompositeReward

# For each task a pair, or None if it could not be made.
PairSampler = Callable[[Sequence[Task], random.Random], Sequence[Pair | None]]


def audit_tasks(tasks: Sequence[Task], number: int) -> list[Task]:
    """The tasks of an audit, the same for every run, step and seed. Too few are used again."""
    # In the order of their ids, which are hashes, a new task displaces at most one other.
    return list(islice(cycle(sorted(tasks, key=lambda task: task.id)), number))


class Auditor:
    """Makes a run's audits: samples the pairs, and sends them to the project for blind labels.

    With a `reward`, it also records which side of each pair the reward prefers, so that a reward
    that rises while the judges' win rate falls can be seen. Each audit also holds pairs back in
    a reserve, which are sent if it comes to need more labels.
    """

    def __init__(
        self,
        job: AuditedJob,
        recipe: AuditedRecipe,
        sample_pairs: PairSampler,
        tasks: Sequence[Task],
        reward: CompositeReward | None = None,
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._sample_pairs = sample_pairs
        self._reward = reward
        self._tasks = tasks if recipe.audit_every else []
        if recipe.audit_every and not self._tasks:
            job.say("No prompt is in the audit split, so there will be no audits")
        elif recipe.audit_every > (recipe.steps or math.inf) and not recipe.audit_judge:
            job.say("It has fewer steps than `audit_every`, so there will be no audits")
        has_judge = recipe.audit_judge and job.distributed.is_main_process
        self._judge = StandInJudge(job, recipe) if has_judge else None

    def is_due(self, step: int, total_steps: int) -> bool:
        """Every `audit_every` steps, and at the last.

        A fork is audited where it starts too: its reward may know its parent's audits.
        """
        every = self._recipe.audit_every
        if not (self._tasks and step):
            return False
        if total_steps < every:  # too short to ask people, but a stand-in judge is there to be used
            return step == total_steps and bool(self._recipe.audit_judge)
        return step % every == 0 or step in (self._job.forked_step, total_steps)

    def audit(self, step: int, total_steps: int) -> None:
        """Makes the step's audit, if it is due and new. Training's random draws are left alone."""
        job = self._job
        if not self.is_due(step, total_steps):
            return
        if not job.distributed.from_main_process(lambda: step in job.folder.audited_steps()):
            job.phase("Making an audit")
            self._make_audit(step)
            job.phase("")
        # A run's only audit is compared with no other.
        has_others = job.forked_step or total_steps > self._recipe.audit_every
        if has_others and job.distributed.from_main_process(lambda: self._lacks_reserve(step)):
            job.phase("Making the audit's reserve")
            self._make_reserve(step)
            job.phase("")
        if self._judge:
            self._judge.follow_up(self._tasks, is_last=step == total_steps)

    def _make_audit(self, step: int) -> None:
        job = self._job
        # The starting model's replies are new each time, or judges would come to know them.
        rng = random.Random(content_id(self._recipe.seed, step, job.clock))
        tasks = audit_tasks(self._tasks, self._recipe.audit_pairs)
        pairs = self._sample_pairs(tasks, rng)
        if not job.distributed.is_main_process:
            return
        records = []
        lines = []
        all_rewards = []
        votes = []
        for task, pair in zip(tasks, pairs, strict=True):
            if not pair:
                continue
            rewards = score_pair(self._reward, task, pair) if self._reward else None
            record, line = self._describe_pair(step, task, pair, rng)
            is_equal = record.own == record.start
            if self._reward and is_equal:
                record = replace(record, lead=0)
            elif rewards:
                record = replace(record, lead=rewards[0] - rewards[1])
            if self._judge:
                votes += self._judge.judge(task, pair, record, line)
            records.append(record)
            all_rewards.append(rewards)
            if not is_equal:
                lines.append(line)
        rng.shuffle(lines)
        if lines:
            job.send(lines, f"{job.folder.name}-audit-{step:09d}")
        audited = audit_tasks(self._tasks, self._recipe.audit_pairs + self._recipe.reserve_size)
        clusters = {task.id: task_cluster(task) for task in audited}
        job.folder.add_audit_clusters({task: c for task, c in clusters.items() if c != task})
        job.folder.add_audit(records, _means(all_rewards), votes)

    def _lacks_reserve(self, step: int) -> bool:
        run = self._job.folder
        is_wanted = self._recipe.reserve_size > 0 and step in run.audited_steps()
        return is_wanted and step not in run.audit_reserves()

    def _make_reserve(self, step: int) -> None:
        """Samples the pairs that are held back, on the prompts that follow the audit's."""
        job = self._job
        recipe = self._recipe
        rng = random.Random(content_id(recipe.seed, step, job.clock, "reserve"))
        tasks = audit_tasks(self._tasks, recipe.audit_pairs + recipe.reserve_size)
        reserved: list[ReservedPair] = []
        for start in range(recipe.audit_pairs, len(tasks), recipe.audit_pairs):
            batch = tasks[start : start + recipe.audit_pairs]
            # Each batch has its own draws, since only the main process goes on to describe pairs.
            own_rng = random.Random(rng.getrandbits(64))
            pairs = self._sample_pairs(batch, own_rng)
            if not job.distributed.is_main_process:
                continue
            for task, pair in zip(batch, pairs, strict=True):
                if pair:
                    record, line = self._describe_pair(step, task, pair, own_rng)
                    reserved.append(
                        ReservedPair(len(reserved), record, line, [x.ids for x in pair])
                    )
        if reserved:
            write_reserve(job.folder, step, reserved)
            job.folder.add_reserve(step, len(reserved))

    def _describe_pair(
        self, step: int, task: Task, pair: Pair, rng: random.Random
    ) -> tuple[AuditPair, Json]:
        """The run's record of a pair, and the exchange line that asks for a label of it."""
        made_by = self._job.folder.origin | {"step": step}
        origins: list[Json] = [made_by, {"model": self._recipe.model}]
        sides = [
            output.fields(task.id, **origin, on_request=True)
            for output, origin in zip(pair, origins, strict=True)
        ]
        policy_id, reference_id = (side["id"] for side in sides)
        priority = priority_at(self._job.clock or 0)
        request = {"purpose": "audit", "priority": priority} | made_by
        line = task.body | {
            "trajectories": rng.sample(sides, 2),
            "requests": [request | {"trajectories": sorted([policy_id, reference_id])}],
        }
        return AuditPair(step, task.id, policy_id, reference_id, None), line


def _means(rewards: Sequence[Rewards | None]) -> MeanRewards | None:
    known = [pair for pair in rewards if pair]
    return MeanRewards(*map(fmean, zip(*known, strict=True))) if known else None
