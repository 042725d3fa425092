"""import, export, stats and settings."""

import io
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from prefdesk.cli.common import (
    ProgressLine,
    assignments,
    json_option,
    print_json,
    project_argument,
)
from prefdesk.formats import exporting
from prefdesk.formats.importing import ImportReport, import_file
from prefdesk.formats.mapping import FIELDS, ColumnMap
from prefdesk.formats.reading import ReadOptions
from prefdesk.store.store import Store, made_if_needed

map_option = click.option(
    "--map",
    "columns",
    multiple=True,
    metavar="FIELD=COLUMN",
    help=f"Read a field from a column. Fields: {', '.join(FIELDS)}.",
)


@click.command("import")
@project_argument
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@map_option
@click.option("--values", metavar="VALUE=CHOICE,...", help="What votes mean: 1=a,2=b,0=tie.")
@click.option("--unlabeled", is_flag=True, help="Leave the file's judgements out.")
@click.option("--skip-bad", is_flag=True, help="Take the good records of a file that has bad ones.")
@json_option
def import_files(
    project: Path,
    files: Sequence[Path],
    columns: Sequence[str],
    values: str | None,
    unlabeled: bool,
    skip_bad: bool,
    as_json: bool,
) -> None:
    """Add files to a project, making it if need be."""
    meanings = assignments(values.split(",") if values else [], "--values")
    options = ReadOptions(ColumnMap(assignments(columns, "--map"), meanings), unlabeled, skip_bad)
    reports = []
    with made_if_needed(project) as store:
        for path in files:
            reports.append(_import_one(store, path, options))
            click.echo(f"{path}: {reports[-1].summary()}", err=as_json)
            for line in reports[-1].problems + reports[-1].notes:
                click.echo(line, err=True)
    if as_json:
        added = {key: sum(report.added[key] for report in reports) for key in reports[0].added}
        skipped = sum(report.skipped for report in reports)
        print_json({"added": added, "skipped": skipped, "files": [asdict(r) for r in reports]})


def _import_one(store: Store, path: Path, options: ReadOptions) -> ImportReport:
    with ProgressLine() as line:
        return import_file(store, path, options, lambda done: line.show(f"{path}: {done:.0%}"))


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
            history=history,
            progress=lambda done: line.show(f"{done:.0%}") if output else None,
        )
    if report.left_out:
        click.echo("\n  ".join([f"Left out of {format}:", *report.losses()]), err=True)


@click.command()
@project_argument
@json_option
def stats(project: Path, as_json: bool) -> None:
    """Count what a project holds."""
    with Store(project) as store:
        counts = store.stats()
    if as_json:
        print_json(counts)
        return
    for key, value in counts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{name} {number:,}" for name, number in value.items()) or "none"
        click.echo(f"{key:<13} {value:,}" if isinstance(value, int) else f"{key:<13} {value}")


@click.command()
@project_argument
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Lists take commas.")
@json_option
def settings(project: Path, changes: Sequence[str], as_json: bool) -> None:
    """Show or change what a project's annotators are asked for."""
    values: dict[str, object] = {}
    for key, text in assignments(changes, "--set").items():
        is_list = key in ("tags", "rubrics")
        values[key] = (
            [item.strip() for item in text.split(",") if item.strip()] if is_list else text
        )
    with Store(project) as store:
        brief = store.change_brief(values).dump()
    if as_json:
        print_json(brief)
        return
    for key, value in brief.items():
        click.echo(f"{key:<13} {', '.join(value) if isinstance(value, list) else value}".rstrip())
