"""Whether a run can be queued: its name, its keys, and the runs and devices that it needs."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.recipes.effective import parsed
from prefdesk.recipes.files import RecipeSource, check_recipe
from prefdesk.recipes.given_keys import review_keys
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.keys.policy import PolicyRecipe
from prefdesk.recipes.method import method_of, require_queueable
from prefdesk.recipes.model_traits import recipe_traits
from prefdesk.rewards.recipe import (
    RewardTerms,
    recipe_names,
    standalone_terms,
)
from prefdesk.runs.scheduler.approval import planned_references, typed_references
from prefdesk.runs.scheduler.classifier_rewards import classifier_problem
from prefdesk.runs.scheduler.references import (
    recipe_references,
    require_trust,
    trust_problems,
    untrusted,
)
from prefdesk.runs.scheduler.reward_choice import (
    policy_kind,
    reads_problem,
    reward_in_force,
    swept_rewards,
    usable_rewards,
    uses_reward,
)
from prefdesk.runs.scheduler.run_names import name_problem
from prefdesk.runs.state.folder import judge_terms, reward_terms
from prefdesk.runs.state.status import Status
from prefdesk.system import hardware
from prefdesk.system.launchers import LOCAL, place_name, require_launcher
from prefdesk.system.network_paths import network_path
from prefdesk.usercode.sources import resolve_source, shipped_environments


def check_run(
    source: RecipeSource,
    changes: Mapping[str, Any],
    name: str,
    statuses: Sequence[Status],
    project: Path,
    reward: RewardTerms | None = None,
) -> Recipe:
    """The checked recipe of a run that may be queued.

    Raises BadFields with all that is wrong, so that a form can show it at once. A fork brings its
    own `reward`, whatever has become of the recipe of that name.
    """
    require_queueable(source.method)
    keys = review_keys(source, changes, project)
    values = keys.values
    typed = typed_references(source, changes, project)
    # First, since the other checks look at the paths.
    planned = planned_references(values, project, reward)
    require_trust(each for each in untrusted(planned, typed) if network_path(each.name))
    problems = name_problem(name, statuses, project) | keys.refused
    if changes.get("method", source.method) not in (source.method, source.name):
        problems["method"] = "comes with the recipe: name another recipe instead"
    problems |= _resolve_tools(values)
    if uses_reward(values):
        rewards = usable_rewards(statuses)
        values["reward"] = _address(reward_in_force(values, statuses, project), statuses, project)
        if not values["reward"] and (swept := swept_rewards(statuses, source.method)):
            problems["reward"] = (
                f"name one, since the newest reward runs, {swept[0]} to {swept[-1]}, are of one "
                "sweep. Its table of results compares them"
            )
        elif problem := _reward_problem(str(values["reward"]), rewards, project, values, reward):
            problems["reward"] = problem
    if method_of(source.method).policy == "actions":
        problems |= _resolve_control(values, statuses)
    elif method_of(source.method).starts_from and not values.get("server"):
        problems |= _resolve_model(values, statuses, project)
    problems = reads_problem(values, statuses) | problems
    judge = values.get("audit_judge")
    if judge and not values.get("audit_server"):
        values["audit_judge"] = judge = _address(str(judge).strip(), statuses, project)
        if problem := _judge_problem(judge, statuses, project, values):
            problems["audit_judge"] = problem
    if "model" in changes:  # made absolute, a folder on a mapped drive is a network path
        typed += recipe_references({"model": values.get("model")}, project)
    doubtful = untrusted(planned_references(values, project, reward), typed)
    problems = trust_problems(doubtful) | problems
    try:
        recipe = check_recipe(values)
    except BadFields as error:
        raise BadFields(error.problems | problems) from None
    problems |= _hardware_problems(recipe)
    if problems:
        raise BadFields(problems)
    return recipe


def _hardware_problems(recipe: Recipe) -> dict[str, str]:
    """Whether its launcher exists, and has the devices that it asks for."""
    launcher = recipe.launcher or LOCAL
    try:
        chosen = require_launcher(launcher)()
        chosen.require_ready()
        devices = chosen.devices()
    except PrefdeskError as error:
        return {"launcher": str(error)}
    place = place_name(launcher)
    found = hardware.candidates(recipe.device, devices)
    if not found:
        names = ", ".join(device.name for device in devices)
        return {"device": f"{place} has no {recipe.device}; it has {names}"}
    if not isinstance(recipe, PolicyRecipe) or recipe.world_size == 1:
        return {}
    kind = hardware.device_kind(recipe.device, devices)
    if kind == "mps":
        problem = "should be 1, on one machine: an Apple GPU cannot share a run"
    elif recipe.shard and kind == "cuda" and sys.platform == "win32":
        problem = "should be 1 with `shard`: sharding over GPUs needs NCCL, which Windows lacks"
    elif not hardware.can_place(recipe.device, recipe.processes, devices):
        problem = f"each needs a GPU of its own, and {recipe.device} gives {len(found)} on {place}"
    else:
        return {}
    return {"processes": problem}


def _resolve_model(values: Json, statuses: Sequence[Status], project: Path) -> dict[str, str]:
    model = values.get("model")
    if not (isinstance(model, str | Path) and str(model).strip()):
        return {}
    values["model"] = name = _model_address(str(model).strip(), statuses)
    method = method_of(values["method"])
    for saves in (method_of(status.method).saves for status in statuses if status.name == name):
        if saves in method.starts_from:
            continue
        if saves == "image_generator":
            return {"model": f"the run {name} draws images, and writes no words"}
        if "language_model" not in method.starts_from:
            return {"model": f"the run {name} is not an image generator"}
        return {"model": f"the run {name} is not a language policy or a tuned judge"}
    if method.adapter == "refuses" and recipe_traits(values, project).adapter_rank:
        return {"model": f"{name} is an adapter: tune the model that it was made from"}
    return {}


def _resolve_control(values: Json, statuses: Sequence[Status]) -> dict[str, str]:
    problems = {}
    env = str(values.get("env") or "").strip()
    if ".py" in env.lower():
        try:
            values["env"] = resolve_source(env)
        except (PrefdeskError, OSError) as error:
            problems["env"] = str(error)
    if values.get("judge") and not values.get("judge_server"):
        values["judge"] = _model_address(str(values["judge"]).strip(), statuses)
    if values.get("judge_server") and not parsed(values).get("send_images"):
        problems["send_images"] = "should be on: a `judge_server` can only judge by frames"
    name = values.get("reward")
    if name and name not in (rewards := usable_rewards(statuses)):
        advice = suggest(str(name), rewards) if rewards else "train one, or leave it empty"
        problems["reward"] = f"{name!r} is not a reward run with a model: {advice}"
    return problems


def _resolve_tools(values: Json) -> dict[str, str]:
    """Makes their paths absolute, and gives what is wrong with them."""
    problems = {}
    for key in (key for key in ("tools", "environment") if values.get(key)):
        try:
            if key == "tools" and values[key] in shipped_environments():
                raise PrefdeskError(f"{values[key]} is an environment: give it as `environment`")
            values[key] = resolve_source(str(values[key]).strip())
        except (PrefdeskError, OSError) as error:
            problems[key] = str(error)
    with suppress(OSError, RuntimeError, ValueError):
        data = values.get("environment_data")
        if data and Path(str(data)).expanduser().exists():
            values["environment_data"] = str(Path(str(data)).expanduser().resolve())
    folder = Path(str(values.get("environment_data") or os.devnull))
    if values.get("environment") == "search" and not folder.is_dir():
        problems["environment_data"] = "should be the folder of documents to search"
    return problems


def _reward_problem(
    name: str, rewards: Sequence[str], project: Path, values: Json, terms: RewardTerms | None
) -> str | None:
    if not name:
        writes = policy_kind(values["method"]) == "text"
        other = "a term such as exact" if writes else "a recipe"
        which = "that reads what this makes" if rewards else "yet"
        return f"there is no reward run {which}: train one first, or name {other}"
    try:
        terms = terms or reward_terms(project, name)
        for term in terms.terms if terms else ():
            term.check_setup(project)
    except PrefdeskError as error:
        return str(error)
    known = [*rewards, *(() if terms else [*recipe_names(project), *standalone_terms()])]
    for run in (terms.runs if terms else {name}) - set(rewards):
        what = f"{name} uses {run!r}, which" if run != name else repr(run)
        advice = suggest(run, known) if rewards or recipe_names(project) else "train one first"
        return f"{what} is not a reward run with a model: {advice}"
    parts = (terms or RewardTerms.of_run(name)).terms
    if problem := classifier_problem(parts, values, project):
        return problem
    if values.get("credit") in ("span", "step") and not any(term.is_local for term in parts):
        needs = "a reward run's scores, or a term that scores each turn"
        return f"credit by {values['credit']} needs {needs}, and {name} has none"
    if any(term.kind == "environment" for term in parts) and not values.get("environment"):
        return f"{name} is what an environment pays, and the run has none: set `environment`"
    if values.get("search") in ("beam", "guided") and name not in rewards:
        return f"{values['search']} needs a reward run's scores of a reply's pieces"
    if values.get("hints") == "rubric" and not any(term.kind == "rubric" for term in parts):
        return f"rubric hints need a reward recipe with a rubric term, and {name} has none"
    if str(values.get("rounds") or 0) != "0" and terms and not terms.runs:
        return f"rounds retrain a reward model, and {name} has none"
    return None


def _address(name: str, statuses: Sequence[Status], project: Path) -> str:
    """Of a reward or a judge."""
    is_model = name and name not in (*recipe_names(project), *standalone_terms())
    return _model_address(name, statuses) if is_model else name


def _judge_problem(
    name: str, statuses: Sequence[Status], project: Path, values: Json
) -> str | None:
    if name == values.get("reward"):
        return "is the run's own reward, which cannot vouch for itself"
    if any(s.name == name and method_of(s.method).saves != "language_model" for s in statuses):
        return f"the run {name} is no language model: to judge by it, put it in a reward recipe"
    known = [*recipe_names(project), *standalone_terms()]
    if name not in known and not judge_terms(project, values):
        # A name on the hub has a slash, and a folder's is absolute by now.
        unknown = Path(name).name == name and name not in (s.name for s in statuses)
        close = unknown and get_close_matches(name, known, cutoff=0.75)
        return f"no reward recipe is named {name!r}: {suggest(name, known)}" if close else None
    plain = {"environment": values.get("environment")}
    return _reward_problem(name, usable_rewards(statuses), project, plain, None)


def _model_address(model: str, statuses: Sequence[Status]) -> str:
    """A folder is made absolute, because the run starts from somewhere else."""
    if model in {status.name for status in statuses}:
        return model
    try:
        folder = Path(model).expanduser()
        return str(folder.resolve()) if folder.is_dir() else model
    except (OSError, RuntimeError, ValueError):
        return model
