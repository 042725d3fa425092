"""The public names, one to a line. `python tests/releases/surface.py` adds new ones to the list."""

import inspect
from dataclasses import fields, is_dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, get_args, get_origin

import click

import prefdesk
from prefdesk import plugins
from prefdesk.api import Reward
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.formats.write.known import FORMATS
from prefdesk.recipes.files import listed_recipes
from prefdesk.recipes.method import METHODS
from prefdesk.rewards.recipe import COMBINE, standalone_terms
from prefdesk.rewards.terms.base import TERMS
from prefdesk.system.settings import Settings
from prefdesk_app.main import main

LIST = Path(__file__).with_name("surface.txt")


def listed():
    return set(LIST.read_text(encoding="utf-8").splitlines())


def present():
    lines = [*_python(), *_plugins(), *_commands()]
    lines += [f"recipe {name}" for name in listed_recipes()]
    lines += [f"format {name}" for name in FORMATS]
    lines += [f"reward {name}" for name in standalone_terms()]
    lines += _with_choices("reward: combine", COMBINE)
    models = {"project setting": ProjectSettings, "user setting": Settings}
    models |= {f"method {name}": method.recipe_class for name, method in METHODS.items()}
    models |= {f"term {name}": model for name, model in TERMS.items()}
    for title, model in models.items():
        for key, field in model.model_fields.items():
            lines += _with_choices(f"{title}: {key}", _choices(field.annotation))
    return set(lines)


def _python():
    for name, thing in (
        {n: getattr(prefdesk, n) for n in prefdesk.__all__} | {"Reward": Reward}
    ).items():
        if inspect.isfunction(thing):
            yield from _function(name, thing)
            continue
        yield f"python {name}"
        for part, method in inspect.getmembers(thing):
            if inspect.isfunction(method) and (part[0] != "_" or part in ("__enter__", "__exit__")):
                yield from _function(f"{name}.{part}", method)


def _plugins():
    for name in (*plugins.__all__, *chain(*plugins._EXPORTS.values())):
        thing = getattr(plugins, name) if name in plugins.__all__ else None  # the rest need torch
        if name.startswith("register_"):
            yield from _function(f"plugins.{name}", thing)
            continue
        yield f"python plugins.{name}"
        if is_dataclass(thing):
            yield from (f"python plugins.{name}: {field.name}" for field in fields(thing))


def _function(name, function):
    """A new argument that callers must give changes the first line."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    loose = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
    needed = [p.name for p in parameters if p.default is p.empty and p.kind not in loose]
    yield f"python {name}({', '.join(needed)})"
    for place, p in enumerate(parameters):
        where = p.kind.description + f" {place}" * (p.kind < p.VAR_POSITIONAL)
        default = "" if p.default is p.empty else f" = {p.default!r}"
        yield f"python {name}: {p.name}{default} ({where})"


def _commands():
    for name in main.list_commands(None):
        parameters = main.commands[name].params
        needed = [p.opts[-1] for p in parameters if p.required]
        yield " ".join(["command", name, *needed])
        for p in parameters:
            choices = p.type.choices if isinstance(p.type, click.Choice) else ()
            for spelling in (*p.opts, *p.secondary_opts):
                yield from _with_choices(f"command {name}: {spelling}", choices)


def _choices(kind):
    if get_origin(kind) is Literal:
        return get_args(kind)
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _with_choices(line, choices):
    return [line, *(f"{line} = {choice}" for choice in choices)]


if __name__ == "__main__":
    names = present() | (listed() if LIST.exists() else set())
    LIST.write_text("\n".join(sorted(names)) + "\n", encoding="utf-8", newline="\n")
