"""The command `track`."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import click

from prefdesk.cli.common import project_argument, project_folder
from prefdesk.recipes.keys.common import TrackerName
from prefdesk.runs.trackers.afterwards import send_ended_run


@click.command()
@project_argument
@click.argument("name")
@click.option(
    "--to",
    "trackers",
    type=click.Choice(get_args(TrackerName)),
    multiple=True,
    help="A tracker. Default: those of the run's `report_to`.",
)
def track(project: Path, name: str, trackers: Sequence[str]) -> None:
    """Send an ended run's curves and settings to a tracker that lacks them."""
    reached = send_ended_run(project_folder(project), name, trackers)
    click.echo(f"Sent {name} to {' and '.join(reached)}", err=True)
