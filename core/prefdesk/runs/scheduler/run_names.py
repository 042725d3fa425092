"""The names of runs: which are free, and why one cannot be used."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from prefdesk.rewards.recipe import (
    recipe_names,
)
from prefdesk.runs.state.status import Status
from prefdesk.system.file_names import is_plain_name


def retired_names(project: Path) -> Path:
    return project / "runs" / ".retired"


def free_name(stem: str, statuses: Sequence[Status], project: Path) -> str:
    return next(free_names(stem, statuses, project))


def free_names(stem: str, statuses: Sequence[Status], project: Path) -> Iterator[str]:
    path = retired_names(project)
    retired = (
        path.read_text(encoding="utf-8", errors="replace").splitlines() if path.exists() else []
    )
    of_runs = (name for status in statuses for name in (status.name, status.sweep) if name)
    used = *of_runs, *recipe_names(project), *retired
    taken = {name.casefold() for name in used}
    stem = "-".join(re.findall(r"\w+", stem))[:50] or "run"
    names = (f"{stem}-{number}" for number in itertools.count(1))
    return (name for name in names if name.casefold() not in taken)


def form_problem(name: str) -> dict[str, str]:
    if is_plain_name(name):
        return {}
    return {
        "name": "names a folder, so it should be up to 64 letters and digits, "
        "with only spaces, dots and dashes between them"
    }


def name_problem(name: str, statuses: Sequence[Status], project: Path) -> dict[str, str]:
    if problem := form_problem(name):
        return problem
    if name.casefold() in {status.name.casefold() for status in statuses}:
        return {"name": f"there is already a run named {name!r}"}
    if name.casefold() in {status.sweep.casefold() for status in statuses if status.sweep}:
        return {"name": f"there is already a sweep named {name!r}"}
    if name.casefold() in map(str.casefold, recipe_names(project)):
        return {"name": f"there is already a reward recipe named {name!r}"}
    return {}
