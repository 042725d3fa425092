"""What the commands share: errors, JSON output and progress."""

import errno
import json
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from prefdesk.cli.console import has_reader_left, prepare_streams, rewrite_line
from prefdesk.errors import PrefdeskError, describe
from prefdesk.store.backup.automatic import back_up_changes
from prefdesk.store.backup.listing import backup_files
from prefdesk.store.erasure.purge import finish_erasures_in
from prefdesk.store.sqlite.connecting import Damaged
from prefdesk.store.sqlite.read_only import fingerprint
from prefdesk.store.store import DATABASE, Store, is_project
from prefdesk.system.files import FULL, is_out_of_room
from prefdesk.system.plugins import naming_plugins, project_plugins

_PROJECT = "prefdesk.project"  # in click's context: its folder, and how its files looked at first


def _note_project(ctx: click.Context, _: click.Parameter, project: Path) -> Path:
    with suppress(RuntimeError):  # no such home folder, which the command itself will say
        ctx.meta[_PROJECT] = project, _fingerprint(project)
    ctx.find_root().with_resource(project_plugins(project))
    if ctx.command.name != "erase":  # which does so itself, and reports on it
        finish_erasures_in(project)
    return project


def _fingerprint(project: Path) -> object:
    return fingerprint(project.expanduser() / DATABASE)


project_argument = click.argument(
    "project", type=click.Path(path_type=Path, readable=False), callback=_note_project
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
force_option = click.option(
    "--force", is_flag=True, help="Replace a file that would be refused. Never a project's own."
)


class ErrorReportingCommand(click.Group):
    """A command group that turns our errors, and the system's, into a message and exit status 1.

    A command that changed its project is followed by a backup, even if it then failed.
    """

    def main(self, *arguments: Any, **options: Any) -> Any:
        prepare_streams()
        options["windows_expand_args"] = False
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with naming_plugins():
                return super().invoke(ctx)
        except (PrefdeskError, OSError) as error:
            if has_reader_left(error):
                raise OSError(errno.EPIPE, "") from error  # on which click ends quietly
            raise click.ClickException(describe(error) + _remedy(ctx, error)) from None
        finally:
            _back_up(ctx)


def _back_up(ctx: click.Context) -> None:
    project, before = ctx.meta.get(_PROJECT, (None, None))
    if not project or _fingerprint(project) == before or not is_project(project.expanduser()):
        return
    if problem := back_up_changes(project):
        click.echo(f"No backup was made: {problem}", err=True)


def _remedy(ctx: click.Context, error: Exception) -> str:
    project, _ = ctx.meta.get(_PROJECT, (None, None))
    if isinstance(error, Damaged) and project and backup_files(project):
        return (
            "\n`prefdesk check` names the newest good backup, and `prefdesk restore` restores it."
        )
    if isinstance(error, OSError) and is_out_of_room(error) and not error.filename:
        return f": {FULL}"
    return ""


def project_folder(project: Path) -> Path:
    with Store(project) as store:
        return store.folder


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, allow_nan=False))


def assignments(given: Iterable[str], option: str) -> dict[str, str]:
    pairs = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise click.UsageError(f"{option} takes NAME=VALUE, not {text!r}")
        pairs[key.strip()] = value.strip()
    return pairs


class ProgressLine:
    """Progress on standard error: rewritten in place on a terminal, and now and then in a log."""

    def __init__(self, quiet_seconds: float = 2) -> None:
        self._live = sys.stderr.isatty()
        self._text = ""
        self._due = time.monotonic() + (0 if self._live else quiet_seconds)

    def show(self, text: str) -> None:
        if text == self._text or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (0.1 if self._live else 2)
        if self._live:
            rewrite_line(text.ljust(len(self._text)))
        else:
            click.echo(text, err=True)
        self._text = text

    def clear(self) -> None:
        """Makes way for a line that stays."""
        if self._live and self._text:
            rewrite_line(" " * len(self._text))
            rewrite_line("")
            self._text = ""

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()
