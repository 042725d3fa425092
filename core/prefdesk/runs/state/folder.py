"""A run's folder: its recipe, its checkpoints and its record. And finding runs by name."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import tomli_w

from prefdesk.domain.content import Json, random_id, to_json
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.recipes.effective import effective_recipe
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import method_of
from prefdesk.recipes.model_traits import model_config, model_traits
from prefdesk.rewards.classifiers import is_classifier_config
from prefdesk.rewards.recipe import (
    RewardTerms,
    load_recipe,
    recipe_names,
    recipe_path,
    save_recipe,
    standalone_terms,
)
from prefdesk.runs.scheduler.permits import as_permitted, permit_new_run
from prefdesk.runs.scheduler.references import Reference, recipe_references, term_references
from prefdesk.runs.state.audit_record import AuditRecord
from prefdesk.runs.state.status import Status
from prefdesk.store.queries.run_names import ID_FILE, read_run_id
from prefdesk.system.file_names import composed, listed
from prefdesk.system.files import is_disk_full, read_toml, replacing
from prefdesk.system.launchers import LOCAL, launcher_or_local
from prefdesk.system.launchers.local import ALIVE_LOCK
from prefdesk.system.network_paths import network_path

# How long a run has to notice a stop, before it is killed.
STOP_SECONDS = 8
DISK_FULL = "The disk is full. Free some space, and resume it."
_UNFINISHED = ("queued", "running", "paused")


def is_run(path: Path) -> bool:
    return os.path.exists(path / "run.db")  # noqa: PTH110 (a folder that we may not enter is none)


def run_paths(project: Path) -> list[Path]:
    return [path for path in listed(project / "runs", "*") if is_run(path)]


def run_path(project: Path, name: str) -> Path:
    for path in listed(project / "runs", "*"):
        if composed(path.name) == composed(name) and is_run(path):
            return path
    names = [composed(path.name) for path in run_paths(project)]
    raise PrefdeskError(f"{project} has no run named {name!r}: {suggest(name, names)}")


def reward_folder(project: Path, name: str) -> Path:
    with RunFolder(run_path(project, name)) as run:
        status = run.status()
        if not method_of(status.method).trains_reward:
            raise PrefdeskError(f"{name} is not a reward run: its method is {status.method}")
        if not run.model.is_dir():
            raise PrefdeskError(f"The reward run {name} has no model: its state is {status.state}")
        return run.model


def reward_terms(project: Path, name: str) -> RewardTerms | None:
    """The reward recipe, built-in term or outside model of that name. None for a run's name."""
    names_run = name in (path.name for path in run_paths(project))
    if name not in recipe_names(project):
        if names_run:
            return None
        model = outside_model(project, name)
        return RewardTerms.of_classifier(model) if model else RewardTerms.of_kind(name)
    if names_run:
        raise PrefdeskError(f"both a run and a reward recipe are named {name!r}: rename one")
    return load_recipe(recipe_path(project, name))


def judge_terms(project: Path, recipe: Json) -> RewardTerms | None:
    """The reward that a recipe's `audit_judge` names. None for a language model."""
    name = str(recipe.get("audit_judge") or "")
    model = outside_model(project, name)
    if model and (
        recipe.get("audit_server") or not is_classifier_config(model_config(model, project))
    ):
        return None
    return reward_terms(project, name)


def outside_model(project: Path, name: str) -> str | None:
    """The address of the model that a reward's name stands for, unless it is the project's own.

    A name with a slash is a model's, and so is one that a model on this machine has.
    """
    name = name.strip()
    own = (*(path.name for path in run_paths(project)), *recipe_names(project), *standalone_terms())
    if not name or name in own or not (re.search(r"[\\/]", name) or model_config(name, project)):
        return None
    if not network_path(name, project) and os.path.isdir(os.path.expanduser(name)):  # noqa: PTH111, PTH112
        return str(Path(name).expanduser().resolve())  # a run starts from somewhere else
    return name


def model_address(project: Path, model: str) -> str:
    """A run's name stands for the language model that it saved."""
    if model not in (path.name for path in run_paths(project)):
        return model
    with RunFolder(run_path(project, model)) as run:
        if method_of(run.status().method).trains_reward or not run.model.is_dir():
            raise PrefdeskError(f"The run {model} has no language model to start from.")
        return str(run.model)


def made_file(run: Path, name: str) -> Path:
    """Where a file is that a run made. Once the project has it, the run's copy may go."""
    stored = run.parent.parent / "media" / name
    own = run / "media" / name
    return own if own.is_file() and not stored.is_file() else stored


def read_status(path: Path) -> Status:
    """A run's status. One that cannot be read shows as failed, and hides no other."""
    try:
        with RunFolder(path) as run:
            return run.status()
    except (PrefdeskError, OSError) as error:
        return Status(path.name, state="failed", error=str(error), id=read_run_id(path))


def read_statuses(project: Path) -> list[Status]:
    """Every run's status, oldest first."""
    return sorted(map(read_status, run_paths(project)), key=lambda status: status.queued_at)


def readable_runs(project: Path) -> Iterator["RunFolder"]:
    """The project's undamaged runs. Each is open until the next is asked for."""
    for path in run_paths(project):
        with suppress(PrefdeskError), RunFolder(path) as run:
            if run.recipe:
                yield run


def users_of(project: Path, name: str) -> list[Status]:
    """The runs that load its model."""
    return [run.status() for run in readable_runs(project) if name in run.needs]


class RunFolder(AuditRecord):
    """An open run: its run.db, and the recipe, reward, checkpoints and model beside that."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        super().__init__(path, create=create)
        self.project = path.parent.parent
        self.model = path / "model"
        self.media = path / "media"  # images and clips that it made, and the project lacks
        self.outbox = path / "outbox"
        # Given keys that could not be checked at queueing, as the model was not downloaded.
        self.pending_keys = path / "pending-keys.txt"
        self.log = path / "log.txt"
        self.alive = path / ALIVE_LOCK

    @classmethod
    def create(
        cls, path: Path, recipe: Recipe, reward: RewardTerms | None = None, based_on: str = ""
    ) -> None:
        path.mkdir(parents=True)
        with replacing(path / ID_FILE) as stream:
            stream.write(random_id())
        with replacing(path / "recipe.toml") as stream:
            stream.write(tomli_w.dumps(effective_recipe(recipe.dump(), path.parent.parent)))
        # Copies, so that the run keeps the reward and the judge that it was queued with.
        project = path.parent.parent
        reward = reward or reward_terms(project, getattr(recipe, "reward", "") or "")
        for key, terms in (
            ("reward", reward),
            ("audit_judge", judge_terms(project, recipe.dump())),
        ):
            if terms:
                save_recipe(path / f"{key}.toml", terms)
        with cls(path, create=True) as run:
            now = time.time()
            keeps = getattr(recipe, "keep_checkpoints", "newest")
            about = {"method": recipe.method, "steps": recipe.steps, "keeps": keeps}
            run.update((), state="queued", queued_at=now, place=now, based_on=based_on, **about)
            permit_new_run(path, run.recipe, run.references())

    @cached_property
    def recipe(self) -> Json:
        return read_toml(self.path / "recipe.toml")

    @cached_property
    def effective_recipe(self) -> Json:
        """Without keys that had no effect, which the recipe of an earlier release also lists."""
        recipe = effective_recipe(self.recipe, self.project)
        # Of its own adapter, since the one that it started from may be gone.
        rank = model_traits(str(self.model), self.project).adapter_rank
        if rank and "lora_rank" in recipe:
            recipe["lora_rank"] = rank
        return recipe

    @cached_property
    def reward(self) -> RewardTerms | None:
        name = self.recipe.get("reward")
        return self._terms("reward") or (RewardTerms.of_run(name) if name else None)

    @property
    def scripted_judge(self) -> RewardTerms | None:
        """If a reward judges its audits. A model is known to be one only once it is downloaded."""
        saved = self._terms("audit_judge")
        if saved or "/" not in self.recipe.get("audit_judge", ""):
            return saved
        return judge_terms(self.project, self.recipe)

    @property
    def needs(self) -> set[str]:
        """The names of all that it loads, any of which may be a run's."""
        judge = None if self.scripted_judge else self.recipe.get("audit_judge")
        terms = (each for each in (self.reward, self.scripted_judge) if each)
        model = None if self.recipe.get("server") else self.recipe.get("model")
        names = {model, self.recipe.get("judge"), judge}
        names |= {name for each in terms for name in each.needs}
        evaluates = method_of(self.recipe.get("method", "")).evaluates
        if evaluates and self.recorded_status().state in _UNFINISHED:  # a result needs no model
            names |= set(self.recipe["subjects"])
        return {name for name in names if name and name != self.name}

    def references(self) -> list[Reference]:
        """The servers, data and modules that it uses, as its saved recipes name them."""
        return [
            *recipe_references(self.recipe, self.project),
            *term_references("reward", self.reward, self.project),
            *term_references("audit_judge", self.scripted_judge, self.project),
        ]

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step}"

    def checkpoints(self) -> list[int]:
        steps = (path.name.removeprefix("step-") for path in self.path.glob("checkpoints/step-*"))
        return sorted(int(step) for step in steps if step.isdecimal())

    def card(self) -> Json | None:
        path = self.path / "card.json"
        found: Json | None = json.loads(path.read_bytes()) if path.is_file() else None
        return found

    def write_card(self, figures: Json) -> None:
        with replacing(self.path / "card.json") as stream:
            stream.write(to_json(figures))

    def status(self) -> Status:
        """As it really is: a run whose process has died is interrupted, whatever it last wrote."""
        status = as_permitted(self.path, self.recorded_status())
        if status.state == "running" and not self._is_alive(status):
            # It may have ended well a moment ago.
            status = as_permitted(self.path, self.recorded_status())
            if status.state == "running" and not self._is_alive(status):
                gone: Json = {"pid": None, "phase": "", "seconds_left": None, "usage": None}
                return replace(status, lost=True, **gone | self._after_death(status))
        if not self.unsent():
            return status
        if status.state in ("done", "stopped"):
            return replace(status, state="running", phase="Adding its results to the project")
        return replace(status, unsent=True)

    def record_death(self) -> None:
        status = self.status()
        if status.lost:
            self.end(status.state, ["running"], status.attempt, error=status.error)

    def ask_to_end(self, *, pausing: bool) -> None:
        """Does not wait. A stop overrules a pause."""
        if self.end("paused", ["queued"]) if pausing else self.end("stopped", ["queued", "paused"]):
            return
        status = self.recorded_status()
        if status.requeueing:  # it is saving already
            self.update(["running"], pausing=pausing, requeueing=False)
        elif not (status.stop_by and pausing):
            stop_by = status.stop_by or time.time() + STOP_SECONDS
            self.update(["running"], stop_by=stop_by, pausing=pausing)

    def raise_alarm(self, kind: str, step: int, text: str) -> bool:
        """Says whether it is the first of its kind. That one pauses the run, if the recipe asks."""
        is_new = self.add_alarm(kind, step, text)
        if is_new and kind in self.recipe.get("pause_on", ()):
            self.ask_to_end(pausing=True)
        return is_new

    def unsent(self) -> list[Path]:
        return listed(self.outbox, "*.jsonl")

    def _is_alive(self, status: Status) -> bool:
        launcher = launcher_or_local(status.job["launcher"] if status.job else LOCAL)
        try:
            return launcher.status(status.launched_job(self.path)).is_alive
        except PrefdeskError:  # a scheduler that does not answer has not ended its jobs
            return True

    def _terms(self, key: str) -> RewardTerms | None:
        path = self.path / f"{key}.toml"
        return load_recipe(path, allow_absent=True) if path.is_file() else None

    def _after_death(self, status: Status) -> Json:
        if status.stop_by and not status.requeueing:
            return {"state": "paused" if status.pausing else "stopped"}
        error = (
            "Its process ended without a word: it was killed, the machine restarted, "
            "or the system ran out of memory."
        )
        return {"state": "interrupted", "error": DISK_FULL if is_disk_full(self.path) else error}
