"""run, runs, stop, score and trust."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import (
    ProgressLine,
    assignments,
    json_option,
    print_json,
    project_argument,
    project_folder,
)
from prefdesk.cli.data import map_option
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.formats.mapping import ColumnMap
from prefdesk.formats.reading import ReadOptions
from prefdesk.rewards.recipe import trust_file
from prefdesk.runs import control
from prefdesk.runs.folder import RunFolder, run_path
from prefdesk.runs.recipes import find_recipe
from prefdesk.runs.scoring import score_file
from prefdesk.runs.summary import progress_line, result_lines, state_line


@click.command()
@project_argument
@click.argument("recipe")
@click.option("--name", help="Default: the recipe's name and a number.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a recipe key.")
@click.option("--wait", is_flag=True, help="Show progress, and exit 1 unless the run ends well.")
@json_option
def run(
    project: Path, recipe: str, name: str | None, changes: Sequence[str], wait: bool, as_json: bool
) -> None:
    """Queue a run. RECIPE is sample, reward, grpo, judge, judge-tune or a TOML file."""
    keys = assignments(changes, "--set")
    folder = project_folder(project)
    try:
        name = control.queue_run(folder, find_recipe(recipe, folder), keys, name)
    except BadFields as error:
        raise PrefdeskError(f"{recipe} was not queued. {error}") from None
    click.echo(f"Queued {name}", err=as_json)
    status = None
    if wait:
        try:
            with ProgressLine(quiet_seconds=0) as line:
                status = control.wait_for_run(folder, name, lambda s: line.show(progress_line(s)))
        except KeyboardInterrupt:
            click.echo(f"\n{name} goes on. `prefdesk stop` ends it.", err=True)
            raise SystemExit(1) from None
    if as_json:
        print_json(control.run_json(folder, name))
    if status and status.state != "done":
        raise PrefdeskError(
            f"{name} {status.state}" + (f": {status.error}" if status.error else "")
        )
    if status and not as_json:
        _describe(folder, name)


@click.command()
@project_argument
@click.argument("name", required=False)
@json_option
def runs(project: Path, name: str | None, as_json: bool) -> None:
    """List the runs, or show one."""
    folder = project_folder(project)
    statuses = control.list_runs(folder)
    if name is not None and as_json:
        print_json(control.run_json(folder, name))
    elif name is not None:
        _describe(folder, name)
    elif as_json:
        print_json([control.status_json(status) for status in statuses])
    else:
        width = max((len(status.name) for status in statuses), default=0)
        lines = [f"{s.name:<{width}}  {s.method:<10} {state_line(s)}" for s in statuses]
        click.echo("\n".join(lines) or "No runs yet.")


@click.command()
@project_argument
@click.argument("name")
def stop(project: Path, name: str) -> None:
    """Stop a run. It keeps its curves and its model so far."""
    folder = project_folder(project)
    control.stop_run(folder, name)
    click.echo(f"{name}: {state_line(control.wait_for_run(folder, name))}")


@click.command()
@project_argument
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@map_option
@click.option("--units", is_flag=True, help="Add each token's, patch's or frame's score.")
def score(project: Path, name: str, file: Path, columns: Sequence[str], units: bool) -> None:
    """Score each trajectory of a file with a reward run or a reward recipe."""
    options = ReadOptions(ColumnMap(assignments(columns, "--map")), unlabeled=True)
    for line in score_file(project_folder(project), name, file, options, units=units):
        print_json(line)


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def trust(file: Path) -> None:
    """Let reward recipes run a Python file, as you, on this machine."""
    click.echo(f"Reward recipes may now run {trust_file(file)}")


def _describe(folder: Path, name: str) -> None:
    with RunFolder(run_path(folder, name)) as found:
        status = found.status()
        alarms = [f"Alarm at step {alarm['step']}: {alarm['text']}" for alarm in found.alarms()]
        lines = [f"{name}: {progress_line(status)}", status.error, *result_lines(status), *alarms]
        click.echo("\n".join([*filter(None, lines), f"Folder: {found.path}"]))
