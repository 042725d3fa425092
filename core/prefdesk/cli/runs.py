"""The commands `recipes`, `run`, `runs`, `score` and `export-model`."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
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
from prefdesk.cli.following import describe_run, describe_sweep, follow, wait_option
from prefdesk.cli.importing import reading_options
from prefdesk.cli.remote_runs import describe_remote, remote_line
from prefdesk.domain.content import Json
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.formats.read.options import ReadOptions
from prefdesk.recipes.catalogue import recipe_groups
from prefdesk.recipes.files import find_recipe
from prefdesk.runs.evaluation.queueing import queue_recipe
from prefdesk.runs.export import model
from prefdesk.runs.export.policy_files import POLICY_FILE
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.remote.remote_runs import find_remote, remote_runs
from prefdesk.runs.scheduler import preflight, queue
from prefdesk.runs.scheduler.run_names import free_name
from prefdesk.runs.scoring import score_file, scoring_servers
from prefdesk.runs.state.folder import read_statuses
from prefdesk.runs.summary import listed_state
from prefdesk.runs.sweeps.steering import is_sweep, sweep_runs


@click.command()
@json_option
def recipes(as_json: bool) -> None:
    """List the built-in recipes, and those of plugins."""
    groups = recipe_groups()
    if as_json:
        print_json(
            [
                {"name": source.name, "method": source.method, "group": heading}
                | {key: source.about(key) for key in ("title", "description")}
                for heading, sources in groups.items()
                for source in sources
            ]
        )
        return
    text = click.HelpFormatter()
    for heading, sources in groups.items():
        with text.section(heading):
            text.write_dl([(source.name, source.about("description")) for source in sources])
    click.echo(text.getvalue(), nl=False)


@click.command()
@project_argument
@click.argument("recipe")
@click.option("--name", help="Default: the recipe's name and a number.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a recipe key.")
@wait_option
@click.option("--estimate", is_flag=True, help="Say how much memory it needs, and queue nothing.")
@json_option
def run(
    project: Path,
    recipe: str,
    name: str | None,
    changes: Sequence[str],
    wait: bool,
    estimate: bool,
    as_json: bool,
) -> None:
    """Queue a run.

    RECIPE is a TOML file, or a name that `prefdesk recipes` lists, such as reward, dpo or grpo.
    """
    if estimate and wait:
        raise click.UsageError("--estimate queues nothing, so there is nothing to --wait for")
    keys = assignments(changes, "--set")
    folder = project_folder(project)
    if estimate:
        found = _estimate(folder, recipe, keys)
        print_json(found) if as_json else click.echo(found["sentence"])
        return
    try:
        name = queue_recipe(folder, find_recipe(recipe, folder), keys, name)
    except BadFields as error:
        raise PrefdeskError(f"{recipe} was not queued. {error}") from None
    follow(folder, name, wait=wait, as_json=as_json)


@click.command()
@project_argument
@click.argument("name", required=False)
@click.option("--remote", is_flag=True, help="List only the runs of other machines.")
@json_option
def runs(project: Path, name: str | None, remote: bool, as_json: bool) -> None:
    """List the runs, or show one run or sweep."""
    if remote and name is not None:
        raise click.UsageError("--remote takes no NAME. Name such a run as NAME@MACHINE")
    folder = project_folder(project)
    statuses = [] if remote else queue.list_runs(folder)
    if name is not None and is_sweep(folder, name):
        members = [queue.status_json(status) for status in sweep_runs(statuses, name)]
        print_json(members) if as_json else describe_sweep(folder, name)
    elif name is not None and (found := find_remote(folder, name)):
        print_json(found.as_json(detailed=True)) if as_json else describe_remote(found)
    elif name is not None and as_json:
        print_json(queue.run_json(folder, name))
    elif name is not None:
        describe_run(folder, name)
    elif as_json and remote:
        print_json([each.as_json() for each in remote_runs(folder)])
    elif as_json:
        print_json([queue.status_json(status) for status in statuses])
    else:
        rows = [(s.name, s.based_on or s.method, listed_state(s)) for s in statuses]
        rows += [
            (r.name, r.update.based_on or r.update.method, remote_line(r))
            for r in remote_runs(folder)
        ]
        width, wide = (max((len(row[n]) for row in rows), default=0) for n in (0, 1))
        lines = [f"{title:<{width}}  {kind:<{wide}}  {state}" for title, kind, state in rows]
        click.echo("\n".join(lines) or "No runs yet.")


@click.command()
@project_argument
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@reading_options
@click.option("--units", is_flag=True, help="Add each token's, patch's or frame's score.")
def score(project: Path, name: str, file: Path, options: ReadOptions, units: bool) -> None:
    """Score each trajectory of a file with a reward run, recipe or model."""
    options = replace(options, unlabeled=True)
    warned = []
    folder = project_folder(project)
    for notice in scoring_servers(folder, name):
        click.echo(notice, err=True)
    for line in score_file(folder, name, file, options, units=units):
        print_json(line)
        warned += line.get("warnings", ())
    for warning in dict.fromkeys(warned):
        click.echo(f"Warning, for {warned.count(warning):,} of the tasks: {warning}", err=True)


@click.command("export-model")
@project_argument
@click.argument("name")
@click.argument("folder")
@click.option("--merged", is_flag=True, help="A whole model, in place of an adapter.")
@click.option("--step", type=int, help="A checkpoint. Default: the final model.")
@json_option
def export_model(
    project: Path, name: str, folder: str, merged: bool, step: int | None, as_json: bool
) -> None:
    """Save a policy or a reward model, with its model card, in a new or empty folder."""
    home = project_folder(project)
    with closing(InferenceClient(home)) as inference, ProgressLine() as line:
        made = model.export_model(
            home,
            name,
            folder,
            inference,
            merged=merged,
            step=step,
            progress=lambda _, stage="": line.show(stage),
        )
    what = "a merged model" if merged else "an adapter"
    what = "a whole model" if made["merged"] and not merged else what
    what = "a control policy" if POLICY_FILE in made["files"] else what
    print_json(made) if as_json else click.echo(f"Exported {what} to {made['folder']}")
    if advice := model.bring_along_advice(made):
        click.echo(advice, err=True)


def _estimate(folder: Path, recipe: str, keys: Json) -> Json:
    source = find_recipe(recipe, folder)
    statuses = read_statuses(folder)
    try:
        checked = preflight.check_run(
            source, keys, free_name("", statuses, folder), statuses, folder
        )
    except BadFields as error:
        raise PrefdeskError(f"{recipe} cannot be estimated. {error}") from None
    with closing(InferenceClient(folder)) as inference:
        found: Json | None = inference.call("estimate", recipe=checked.dump())
    if found is None:
        raise PrefdeskError(f"There is no estimate of memory for a {checked.method} run.")
    return found
