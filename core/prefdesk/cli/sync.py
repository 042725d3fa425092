"""sync and bundle."""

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
from prefdesk.errors import PrefdeskError
from prefdesk.formats.pseudonymous_bundle import save_pseudonymous_bundle
from prefdesk.store.store import Store, made_if_needed
from prefdesk.sync import exchange
from prefdesk.sync.lab import look_at_lab
from prefdesk.wording import count

_PATH = click.Path(path_type=Path, readable=False)
_NAMED = 10


@click.command()
@project_argument
@click.argument("folder", required=False, type=_PATH)
@click.option("--once", is_flag=True, help="Do not make it the project's shared folder.")
@click.option("--leave", is_flag=True, help="Stop syncing with the shared folder.")
@click.option("--mend", is_flag=True, help="Read every bundle again, to get lost media back.")
@json_option
def sync(
    project: Path, folder: Path | None, once: bool, leave: bool, mend: bool, as_json: bool
) -> None:
    """Exchange work with a shared folder, or take a bundle. Makes the project if need be."""
    if leave and (folder or once or mend or as_json):
        raise click.UsageError("--leave takes nothing else")
    with made_if_needed(project) if folder else Store(project) as store:
        if not (place := folder or exchange.shared_folder(store)):
            remedy = "" if leave else " yet: name one"
            raise PrefdeskError(f"{project} has no shared folder{remedy}")
        if leave:
            exchange.set_shared_folder(store, None)
            click.echo(f"{project} no longer syncs with {place}")
            return
        with ProgressLine() as line:
            report = exchange.sync(
                store,
                place,
                lambda doing, done: line.show(f"{doing}: {done:.0%}"),
                once=once,
                mend=mend,
            )
    if folder and (lab := look_at_lab(folder.expanduser())).is_only_a_holder:
        names = ", ".join(each.folder.name for each in lab.projects[:_NAMED])
        report.notes.append(f"To join a project in it, name that project's folder: {names}")
    click.echo(f"{place}: {report.summary()}", err=as_json)
    for problem in report.problems()[len(report.refused) :] + report.notes:
        click.echo(f"  {problem}", err=True)
    if as_json:
        print_json(asdict(report))
    if report.refused:
        raise PrefdeskError("\n".join(report.refused))


@click.command()
@project_argument
@click.option("-o", "--output", required=True, type=_PATH, help="Such as study.prefdesk.")
@click.option("--pseudonyms", is_flag=True, help="Replace the judges' names, for outsiders.")
@force_option
def bundle(project: Path, output: Path, pseudonyms: bool, force: bool) -> None:
    """Write all of a project's work as one file, which `sync` takes."""
    with Store(project) as store, ProgressLine() as line:
        save = save_pseudonymous_bundle if pseudonyms else exchange.save_bundle
        report = save(store, output, lambda _, done: line.show(f"{done:.0%}"), force=force)
    click.echo(f"Wrote {count(report.sent, 'change')} to {output}")
    for note in report.notes:
        click.echo(f"  {note}", err=True)
