"""The commands `stats` and `settings`."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import assignments, json_option, print_json, project_argument
from prefdesk.domain.content import Json, to_json
from prefdesk.errors import BadInput, suggest
from prefdesk.labeling.evidence.fields import unblinding_warning
from prefdesk.store.queries.task_fields import field_names, tasks_with_field
from prefdesk.store.store import Store


@click.command()
@project_argument
@json_option
def stats(project: Path, as_json: bool) -> None:
    """Count what a project holds."""
    with Store(project) as store:
        counts = store.stats()
    if as_json:
        print_json(counts)
        return
    for key, value in counts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{name} {number:,}" for name, number in value.items()) or "none"
        click.echo(f"{key:<13} {value:,}" if isinstance(value, int) else f"{key:<13} {value}")


@click.command()
@project_argument
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Lists take commas.")
@json_option
def settings(project: Path, changes: Sequence[str], as_json: bool) -> None:
    """Show or change what a project's annotators are asked for."""
    values = setting_changes(changes)
    with Store(project) as store:
        project_settings = store.change_project_settings(values).dump()
        if "show" in values:
            _warn_of_fields(store, project_settings["show"])
    if as_json:
        print_json(project_settings)
    else:
        print_settings(project_settings)


def setting_changes(given: Sequence[str]) -> Json:
    """From each `--set KEY=VALUE`. A list of names takes commas, and a list of tables JSON."""
    values: Json = {}
    for key, text in assignments(given, "--set").items():
        if key in ("tags", "rubrics", "show", "require", "strengths"):
            values[key] = [item.strip() for item in text.split(",") if item.strip()]
        elif key in ("questions", "tag_definitions"):
            try:
                values[key] = json.loads(text or "[]")
            except (ValueError, RecursionError) as error:
                raise BadInput(f"'{key}' should be a list in JSON: {error}") from None
        else:
            values[key] = text
    return values


def print_settings(project_settings: Json) -> None:
    for key, value in project_settings.items():
        text = str(value)
        if isinstance(value, list):
            has_tables = any(isinstance(item, dict) for item in value)
            text = "\n".join(map(to_json, value)) if has_tables else ", ".join(value)
        first, *more = (text.lower() if isinstance(value, bool) else text).split("\n")
        if len(key) > 13 and first:  # too long for its column
            first, more = "", [first, *more]
        for name, line in [(key, first), *(("", line) for line in more)]:
            click.echo(f"{name:<13} {line}".rstrip())


def _warn_of_fields(store: Store, show: Sequence[str]) -> None:
    """A field may be named before its tasks are imported, so neither is an error."""
    if warning := unblinding_warning(show):
        click.echo(warning, err=True)
    for name in show:
        if not (tasks_with_field(store, name) or tasks_with_field(store, name.rpartition(".")[2])):
            known = field_names(store)
            advice = f": {suggest(name, known)}" if known else ""
            click.echo(f"No task has a field {name!r} yet{advice}", err=True)
