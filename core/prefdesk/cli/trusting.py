"""The command `trust`."""

import re
from pathlib import Path

import click

from prefdesk.cli.common import json_option, print_json
from prefdesk.errors import PrefdeskError
from prefdesk.judges.server import server_address
from prefdesk.judges.server_keys import give_key
from prefdesk.store.store import is_project
from prefdesk.system import trust as trusted
from prefdesk.system.network_paths import network_path
from prefdesk.system.settings import load_settings
from prefdesk.system.subprocesses import KEY_VARIABLE

_MODULE_AND_ID = re.compile(r"[\w.]{2,}:[\w./-]+")


@click.command()
@click.argument("file", metavar="[FILE|FOLDER|ADDRESS|TRACKER]", required=False)
@click.option("--key", is_flag=True, help=f"The key in {KEY_VARIABLE} is for this server.")
@click.option("--forget", is_flag=True, help="Stop trusting it.")
@click.option(
    "--replies/--no-replies",
    default=None,
    help="Whether reward terms may run the code and queries that a model writes.",
)
@json_option
def trust(file: str | None, key: bool, forget: bool, replies: bool | None, as_json: bool) -> None:
    """Let projects use a server, a tracker, a Python file, a folder or models' replies here."""
    if file is None and (forget or (replies is None and not as_json)):
        raise click.UsageError("Give a FILE, a FOLDER, an ADDRESS, --replies or --no-replies.")
    if key and (forget or "://" not in (file or "")):
        raise click.UsageError("--key goes with the ADDRESS of a server to trust.")
    if replies is not None:
        trusted.allow_replies(replies)
        message = f"Reward terms may {'now' if replies else 'not'} run what a model writes."
        click.echo(message, err=as_json)
    if file is not None:
        click.echo(_forget(file) if forget else _trust(file, key), err=as_json)
    if as_json:
        settings = load_settings()
        lists = {"servers": settings.trusted_servers, "code": settings.trusted_code}
        lists |= {"data": settings.trusted_data, "projects": settings.trusted_projects}
        lists["trackers"] = settings.trusted_trackers
        print_json(lists | {"replies": settings.run_replies})


def _trust(name: str, with_key: bool) -> str:
    if name in trusted.SENDING_TRACKERS:
        trusted.trust("tracker", name)
        return f"Runs whose recipe asks for it may now send their curves and settings to {name}"
    if "://" in name:
        server = server_address(name)
        if with_key:
            give_key(server)
        trusted.trust("server", server)
        return f"Projects may now send tasks to {server}" + (", with this key" if with_key else "")
    remote = network_path(name)
    path = Path(name).expanduser().resolve()
    if remote:
        trusted.trust("data", remote)
        if not path.is_file() and not is_project(path):
            return f"Runs may now read {remote}"
    if not path.exists() and _MODULE_AND_ID.fullmatch(name):
        trusted.trust("module", name)
        return f"Runs may now import {name}"
    if is_project(path):
        trusted.trust("project", str(path))
        return (
            f"The replies and tests of {path} may now be run, and its links followed. "
            "Servers and files are trusted singly"
        )
    if path.is_dir():
        trusted.trust("data", str(path))
        return f"Runs may now read {path} as an environment's data"
    return f"Runs and reward recipes may now use {trusted.trust_file(Path(name))}"


def _forget(name: str) -> str:
    stored = server_address(name) if "://" in name else str(Path(name).expanduser().resolve())
    if not (trusted.forget(stored) or trusted.forget(network_path(name) or name)):
        raise PrefdeskError(f"{name} is not trusted. `prefdesk trust --json` lists what is")
    return f"{name} is no longer trusted"
