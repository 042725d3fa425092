"""queue, rename, note, keep, delete and export-curves."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import json_option, print_json, project_argument, project_folder
from prefdesk.runs import curve_export, housekeeping
from prefdesk.runs.retention import RULES
from prefdesk.wording import count

_name = click.argument("name")


@click.command()
@project_argument
@click.argument("names", nargs=-1)
@json_option
def queue(project: Path, names: Sequence[str], as_json: bool) -> None:
    """List the queued runs in order, after moving any NAMES to the front."""
    order = housekeeping.reorder_queue(project_folder(project), names)
    print_json(order) if as_json else click.echo("\n".join(order) or "No run is queued.")


@click.command()
@project_argument
@_name
@click.argument("new_name")
def rename(project: Path, name: str, new_name: str) -> None:
    """Rename a run. The runs and reward recipes that use it follow."""
    housekeeping.rename_run(project_folder(project), name, new_name)
    click.echo(f"{name} is now {new_name}")


@click.command()
@project_argument
@_name
@click.argument("text")
def note(project: Path, name: str, text: str) -> None:
    """Set a run's note. An empty one removes it."""
    housekeeping.set_note(project_folder(project), name, text)


@click.command()
@project_argument
@_name
@click.argument("rule", type=click.Choice(list(RULES)))
def keep(project: Path, name: str, rule: str) -> None:
    """Set the rule for which checkpoints stay, and delete the others now."""
    removed = housekeeping.keep_checkpoints(project_folder(project), name, rule)
    click.echo(f"Deleted {count(len(removed), 'checkpoint')}")


@click.command()
@project_argument
@_name
def delete(project: Path, name: str) -> None:
    """Delete a run for good. Its replies and their labels stay in the project."""
    housekeeping.delete_run(project_folder(project), name)
    click.echo(f"Deleted {name}")


@click.command("export-curves")
@project_argument
@click.argument("names", nargs=-1, required=True)
@click.option("--format", "kind", type=click.Choice(list(curve_export.WRITERS)), default="csv")
@click.option("-o", "--output", type=click.Path(path_type=Path, readable=False), required=True)
def export_curves(project: Path, names: Sequence[str], kind: str, output: Path) -> None:
    """Write runs' curves and win rates, as a CSV file or a folder for TensorBoard."""
    curve_export.WRITERS[kind](project_folder(project), list(dict.fromkeys(names)), output)
    click.echo(f"Wrote {output}", err=True)
