"""The `prefdesk` command: the core's commands, and those that open the window."""

import gc
from pathlib import Path

import click

from prefdesk.cli.common import project_argument, project_folder
from prefdesk.errors import PrefdeskError
from prefdesk.store.backup.listing import backup_files
from prefdesk.store.sqlite.connecting import Damaged
from prefdesk.system.logs import version
from prefdesk_app.program import Program

annotator_option = click.option("--annotator", metavar="NAME", help="Whose labels these are.")


@click.group(
    "prefdesk",
    cls=Program,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(version(), prog_name="prefdesk", message="%(prog)s %(version)s")
@click.pass_context
def main(context: click.Context) -> None:
    """Label preferences, train reward models and optimise policies.

    Without a command, opens the window.
    """
    if context.invoked_subcommand is None:
        _show(None, None)


@main.command("open")
@project_argument
@annotator_option
def open_project(project: Path, annotator: str | None) -> None:
    """Open a project's Label page."""
    try:
        project = project_folder(project)
    except Damaged:
        if not backup_files(project):  # with one, the window offers to restore it
            raise
    _show(project, annotator)


@main.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path))
@annotator_option
def demo(folder: Path | None, annotator: str | None) -> None:
    """Make the sample project and open it."""
    from prefdesk.demo import make_demo

    project = make_demo(folder)
    click.echo(f"The sample project is in {project}")
    _show(project, annotator)


def _show(project: Path | None, annotator: str | None) -> None:
    from prefdesk.setup.doctor import has_display

    if annotator is not None and not (annotator.strip() and annotator.isprintable()):
        raise click.UsageError("--annotator needs a name")
    if not has_display():
        raise PrefdeskError("there is no display to open the window on: DISPLAY is not set")
    gc.disable()  # imports leave little garbage, and the window collects by a timer
    try:
        # Here, so that the other commands work on a machine without Qt's libraries.
        from prefdesk_app.shell.application import run_window
    except ImportError as error:
        raise PrefdeskError(f"Qt cannot be loaded ({error}); see `prefdesk doctor`") from None
    run_window(project, annotator and annotator.strip())
