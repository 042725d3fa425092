"""The commands `pause`, `resume`, `stop`, `change`, `fork`, `retrain` and `send`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import assignments, json_option, project_argument, project_folder
from prefdesk.cli.following import follow, follow_sweep, wait_option
from prefdesk.cli.remote_runs import end_remote
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.runs import steering
from prefdesk.runs.remote.remote_runs import find_remote
from prefdesk.runs.scheduler import queue
from prefdesk.runs.sent_rollouts import send_step
from prefdesk.runs.state.folder import read_status, run_path
from prefdesk.runs.summary import state_line
from prefdesk.runs.sweeps.steering import is_sweep, resume_sweep, stop_sweep
from prefdesk.system.wording import count

_name = click.argument("name")
_changes = click.option(
    "--set", "changes", multiple=True, metavar="KEY=VALUE", help="A recipe key, or weight.TERM."
)


@click.command()
@project_argument
@_name
def pause(project: Path, name: str) -> None:
    """Save a checkpoint and free the device, until the run or sweep is resumed."""
    _end(project_folder(project), name, pausing=True)


@click.command()
@project_argument
@_name
def stop(project: Path, name: str) -> None:
    """Stop a run, or all of a sweep. A run keeps its curves and its model so far."""
    _end(project_folder(project), name, pausing=False)


@click.command()
@project_argument
@_name
@wait_option
@json_option
def resume(project: Path, name: str, wait: bool, as_json: bool) -> None:
    """Go on with a paused, stopped, interrupted or failed run, from its newest checkpoint.

    With a sweep's name, all such runs of it go on.
    """
    folder = project_folder(project)
    if is_sweep(folder, name):
        follow_sweep(folder, name, resume_sweep(folder, name), wait=wait, as_json=as_json)
        return
    queue.resume_run(folder, name)
    follow(folder, name, wait=wait, as_json=as_json)


@click.command()
@project_argument
@_name
@_changes
def change(project: Path, name: str, changes: Sequence[str]) -> None:
    """Change a policy's learning_rate, kl_weight or weight.TERM, from its next step."""
    if not changes:
        raise click.UsageError("say what to change, as --set learning_rate=1e-5")
    try:
        text = steering.change_run(project_folder(project), name, assignments(changes, "--set"))
    except BadFields as error:
        raise PrefdeskError(f"{name} was not changed. {error}") from None
    click.echo(f"{text}, from its next step." if text else f"{name} has those values already.")


@click.command()
@project_argument
@_name
@click.option("--step", type=click.IntRange(0), help="Default: the newest checkpoint. 0 clones it.")
@click.option("--name", "new_name", help="Of the new run.")
@_changes
@wait_option
@json_option
def fork(
    project: Path,
    name: str,
    step: int | None,
    new_name: str | None,
    changes: Sequence[str],
    wait: bool,
    as_json: bool,
) -> None:
    """Queue a new run that goes on from a checkpoint, with changed settings."""
    folder = project_folder(project)
    keys = assignments(changes, "--set")
    try:
        made = steering.fork_run(folder, name, step, keys, new_name)
    except BadFields as error:
        raise PrefdeskError(f"{name} was not forked. {error}") from None
    follow(folder, made, wait=wait, as_json=as_json)


@click.command()
@project_argument
@_name
@click.option("--step", type=click.IntRange(0), help="Default: the one that audits liked best.")
@click.option(
    "--keep-changes/--drop-changes",
    default=None,
    help="Settings that were changed after that step. Default: ask, or with no terminal keep.",
)
@click.option("--yes", is_flag=True, help="Stop the run, if it is active, without asking.")
@wait_option
@json_option
def retrain(
    project: Path,
    name: str,
    step: int | None,
    keep_changes: bool | None,
    yes: bool,
    wait: bool,
    as_json: bool,
) -> None:
    """Retrain a policy's reward with the new labels, and go on from its best checkpoint."""
    folder = project_folder(project)
    plan = steering.plan_retrain(folder, name, step)
    status = read_status(run_path(folder, name))
    if status.active:
        click.echo(steering.retrain_warning(status, plan), err=True)
        if not yes and _can_ask():
            click.confirm("Stop it, and retrain?", abort=True, err=True)
    keep = _keeps_changes(plan, keep_changes)
    made = steering.retrain(folder, name, step, keep_changes=keep)
    rewards = ", ".join(made["rewards"])
    click.echo(f"Queued {rewards}, and then going on from step {made['step']:,}", err=as_json)
    follow(folder, made["run"], wait=wait, as_json=as_json)


@click.command()
@project_argument
@_name
@click.option("--step", type=click.IntRange(0), help="Default: the latest.")
def send(project: Path, name: str, step: int | None) -> None:
    """Put a step's rollouts at the front of the annotators' queue."""
    click.echo(f"Sent {count(send_step(project_folder(project), name, step), 'item')}")


def _keeps_changes(plan: steering.RetrainPlan, chosen: bool | None) -> bool:
    """Shows the changes that were made after the plan's step, and asks if nothing was chosen."""
    if not plan.later_changes:
        return True
    click.echo(f"Changed after step {plan.step:,}: {', '.join(plan.change_lines)}", err=True)
    if chosen is not None:
        return chosen
    if _can_ask():
        return click.confirm("Keep these changes?", default=True, err=True)
    click.echo("They are kept. --drop-changes goes on without them.", err=True)
    return True


def _can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _end(folder: Path, name: str, *, pausing: bool) -> None:
    if is_sweep(folder, name):
        names = stop_sweep(folder, name, pausing=pausing)
    elif remote := find_remote(folder, name):
        end_remote(folder, remote, "pause" if pausing else "stop")
        return
    else:
        queue.stop_run(folder, name, pausing=pausing)
        names = [name]
    for each in names:
        click.echo(f"{each}: {state_line(queue.wait_for_run(folder, each))}")
