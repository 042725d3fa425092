"""export."""

import io
import sys
from pathlib import Path

import click

from prefdesk.cli.common import ProgressLine, project_argument
from prefdesk.formats import exporting
from prefdesk.store.store import Store


@click.command()
@project_argument
@click.option(
    "--format", default="exchange", metavar="NAME", help=f"One of {', '.join(exporting.WRITERS)}."
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: standard output.")
@click.option("--history", is_flag=True, help="Add retracted and replaced judgements.")
def export(project: Path, format: str, output: Path | None, history: bool) -> None:
    """Write a project's tasks and judgements as JSON Lines."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    with Store(project) as store, ProgressLine() as line:
        report = exporting.export(
            store,
            output or sys.stdout,
            format,
            exporting.ExportOptions(history=history),
            progress=lambda done: line.show(f"{done:.0%}") if output else None,
        )
    if report.left_out:
        click.echo("\n  ".join([f"Left out of {format}:", *report.losses()]), err=True)
