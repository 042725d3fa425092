"""Whether a project's tasks have what a run's rewards need, such as references or tests."""

import math
from collections.abc import Iterator
from pathlib import Path

from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.keys.common import Recipe
from prefdesk.recipes.method import method_of
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.base import TaskNeed
from prefdesk.runs.state.folder import judge_terms, reward_terms
from prefdesk.store.queries.task_fields import tasks_with_boxes, tasks_with_field
from prefdesk.store.store import Store

# Of the tasks that have a field, evenly spread. With fewer usable ones, a run learns nothing.
_MOST_TRIED = 300


def reward_input_problems(
    recipe: Recipe, project: Path, reward: RewardTerms | None = None
) -> dict[str, str]:
    """By key, of a recipe that has been checked. A fork brings its own `reward`."""
    if method_of(recipe.method).evaluates:  # its prompts may be a file's, and it checks them itself
        return {}
    problems = {}
    for key, terms in _rewards(recipe, project, reward):
        trains = key == "reward" and method_of(recipe.method).needs_reward
        with Store(project) as store:
            problem = _problem(store, terms, trains)
        if problem:
            problems[key] = problem
    return problems


class RewardInputCheck:
    """For many recipes: the tasks are searched once for each choice of rewards."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._problems: dict[tuple[object, ...], dict[str, str]] = {}

    def require(self, recipe: Recipe, reward: RewardTerms | None = None) -> None:
        keys = ("method", "reward", "audit_judge", "audit_server")
        choice = tuple(getattr(recipe, key, None) for key in keys)
        if choice not in self._problems:
            self._problems[choice] = reward_input_problems(recipe, self._project, reward)
        if self._problems[choice]:
            raise BadFields(self._problems[choice])


def _rewards(
    recipe: Recipe, project: Path, reward: RewardTerms | None
) -> Iterator[tuple[str, RewardTerms]]:
    if name := getattr(recipe, "reward", None):
        yield "reward", reward or reward_terms(project, name) or RewardTerms.of_run(name)
    judge = getattr(recipe, "audit_judge", None)
    if judge and not getattr(recipe, "audit_server", None):
        terms = judge_terms(project, recipe.dump())
        if terms:
            yield "audit_judge", terms


def _problem(store: Store, reward: RewardTerms, trains: bool) -> str | None:
    tasks = store.task_count()
    if not tasks:  # the run says so itself, unless its environment brings the prompts
        return None
    for name, term in zip(reward.names, reward.terms, strict=True):
        try:
            needs = list(term.task_needs(store))
        except PrefdeskError as error:
            return str(error)
        for need in needs:
            splits = _splits_that_meet(need, store)
            if not any(split == "train" or not trains or tasks == 1 for split in splits):
                is_held_out = any(_splits_that_meet(need, store))
                which = "no task in the train split" if is_held_out else "no task"
                return f"{which} has {need.what}, so {name} can score nothing. {need.advice}"
    return None


def _splits_that_meet(need: TaskNeed, store: Store) -> Iterator[str]:
    """The split of each task that meets the need."""
    return (
        task_split(task_data.task)
        for task_data in _candidates(need, store)
        if need.is_met(task_data)
    )


def _candidates(need: TaskNeed, store: Store) -> Iterator[TaskData]:
    sets = [tasks_with_field(store, field) for field in need.fields]
    if need.or_boxes:
        sets.append(tasks_with_boxes(store))
    for numbers in filter(None, sets):
        yield from store.task_data_numbered(numbers[:: math.ceil(len(numbers) / _MOST_TRIED)])
