"""A sweep's grid: reading its values, and checking each of their combinations."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from prefdesk.domain.content import Json, to_json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.keys.common import Recipe

MAX_RUNS = 256

Grid = Mapping[str, Iterable[Any]]

_VALUE = re.compile(
    r"""\s*(?: "(?P<double>[^"]*)" | '(?P<single>[^']*)'
             | (?P<bare> \[[^\]]*\] | [^,"'\[\s][^,]*? )
        )\s*(?:,|\Z)""",
    re.VERBOSE,
)


def split_values(text: str) -> list[str]:
    """The values between commas. A list in brackets is one value, and so is a text in quotes."""
    values = []
    place = 0
    while place < len(text) or text.endswith(","):
        found = _VALUE.match(text, place)
        if found:
            values.append(found[found.lastgroup or 0])
            place = found.end()
        elif text[place:].lstrip()[:1] in ("", ","):
            raise PrefdeskError('has a comma with no value. Write "" to leave the key unset')
        else:
            raise PrefdeskError(
                f"a quote or bracket is not closed at the end of its value: {text[place:][:40]}"
            )
    return values


def read_grid(typed: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """From keys, each with its values as they were typed."""
    grid: dict[str, list[str]] = {}
    problems = {}
    for key, text in typed:
        if key in grid:
            problems[key] = "is in the grid twice: give all its values together"
        try:
            grid[key] = split_values(text.strip())
        except PrefdeskError as error:
            problems[key] = str(error)
    if problems:
        raise BadFields(problems)
    return grid


def combinations(grid: Grid, changes: Mapping[str, Any]) -> list[Json]:
    """Each choice of one value for every key. The last key varies fastest."""
    if not grid:
        raise BadFields({"grid": "needs a key to vary"})
    values = {}
    problems = {}
    for key, given in grid.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            problems[key] = f"should be a list of values, not {given!r:.60}"
            continue
        values[key] = list(itertools.islice(given, MAX_RUNS + 1))
        if key in changes:
            problems[key] = "is both in the grid and set for every run: give it once"
        elif not values[key]:
            problems[key] = "has no values"
        elif len(values[key]) > MAX_RUNS:
            problems[key] = f"has too many values: a sweep has at most {MAX_RUNS} runs"
        elif repeated := [x for n, x in enumerate(values[key]) if x in values[key][:n]]:
            problems[key] = f"has the value {value_text(repeated[0])} twice"
    if problems:
        raise BadFields(problems)
    size = math.prod(map(len, values.values()))
    if size > MAX_RUNS:
        raise BadFields({"grid": f"makes {size:,} runs, and a sweep has at most {MAX_RUNS}"})
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def one_at_a_time(points: Sequence[Json]) -> list[Json]:
    """The first combination, and those that differ from it in one key. They have every value."""
    return [each for each in points if sum(each[key] != points[0][key] for key in each) <= 1]


def check_combinations(
    points: Sequence[Json], changes: Mapping[str, Any], check: Callable[[Json], Recipe]
) -> list[Recipe]:
    """Each combination's recipe. Raises BadFields with the first fault of every key."""
    recipes = []
    faults: dict[str, list[tuple[Json, str]]] = {}
    for point in points:
        try:
            recipes.append(check({**changes, **point}))
        except BadFields as error:
            for key, why in error.problems.items():
                faults.setdefault(key, []).append((point, why))
    if faults:
        raise BadFields({key: _fault(found, points) for key, found in faults.items()})
    _refuse_bracketed(points, recipes)
    _refuse_repeats(points, recipes)
    return recipes


def value_text(value: Any) -> str:
    """A setting, as `--grid` takes it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(value_text, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    return '""' if value in ("", None) else str(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in settings.items())


def _fault(found: Sequence[tuple[Json, str]], points: Sequence[Json]) -> str:
    """The first reason, with the values that bring it about unless every combination has it."""
    point, why = found[0]
    alike = [each for each, reason in found if reason == why]
    causes = {
        key: value
        for key, value in point.items()
        if all(each[key] == value for each in alike) and any(each[key] != value for each in points)
    }
    return f"{why} (with {settings_text(causes)})" if causes else why


def _refuse_bracketed(points: Sequence[Json], recipes: Sequence[Recipe]) -> None:
    """`model=[a,b]` would be one run, of a model that has this name."""
    for key, value in points[0].items():
        is_alone = all(point[key] == value for point in points)
        if (
            is_alone
            and re.fullmatch(r"\[.*,.*\]", str(value))
            and getattr(recipes[0], key) == value
        ):
            raise BadFields({key: "takes no list: give its values without the brackets"})


def _refuse_repeats(points: Sequence[Json], recipes: Sequence[Recipe]) -> None:
    """By the checked recipes, in which 1e-4 is 0.0001 and a folder has one name."""
    seen: dict[str, Json] = {}
    for point, recipe in zip(points, recipes, strict=True):
        first = seen.setdefault(to_json(recipe.dump()), point)
        for key in (key for key in point if point[key] != first[key]):
            one, other = value_text(first[key]), value_text(point[key])
            raise BadFields({key: f"{one} and {other} would make the same run"})
