"""The command `report`."""

from dataclasses import asdict
from pathlib import Path

import click

from prefdesk.cli.common import (
    ProgressLine,
    force_option,
    json_option,
    print_json,
    project_argument,
)
from prefdesk.report.writing import ReportRequest, write_report
from prefdesk.store.store import Store

_FILE = click.Path(path_type=Path, readable=False)


@click.command()
@project_argument
@click.option("-o", "--output", type=_FILE, metavar="FILE", help="The report, as .html.")
@click.option("--hours", type=_FILE, metavar="FILE", help="Each annotator's hours, as .csv.")
@click.option("--names", is_flag=True, help="Give annotators' real names, not pseudonyms.")
@force_option
@json_option
def report(
    project: Path, output: Path | None, hours: Path | None, names: bool, force: bool, as_json: bool
) -> None:
    """Write a study's report as one web page, and each annotator's hours and items as CSV."""
    if not (output or hours or as_json):
        raise click.UsageError("Name a file: -o report.html, --hours hours.csv, or both")
    request = ReportRequest(output, hours, names, force)
    with Store(project) as store, ProgressLine() as line:
        written = write_report(store, request, lambda done, _="": line.show(f"{done:.0%}"))
    if as_json:
        print_json(asdict(written))
    else:
        how = "real names" if names else "pseudonyms"
        click.echo(f"Wrote {' and '.join(written.files)}, with {how}")
