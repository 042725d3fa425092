"""The command `sweep`."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import assignments, json_option, project_argument, project_folder
from prefdesk.cli.following import follow_sweep
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.sweeps.grid import read_grid
from prefdesk.runs.sweeps.queueing import queue_sweep


@click.command()
@project_argument
@click.argument("recipe")
@click.option(
    "--grid",
    multiple=True,
    required=True,
    metavar="KEY=V1,V2",
    help="A key to vary. Put a list in [brackets], and a text with commas in quotes.",
)
@click.option("--name", help="Of the sweep, and with a number of its runs. Default: sweep-N.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="For every run.")
@click.option("--wait", is_flag=True, help="Report each run, and exit 1 unless all end well.")
@json_option
def sweep(
    project: Path,
    recipe: str,
    grid: Sequence[str],
    name: str | None,
    changes: Sequence[str],
    wait: bool,
    as_json: bool,
) -> None:
    """Queue a run for each combination of some keys' values.

    RECIPE is as for `prefdesk run`. If any combination is refused, none is queued.
    """
    typed = [pair for text in grid for pair in assignments([text], "--grid").items()]
    keys = assignments(changes, "--set")
    folder = project_folder(project)
    try:
        queued = queue_sweep(folder, find_recipe(recipe, folder), read_grid(typed), keys, name)
    except BadFields as error:
        raise PrefdeskError(f"No run of {recipe} was queued. {error}") from None
    follow_sweep(folder, queued.sweep, queued.runs, wait=wait, as_json=as_json)
