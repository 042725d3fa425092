"""The commands `sweep` and `results`."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import (
    assignments,
    force_option,
    json_option,
    print_json,
    project_argument,
    project_folder,
)
from prefdesk.cli.following import follow_sweep
from prefdesk.errors import BadFields, PrefdeskError, suggest
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.export.results import aligned, write_results
from prefdesk.runs.sweeps.grid import read_grid
from prefdesk.runs.sweeps.queueing import queue_sweep
from prefdesk.runs.sweeps.results import ResultsTable, results_table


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


@click.command()
@project_argument
@click.argument("names", nargs=-1)
@click.option("--means", is_flag=True, help="One row for the runs that differ only in their seed.")
@click.option("--sort", metavar="COLUMN", help="Rising, or for a result the best first.")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path, readable=False), help="Write it as CSV."
)
@force_option
@json_option
def results(
    project: Path,
    names: Sequence[str],
    means: bool,
    sort: str | None,
    output: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show the settings and held-out results of sweeps and runs, as a table.

    Without NAMES, it has every run.
    """
    folder = project_folder(project)
    table = results_table(folder, names, means=means)
    if sort is not None:
        table = _sorted(table, sort)
    if output:
        write_results(folder, table, output, force=force)
        click.echo(f"Wrote {output}", err=True)
    if as_json:
        print_json(table.as_json())
    elif not output:
        click.echo(aligned(table) if table.rows else "No runs yet.")


def _sorted(table: ResultsTable, title: str) -> ResultsTable:
    if title not in table.titles:
        raise PrefdeskError(f"The table has no column {title!r}: {suggest(title, table.titles)}")
    column = table.titles.index(title)
    return table.sorted_by(column, descending=table.best_first(column))
