"""The command `import`, and the options of every command that reads a user's file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from prefdesk.cli.common import (
    ProgressLine,
    assignments,
    json_option,
    print_json,
    project_argument,
)
from prefdesk.cli.console import expanded
from prefdesk.formats.read.batches import collect_garbage_rarely
from prefdesk.formats.read.importing import import_file
from prefdesk.formats.read.mapping.column_map import FIELDS, ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.read.report import ImportReport
from prefdesk.store.store import Store, made_if_needed

_PATH = click.Path(path_type=Path, readable=False)
values_option = click.option(
    "--values", multiple=True, metavar="VALUE=MEANING,...", help="What votes mean: 1=a,2=b,0=tie."
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them as one argument, `options`."""

    @click.option(
        "--map",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        help=f"Read a field from a column; FIELD==VALUE fixes it. Fields: {', '.join(FIELDS)}.",
    )
    @click.option("--part", metavar="NAME", help="A sheet, or a data set's split or subset.")
    @click.option("--encoding", metavar="NAME", help="Of a text file. Default: found from it.")
    @click.option(
        "--outside-media", is_flag=True, help="Take media from outside the file's own folder too."
    )
    @wraps(command)
    def with_options(
        columns: Sequence[str],
        part: str | None,
        encoding: str | None,
        outside_media: bool,
        **others: Any,
    ) -> None:
        named: dict[str, list[str]] = {}
        for text in columns:
            for field, column in assignments([text], "--map").items():
                named.setdefault(field, []).append(column)
        options = ReadOptions(ColumnMap.of(named, {}), part=part, encoding=encoding)
        command(options=replace(options, outside_media=outside_media), **others)

    return with_options


@click.command("import")
@project_argument
@click.argument("files", nargs=-1, required=True, type=_PATH)
@reading_options
@values_option
@click.option("--join", type=_PATH, metavar="FILE", help="Add a second file's columns to each row.")
@click.option("--on", metavar="COLUMN[=ITS_COLUMN]", help="The column to join them by.")
@click.option("--fetch", is_flag=True, help="Download media that the file gives by http address.")
@click.option("--unlabeled", is_flag=True, help="Leave the file's judgements out.")
@click.option("--skip-bad", is_flag=True, help="Take the good records of a file that has bad ones.")
@click.option("--include-erased", is_flag=True, help="Take a cleaned version of erased tasks.")
@click.option(
    "--replace", is_flag=True, help="Take its references and metadata where the project's differ."
)
@click.option("--swap", is_flag=True, help="Give each preference to the other side.")
@click.option(
    "--earlier",
    type=click.Choice(["replace", "keep"]),
    help="What becomes of an earlier import of the same file.",
)
@json_option
def import_files(
    project: Path,
    files: Sequence[Path],
    options: ReadOptions,
    values: Sequence[str],
    as_json: bool,
    **switches: Any,
) -> None:
    """Add files, folders or hf://OWNER/NAME to a project, making it if need be."""
    mapping = ColumnMap.of(options.columns.columns, value_meanings(values))
    options = replace(options, columns=mapping, together=tuple(expanded(files)), **switches)
    reports = []
    collect_garbage_rarely()
    with made_if_needed(project) as store:
        for path in options.together:
            reports.append(_import_one(store, path, options))
            click.echo(f"{path}: {reports[-1].summary()}", err=as_json)
            for line in reports[-1].problems + reports[-1].details():
                click.echo(f"  {line}", err=True)
    if as_json:
        added = {key: sum(report.added[key] for report in reports) for key in reports[0].added}
        skipped = sum(report.skipped for report in reports)
        print_json({"added": added, "skipped": skipped, "files": [asdict(r) for r in reports]})


def value_meanings(lists: Sequence[str]) -> dict[str, str]:
    """A value may itself hold a comma or an equals sign, as `A=B` does."""
    meanings = {}
    held = ""
    for part in (part for text in lists for part in text.split(",")):
        value, equals, meaning = (held + part).rpartition("=")
        held = "" if equals else f"{held}{part},"
        if equals:
            meanings[value] = meaning
    if held.strip(", "):
        raise click.UsageError(f"--values takes VALUE=MEANING, not {held[:-1]!r}")
    return meanings


def _import_one(store: Store, path: Path, options: ReadOptions) -> ImportReport:
    with ProgressLine() as line:
        return import_file(
            store, path, options, lambda done, _="": line.show(f"{path}: {done:.0%}")
        )
