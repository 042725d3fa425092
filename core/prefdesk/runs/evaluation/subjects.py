"""What an evaluation compares, and the settings that it takes from the runs among them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from prefdesk.domain.content import Json, content_id
from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.recipes.key_rules import TOOL_LIMITS
from prefdesk.recipes.method import method_of
from prefdesk.recipes.methods.evaluate import EvaluateRecipe
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.base import Term
from prefdesk.runs.lineage import ancestry
from prefdesk.runs.policies import saved_adapter
from prefdesk.runs.state.folder import RunFolder, model_address, run_path, run_paths
from prefdesk.system.file_names import composed

# A policy that is prompted otherwise than in training is at a disadvantage, so runs must agree.
_PROMPTING = (
    *("system_prompt", "thinking", "answer_format"),
    *("tools", "environment", "environment_data"),
)
_SAMPLING = ("temperature", "top_p", "top_k")
_LIMITS = ("max_new_tokens", "max_trace_tokens", "image_size", *TOOL_LIMITS.split())
_NO_PART_OF_A_RESULT = ("seed", "device", "launcher", "checkpoint_minutes", "report_to")


@dataclass(frozen=True)
class Subject:
    """A policy run's model at some step, or a model from elsewhere."""

    name: str  # as a recipe lists it, with a folder's path made absolute
    run: str | None = None
    step: int | None = None  # None is the run's final model, and 0 the one that it started from
    is_served: bool = False

    def address(self, project: Path) -> str:
        """What to load. Raises if its run has not saved that."""
        if self.run is None:
            return self.name
        with RunFolder(run_path(project, self.run)) as run:
            if self.step == 0:
                return model_address(project, run.recipe["model"])
            return str(saved_adapter(run, self.step))


def find_subject(project: Path, name: str, *, has_server: bool) -> Subject:
    """With a server, a name that is neither a run's nor a folder's is the server's."""
    runs = [composed(path.name) for path in run_paths(project)]
    name = name.strip()
    stem, _, step = composed(name).rpartition("@")
    if composed(name) in runs:
        return _of_run(project, Subject(name, composed(name)))
    if stem in runs:
        if not step.isdecimal():
            raise PrefdeskError(f"in {name}, the @ should be followed by the number of a step")
        return _of_run(project, Subject(name, stem, int(step)))
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return Subject(str(folder.resolve()))
    if has_server and name:
        return Subject(name, is_served=True)
    if stem or not name or get_close_matches(name, runs, cutoff=0.75):
        raise PrefdeskError(f"no run is named {stem or name!r}: {suggest(stem or name, runs)}")
    if folder.is_absolute() or name.startswith(".") or len(folder.parts) > 2:
        raise PrefdeskError(f"there is no folder {name}")
    return Subject(name)


def _of_run(project: Path, subject: Subject) -> Subject:
    assert subject.run
    with RunFolder(run_path(project, subject.run)) as run:
        status = run.status()
    if method_of(status.method).policy != "text":
        raise PrefdeskError(f"{subject.run} is a {status.method} run, and no language policy")
    if not (status.active and subject.step in (None, 0)):  # which the evaluation waits for
        subject.address(project)
    return subject


def shared_settings(project: Path, subjects: Sequence[Subject], given: Collection[str]) -> Json:
    """The runs' own settings, for the keys that are not `given`. Every subject gets them."""
    recipes = {}
    for name in _run_names(subjects):
        with RunFolder(run_path(project, name)) as run:
            recipes[name] = run.recipe

    def values(key: str) -> Json:
        """By run. An offline run has no say in a key that only online ones have."""
        default = EvaluateRecipe.model_fields[key].default
        return {
            name: recipe.get(key, default)
            for name, recipe in recipes.items()
            if key in recipe or key in method_of(recipe["method"]).fields
        }

    settings: Json = {}
    conflicts = {}
    for key in (*_PROMPTING, *_SAMPLING, *_LIMITS):
        by_run = values(key)
        distinct = set(by_run.values())
        if key in given or not distinct:
            continue
        if len(distinct) == 1:
            settings[key] = distinct.pop()
        elif key in _LIMITS and None not in distinct:
            settings[key] = max(distinct)
        elif key in _PROMPTING:
            each = ", ".join(f"{name} has {value or 'none':.40}" for name, value in by_run.items())
            conflicts[key] = f"the runs differ ({each}), and all subjects get the same: set it"
    if conflicts:
        raise BadFields(conflicts)
    # `auto` goes by the reward, and the evaluation's need not be the one that they trained with.
    if recipes and "answer_format" not in given and settings.get("answer_format") != "off":
        settings["answer_format"] = "as_trained"
    return {key: value for key, value in settings.items() if value is not None}


def own_reward(project: Path, subjects: Sequence[Subject]) -> tuple[str, RewardTerms] | None:
    """The reward that the runs were trained against, as they keep it. None if none has one."""
    rewards = {}
    for name in _run_names(subjects):
        with RunFolder(run_path(project, name)) as run:
            if run.reward:
                rewards[name] = run.recipe["reward"], run.reward
    if len({content_id(terms.dump()) for _, terms in rewards.values()}) > 1:
        each = ", ".join(f"{name} has {reward}" for name, (reward, _) in rewards.items())
        raise BadFields({"reward": f"the runs' own differ ({each}): name the one to score by"})
    return next(iter(rewards.values()), None)


def prompting_terms(project: Path, subjects: Sequence[Subject]) -> RewardTerms | None:
    """The terms that could add a sentence to the runs' prompts in training. None if none could."""
    terms: list[Term] = []
    for name in _run_names(subjects):
        with RunFolder(run_path(project, name)) as run:
            if run.reward and run.recipe.get("answer_format") == "auto":
                terms += run.reward.terms
    return RewardTerms(tuple(terms)) if terms else None


def rewards_trained_against(project: Path, subjects: Sequence[Subject]) -> set[str]:
    """The reward runs and the models that scored the subjects in training."""
    names: set[str] = set()
    for name in _run_names([subject for subject in subjects if subject.step != 0]):
        with RunFolder(run_path(project, name)) as run:
            names |= run.reward.needs if run.reward else set()
    return names


def seed_groups(project: Path, subjects: Sequence[Subject]) -> list[list[int]]:
    """The places of subjects that differ only in their runs' seeds. Each seed counts once."""
    groups: dict[str, dict[int, int]] = {}
    for place, subject in enumerate(subjects):
        if subject.run is None or subject.step == 0:
            continue
        with RunFolder(run_path(project, subject.run)) as run:
            status = run.recorded_status()
            kind = content_id(
                {key: v for key, v in run.recipe.items() if key not in _NO_PART_OF_A_RESULT},
                run.reward and run.reward.dump(),
                run.changes(),
                status.parent if status.forked else None,
                subject.step or status.step,
            )
            groups.setdefault(kind, {}).setdefault(run.recipe["seed"], place)
    return [list(seeds.values()) for seeds in groups.values() if len(seeds) > 1]


def training_clocks(project: Path, subject: Subject) -> set[int]:
    """The states of the project that it learned from: its run's, and those of the runs before."""
    if subject.run is None:
        return set()

    def earlier(run: RunFolder) -> set[str]:
        status = run.recorded_status()
        is_start = run.name == subject.run and subject.step == 0
        is_fork = status.parent and status.forked and not status.parent.get("deleted")
        parents = [status.parent["run"]] if status.parent and is_fork and not is_start else []
        return {run.recipe["model"], *parents}

    clocks = [run.recorded_status().clock for run in ancestry(project, subject.run, earlier)]
    if subject.step == 0:
        del clocks[0]
    return {clock for clock in clocks if clock is not None}


def _run_names(subjects: Sequence[Subject]) -> list[str]:
    return list(dict.fromkeys(subject.run for subject in subjects if subject.run))
