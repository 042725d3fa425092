"""Which reward runs suit which policies, and the reward of a run that names none."""

from collections.abc import Sequence
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.recipes.method import METHODS, PolicyKind, method_of
from prefdesk.rewards.recipe import (
    recipe_names,
)
from prefdesk.runs.state.status import Status
from prefdesk.targets.labels import TEXT_READS

# For each kind of policy, what its reward model must read.
_READS: dict[PolicyKind, tuple[str, ...]] = {
    "text": TEXT_READS,
    "images": ("image",),
    "actions": ("episode",),
}


def usable_rewards(statuses: Sequence[Status], method: str = "") -> list[str]:
    """Reward runs that have a model or will have one, newest first.

    With a `method`, without those that are known to read something else than its policy makes.
    """
    policy = policy_kind(method)
    return [
        status.name
        for status in reversed(statuses)
        if method_of(status.method).trains_reward
        and (status.active or status.state == "paused" or (status.report or {}).get("saved"))
        and (not policy or (status.report or {}).get("reads") in (None, *_READS[policy]))
    ]


def policy_kind(method: str) -> PolicyKind | None:
    """Of the policies that its reward scores."""
    return "text" if method_of(method).evaluates else method_of(method).policy


def policy_for(reward: Status) -> tuple[str, Json] | None:
    """The usual recipe to start against a reward run, and its keys."""
    report = reward.report or {}
    reads = report.get("reads", "text")
    keys = {"reward": reward.name}
    if reads == "multimodal":  # which needs a policy that sees
        keys["model"] = report["backbone"]
    for method in METHODS.values():
        if method.usual_recipe and method.policy and reads in _READS[method.policy]:
            return method.usual_recipe, keys
    return None


def uses_reward(values: Json) -> bool:
    return bool(method_of(values["method"]).needs_reward or values.get("search", "none") != "none")


def reward_in_force(values: Json, statuses: Sequence[Status], project: Path) -> str:
    """The one that is named; else the environment's; else the newest run; else a recipe."""
    if values.get("reward") or not uses_reward(values):
        return str(values.get("reward") or "")
    if values.get("environment"):
        return "environment"
    if swept_rewards(statuses, values["method"]):
        return ""
    return next(iter([*usable_rewards(statuses, values["method"]), *recipe_names(project)]), "")


def swept_rewards(statuses: Sequence[Status], method: str) -> list[str]:
    """The reward runs of the newest one's sweep, if it has several. None of them is a default."""
    usable = usable_rewards(statuses, method)
    sweeps = {status.name: status.sweep for status in statuses}
    members = [
        name for name in reversed(usable) if sweeps[name] and sweeps[name] == sweeps[usable[0]]
    ]
    return members if members[1:] else []


def reads_problem(values: Json, statuses: Sequence[Status]) -> dict[str, str]:
    name = values.get("reward")
    policy = method_of(values["method"]).policy
    if name not in usable_rewards(statuses) or name in usable_rewards(statuses, values["method"]):
        return {}
    reads = next(s.report["reads"] for s in statuses if s.name == name and s.report)
    needed = _READS[policy or "text"][0]
    return {"reward": f"{name} reads {reads}, and this needs a reward run that reads {needed}"}
