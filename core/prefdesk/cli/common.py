"""What the commands share: errors, JSON output and progress."""

import errno
import io
import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from prefdesk.errors import PrefdeskError, describe
from prefdesk.store.store import Store

project_argument = click.argument("project", type=click.Path(path_type=Path, readable=False))
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


class Commands(click.Group):
    """Turns our errors, and the system's, into a message and exit status 1."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (PrefdeskError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # the reader left, as `head` does; click ends quietly
            raise click.ClickException(describe(error)) from None


def project_folder(project: Path) -> Path:
    with Store(project, glance=True) as store:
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
    """On standard error: rewritten in place on a terminal, and now and then in a log."""

    def __init__(self, quiet_seconds: float = 2) -> None:
        self._live = sys.stderr.isatty()
        self._text = ""
        self._due = time.monotonic() + (0 if self._live else quiet_seconds)

    def show(self, text: str) -> None:
        if text == self._text or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + (0.1 if self._live else 2)
        padded = f"\r{text:<{len(self._text)}}" if self._live else text
        click.echo(padded, nl=not self._live, err=True)
        self._text = text

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._live and self._text:
            click.echo(f"\r{' ' * len(self._text)}\r", nl=False, err=True)
