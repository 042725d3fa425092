"""The command `share-run`, and what `runs`, `pause` and `stop` do for a run of another machine."""

from pathlib import Path

import click

from prefdesk.cli.common import json_option, print_json, project_argument, project_folder
from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.audits.follow_up import sync_and_follow
from prefdesk.runs.remote import sharing
from prefdesk.runs.remote.remote_runs import RemoteRun, request_end
from prefdesk.runs.remote.update import Action
from prefdesk.store.store import Store


@click.command("share-run")
@project_argument
@click.argument("name")
@click.option("--visible/--hidden", default=None, help="Whether other copies see the run.")
@click.option("--rollouts/--no-rollouts", default=None, help="Whether they see a sample of them.")
@click.option(
    "--outside-prompts/--no-outside-prompts",
    default=None,
    help="Whether that sample may have prompts that the project does not hold.",
)
@click.option("--control/--no-control", default=None, help="Whether they can pause or stop it.")
@json_option
def share_run(project: Path, name: str, as_json: bool, **choices: bool | None) -> None:
    """Show or change what other machines see of a run, and whether they can pause or stop it."""
    chosen = sharing.share_run(project_folder(project), name, **choices)
    print_json(chosen.as_json()) if as_json else click.echo(f"{name}: {chosen.sentence()}")


def remote_line(run: RemoteRun) -> str:
    asked = f" · asked to {run.request.action}" if run.request else ""
    return f"{run.update.summary}{asked} · {run.freshness}"


def describe_remote(run: RemoteRun) -> None:
    update = run.update
    lines = [
        f"{run.name}: {update.progress} · {run.freshness}",
        f"Run by {update.owner}, who {'lets' if update.control else 'does not let'} others "
        "pause or stop it",
        run.request and f"Asked to {run.request.action}, with no answer yet",
        update.note and f"Note: {update.note}",
        update.error,
        update.result,
        *(f"Audit at step {audit.step:,}: {audit.text}" for audit in update.audits),
        *(f"Alarm at step {alarm.step or 0:,}: {alarm.text}" for alarm in update.alarms),
        *(
            f"{'Next step' if each.step is None else f'Step {each.step:,}'}: {each.text}"
            for each in update.events
        ),
    ]
    click.echo("\n".join(line for line in lines if isinstance(line, str) and line))


def end_remote(folder: Path, run: RemoteRun, action: Action) -> None:
    """Sends the request, and does not wait for the other machine."""
    request_end(folder, run, action)
    try:
        with Store(folder) as store:
            report = sync_and_follow(store, None)
    except (PrefdeskError, OSError) as error:
        raise PrefdeskError(f"The request waits for a sync that works. {describe(error)}") from None
    for note in report.notes:
        click.echo(f"  {note}", err=True)
    click.echo(f"{run.name}: asked to {action}. It does so when {run.update.machine} next syncs")
