"""The commands `sync` and `bundle`."""

import sys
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
from prefdesk.formats.write.pseudonymous_bundle import save_pseudonymous_bundle
from prefdesk.runs.audits.follow_up import sync_and_follow
from prefdesk.store.joining import forget_newcomer, is_newcomer
from prefdesk.store.store import Store, made_if_needed
from prefdesk.sync import exchange, naming
from prefdesk.sync.lab import look_at_lab
from prefdesk.sync.report import SyncReport
from prefdesk.system.settings import default_annotator, update_settings
from prefdesk.system.wording import count

_PATH = click.Path(path_type=Path, readable=False)


@click.command()
@project_argument
@click.argument("folder", required=False, type=_PATH)
@click.option("--once", is_flag=True, help="Do not make it the project's shared folder.")
@click.option("--move", is_flag=True, help="Make it the shared folder, in place of another.")
@click.option("--merge", is_flag=True, help="Become one with an unrelated project there, for good.")
@click.option("--refill", is_flag=True, help="Fill a folder again that has lost all its files.")
@click.option("--leave", is_flag=True, help="Stop syncing with the shared folder.")
@click.option("--mend", is_flag=True, help="Read every bundle again, to get lost media back.")
@click.option("--annotator", metavar="NAME", help="The name that you label under from now on.")
@json_option
def sync(
    project: Path,
    folder: Path | None,
    leave: bool,
    annotator: str | None,
    as_json: bool,
    **flags: bool,
) -> None:
    """Exchange work with a shared folder, or take a bundle. Makes the project if need be."""
    if leave and (folder or annotator or as_json or any(flags.values())):
        raise click.UsageError("--leave takes nothing else")
    if flags["move"] and (flags["once"] or not folder):
        raise click.UsageError("--move takes the new FOLDER, and not --once")
    if annotator is not None and not annotator.strip():
        raise click.UsageError("--annotator takes a name")
    with made_if_needed(project) if folder else Store(project) as store:
        if leave:
            _leave(project, store)
            return
        was_empty = not store.clock()
        report = _exchange(store, folder, flags)
        if folder and (lab := look_at_lab(folder.expanduser())).is_only_a_holder:
            report.notes.append(lab.way_to_join())
        click.echo(f"{folder or report.folder}: {report.summary()}", err=as_json)
        for note in report.notes:
            click.echo(f"  {note}", err=True)
        if annotator:
            _take_name(store, annotator.strip())
        elif report.received and (was_empty or flags["merge"]):
            _ask_name(store, can_ask=not as_json and _has_terminal())
    if as_json:
        print_json(report.as_json())
    if report.is_partial:
        raise PrefdeskError("\n  ".join(["Only partly synced", *report.problems()]))


def _exchange(store: Store, folder: Path | None, flags: dict[str, bool]) -> SyncReport:
    try:
        with ProgressLine() as line:
            return sync_and_follow(
                store, folder, lambda done, doing="": line.show(f"{doing}: {done:.0%}"), **flags
            )
    except (PrefdeskError, OSError):
        _warn_of_unsent(store)
        raise


def _leave(project: Path, store: Store) -> None:
    if not (folder := exchange.shared_folder(store)):
        raise PrefdeskError(f"{project} has no shared folder")
    _warn_of_unsent(store)
    exchange.set_shared_folder(store, None)
    click.echo(f"{project} no longer syncs with {folder}")


def _warn_of_unsent(store: Store) -> None:
    if unsent := exchange.unsent_labels(store):
        click.echo(f"Not sent to the team: {count(unsent, 'label')}", err=True)


def _ask_name(store: Store, *, can_ask: bool) -> None:
    name = default_annotator()
    if not is_newcomer(store) or not naming.needs_name(store, name):
        return
    if not can_ask:
        click.echo(
            f"  Someone else on the team may be called {name!r} too. The window will ask for your "
            "name, or give it with --annotator NAME",
            err=True,
        )
        return
    while True:
        name = click.prompt("The name to save your labels under", err=True).strip()
        question = f"The project has labels by {name!r}. Are they yours?"
        if name and (not naming.is_in_use(store, name) or click.confirm(question, err=True)):
            _take_name(store, name)
            return


def _take_name(store: Store, name: str) -> None:
    update_settings(annotator=name)
    forget_newcomer(store)


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


@click.command()
@project_argument
@click.option("-o", "--output", required=True, type=_PATH, help="Such as study.prefdesk.")
@click.option("--pseudonyms", is_flag=True, help="Replace the judges' names, for outsiders.")
@force_option
def bundle(project: Path, output: Path, pseudonyms: bool, force: bool) -> None:
    """Write all of a project's work as one file, which `sync` takes."""
    with Store(project) as store, ProgressLine() as line:
        save = save_pseudonymous_bundle if pseudonyms else exchange.save_bundle
        report = save(store, output, lambda done, _="": line.show(f"{done:.0%}"), force=force)
    click.echo(f"Wrote {count(report.sent, 'change')} to {output}")
    for note in report.notes:
        click.echo(f"  {note}", err=True)
