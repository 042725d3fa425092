"""Steering a run: changing it as it goes, forking it, and retraining its reward."""

import math
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.effective import parsed
from prefdesk.recipes.files import RecipeSource, check_recipe, with_unused_defaults
from prefdesk.recipes.method import method_of, require_method
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.audits.review import AuditReview, review_audits
from prefdesk.runs.changes import WEIGHT, changeable, check_changes, plain_keys, reweighed
from prefdesk.runs.evaluation.prompts import copy_file_prompts
from prefdesk.runs.policies import saved_adapter
from prefdesk.runs.scheduler import queue
from prefdesk.runs.scheduler.approval import inherit_keys
from prefdesk.runs.scheduler.references import require_trust
from prefdesk.runs.state.folder import RunFolder, read_statuses, run_path
from prefdesk.runs.state.status import Status
from prefdesk.store.store import Store

# A checkpoint's weights mean nothing with others.
FIXED_IN_A_FORK = (
    "model",
    "tuning",
    "lora_rank",
    "lora_alpha",
    "lora_target_modules",
    "load_in_4bit",
    "env",
    "algorithm",
)


def change_run(project: Path, name: str, changes: Mapping[str, Any]) -> str:
    """Changes settings from the run's next step. Says what changed, if anything did."""
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        before = changeable(run)
        require_method(status.method)
        if not before:
            raise PrefdeskError(f"{name} is a {status.method} run: only a policy's can be changed")
        if status.state == "done":
            raise PrefdeskError(f"{name} is done: fork it to go on with other settings")
        new = {k: v for k, v in check_changes(run, changes).items() if v != before[k]}
        if not new:
            return ""
        text = "Changed " + ", ".join(f"{k} from {before[k]:g} to {v:g}" for k, v in new.items())
        run.add_event(None, "change", text, new)
        return text


def _settings_at(run: RunFolder, step: int) -> Json:
    """From where the run stands, the changes that wait for its next step count too."""
    return changeable(run, step if step < run.recorded_status().step else None)


def settings_source(run: RunFolder, step: int) -> RecipeSource:
    """A recipe of the run's settings as they were at the step, named after it."""
    saved = with_unused_defaults(run.effective_recipe, run.recipe["device"])
    values = saved | plain_keys(_settings_at(run, step))
    return RecipeSource(re.sub(r"-\d+$", "", run.name), run.recipe["method"], (values,))


def more_steps(status: Status, step: int) -> Json:
    """A fork of the last step has none left to make, so it gets as many again."""
    return {"steps": step + status.steps} if status.steps and step >= status.steps else {}


def check_fork(run: RunFolder, step: int, changes: Mapping[str, Any]) -> RewardTerms | None:
    """Gives the fork's reward, unless the changes name another. Step 0 makes a clone."""
    given = {key: value for key, value in changes.items() if key.startswith(WEIGHT)}
    weights = check_changes(run, given, _settings_at(run, step))
    if step:
        saved_adapter(run, step)
        recipe = check_recipe(settings_source(run, step).values(plain_keys(changes))).dump()
        before = parsed(run.effective_recipe) | run.effective_recipe  # with the defaults
        fixed = (
            key for key in FIXED_IN_A_FORK if (recipe.get(key) or None) != (before.get(key) or None)
        )
        problems = dict.fromkeys(fixed, "cannot change in a fork, which keeps the weights")
        planned = math.inf if changes.keys() & {"epochs", "batch_size"} else run.status().steps or 0
        if (recipe.get("steps") or planned) <= step:
            problems["steps"] = f"set it above the {step:,} that are made, or take an earlier step"
        if problems:
            raise BadFields(problems)
    if not run.reward or changes.get("reward", run.recipe["reward"]) != run.recipe["reward"]:
        if weights:
            raise BadFields(dict.fromkeys(weights, "is of the old reward, and this has a new one"))
        return None
    return reweighed(run.reward, _settings_at(run, step) | weights)


def fork_run(
    project: Path,
    name: str,
    step: int | None = None,
    changes: Mapping[str, Any] | None = None,
    new_name: str | None = None,
    rewards: Mapping[str, str] | None = None,
) -> str:
    """From the newest checkpoint, unless a step is given. `rewards` swaps runs in its reward."""
    changes = dict(changes or {})
    with RunFolder(run_path(project, name)) as parent:
        if changes.get("epochs") and parent.recipe.get("steps"):
            changes.setdefault("steps", "")  # the passes take their place
        if step is None:
            step = max(parent.checkpoints(), default=0) if changeable(parent) else 0
        reward = check_fork(parent, step, changes)
        source = settings_source(parent, step)
        if reward and rewards:
            reward = reward.with_runs(rewards)
            named = parent.recipe["reward"]
            changes["reward"] = rewards.get(named, named)
        before = source.values({}) | _settings_at(parent, step)
        differing = [f"{k} = {v}" for k, v in changes.items() if str(v) != str(before.get(k))]
        if rewards:
            differing = [f"{new} in place of {old}" for old, new in rewards.items()]
        text = f"Forked from {name}" if step else f"Cloned from {name}"

        def inherit(child: RunFolder) -> None:
            if step:
                shutil.copytree(parent.checkpoint(step), child.checkpoint(step))
                child.inherit(parent, step)
                for file in (parent.media / Path(name).name for name in child.rollout_files()):
                    child.media.mkdir(exist_ok=True)
                    with suppress(FileNotFoundError):  # then the project has it
                        shutil.copyfile(file, child.media / file.name)
            judge = parent.path / "audit_judge.toml"
            if judge.is_file() and child.recipe.get("audit_judge") == before["audit_judge"]:
                shutil.copy(judge, child.path)
            if method_of(source.method).evaluates and child.recipe.get("file"):
                copy_file_prompts(parent, child)
            inherit_keys(parent, child)
            child.update(defaults_for=parent.recorded_status().defaults_for)
            based_on = parent.recorded_status().based_on
            child.update(step=step, based_on=based_on, parent={"run": name, "step": step})
            child.add_event(
                step, "forked", ", with ".join(filter(None, [text, ", ".join(differing)]))
            )

        return queue.queue_run(project, source, plain_keys(changes), new_name, reward, inherit)


@dataclass(frozen=True)
class RetrainPlan:
    """Where a retrain would go on from, and the settings that were changed after that."""

    step: int
    later_changes: dict[str, tuple[float, float]]  # each key's value then, and now

    @classmethod
    def of(cls, run: RunFolder, step: int) -> Self:
        then, now = changeable(run, step), changeable(run)
        return cls(step, {key: (then[key], now[key]) for key in now if then[key] != now[key]})

    @property
    def change_lines(self) -> list[str]:
        return [f"{key} from {old:g} to {new:g}" for key, (old, new) in self.later_changes.items()]


def retrain_warning(status: Status, plan: RetrainPlan) -> str:
    """For a run that is queued or running, which a retrain would stop."""
    start = f"step {plan.step:,}" if plan.step else "the starting model"
    return (
        f"{status.name} is still {status.state}, at step {status.step:,}. Retraining stops it, "
        f"and a new run goes on from {start}."
    )


def plan_retrain(project: Path, name: str, step: int | None = None) -> RetrainPlan:
    """What `retrain` would do, to show before it starts. Raises if it cannot be done."""
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        return _plan(run, review_audits(run, store), step)


def _plan(run: RunFolder, review: AuditReview, step: int | None) -> RetrainPlan:
    name = run.name
    successor = run.status().successor
    if not (run.reward and run.reward.runs):
        raise PrefdeskError(f"{name} is not trained against a reward model. Fork or clone it.")
    if review.best is None:
        raise PrefdeskError(f"Too few of {name}'s audit pairs have labels. Label them first.")
    if successor and step is None:
        raise PrefdeskError(
            f"{name} has gone on as {successor} already. To do it again, name a step."
        )
    if step is None:
        step = review.best_of(run.checkpoints()) or 0
    return RetrainPlan.of(run, step)


def retrain(
    project: Path, name: str, step: int | None = None, *, keep_changes: bool = True
) -> Json:
    """Queues its rewards anew, on today's labels, and a fork of its best step against them.

    Changes made after that step are the user's latest word, so by default the fork has them.
    """
    with RunFolder(run_path(project, name)) as run, Store(project) as store:
        review = review_audits(run, store)
        status = run.status()
        plan = _plan(run, review, step)
        assert run.reward is not None
        step = plan.step
        rounds_left = run.recipe.get("rounds")
        changes: Json = {"rounds": rounds_left - 1} if rounds_left else {}
        changes |= more_steps(status, step)
        for key, (then, now) in plan.later_changes.items():
            changes[key] = now if keep_changes else then
        check_fork(run, step, changes)
        require_trust(run.references())  # before its rewards are queued
        rewards = {old: _retrained(project, old, review) for old in sorted(run.reward.runs)}
        successor = fork_run(project, name, step, changes, rewards=rewards)
        run.ask_to_end(pausing=False)
        run.update(successor=successor, round_due=False)
        text = f"Went on as {successor} from step {step:,}, with {', '.join(rewards.values())}"
        if plan.later_changes:
            verb = "Kept" if keep_changes else "Dropped"
            note = f"{verb} the changes made after step {step:,}: {', '.join(plan.change_lines)}"
            text += f". {note}"
            with RunFolder(run_path(project, successor)) as fork:
                fork.add_event(step, "later_changes", note)
        run.add_event(run.recorded_status().step, "retrained", text)
    return {"run": successor, "step": step, "rewards": list(rewards.values())}


def _retrained(project: Path, name: str, review: AuditReview) -> str:
    """Its filters are widened, so that they let the audits' labels through."""
    if name not in (status.name for status in read_statuses(project)):
        raise PrefdeskError(f"The reward run {name} is gone, so it cannot be retrained.")
    with RunFolder(run_path(project, name)) as reward:
        recipe = reward.recipe
    votes = [(origin, v) for audit in review.audits for origin, v in audit.verdicts.items()]
    # Where people's labels decided, other origins' stay out unless the reward took them before.
    used = [(origin, v) for origin, v in votes if origin in (review.origin, "person")]
    more: Json = {"origins": [origin for origin, _ in used], "signals": ["preferences"]}
    if recipe["judges"]:
        more["judges"] = sorted(judge for _, v in used for judge in v.judges)
    changes = {key: list(dict.fromkeys([*recipe[key], *added])) for key, added in more.items()}
    wider = {key: value for key, value in changes.items() if value != recipe[key]}
    return fork_run(project, name, 0, wider)
