"""The command `export`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from prefdesk.cli.common import (
    ProgressLine,
    assignments,
    force_option,
    json_option,
    print_json,
    project_argument,
)
from prefdesk.cli.console import data_stream
from prefdesk.formats.write import exporting
from prefdesk.store.queries.browse import JUDGEMENT_FILTERS, TASK_FILTERS, Filters
from prefdesk.store.store import Store
from prefdesk.system.wording import count

_FILTERS = ", ".join((*JUDGEMENT_FILTERS, *TASK_FILTERS, "query", "state", "split", "batch"))


@click.command()
@project_argument
@click.option(
    "--format",
    metavar="NAME",
    help=f"One of {', '.join(exporting.FORMATS)}. Default: by the file's ending, else exchange.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, readable=False),
    help="Its ending chooses the kind of file. Default: standard output.",
)
@click.option(
    "--filter", "filters", multiple=True, metavar="KEY=VALUE", help=f"Keep only these: {_FILTERS}."
)
@click.option("--consensus", is_flag=True, help="What the judges say together, for each origin.")
@click.option("--weighted", is_flag=True, help="A consensus that weighs judges by reliability.")
@click.option(
    "--model-labels", is_flag=True, help="In a training format, add models' judgements to people's."
)
@click.option(
    "--test-share",
    type=float,
    default=0,
    metavar="FRACTION",
    help="Write NAME-train and NAME-test, split by task.",
)
@click.option("--pseudonyms", is_flag=True, help="Replace the judges' names.")
@click.option("--history", is_flag=True, help="Add retracted and replaced judgements.")
@force_option
@json_option
def export(
    project: Path,
    format: str | None,
    output: Path | None,
    filters: Sequence[str],
    as_json: bool,
    **switches: Any,
) -> None:
    """Write a project's tasks and judgements, for Prefdesk or another tool."""
    if as_json and not output:
        raise click.UsageError("--json prints the report, so the data needs --output")
    wanted = assignments(filters, "--filter")
    if len(wanted) < len(filters):
        raise click.UsageError("--filter takes each key once")
    options = exporting.ExportOptions(filters=Filters.parse(wanted), **switches)
    with Store(project) as store, ProgressLine() as line:
        report = exporting.export(
            store,
            output or data_stream(),
            format,
            options,
            lambda done, _="": line.show(f"{done:.0%}") if output else None,
        )
    if as_json:
        printed = asdict(report)
        if not options.filters.split:
            del printed["leaked"]
        if not options.pseudonyms:
            del printed["name_notes"]
        print_json(printed)
    elif report.files:
        tested = f" ({report.test_lines:,} to test on)" if options.test_share else ""
        click.echo(f"Wrote {count(report.lines, 'row')}{tested} to {', '.join(report.files)}")
    if report.leaked:
        tasks = count(report.leaked, "task")
        click.echo(f"{tasks} here leaked into training; --test-share leaves them out", err=True)
    for note in report.name_notes:
        click.echo(note, err=True)
    if report.left_out:
        click.echo("\n  ".join(["Left out:", *report.losses()]), err=True)
