"""The command `design`."""

from collections.abc import Sequence
from pathlib import Path

import click

from prefdesk.cli.common import force_option, json_option, print_json, project_argument
from prefdesk.cli.data import print_settings, setting_changes
from prefdesk.domain.content import Json
from prefdesk.labeling.descriptions import local_time
from prefdesk.labeling.form.design import Design, apply_design, read_design, save_design
from prefdesk.store.folder.outputs import Outputs, mark_as_input
from prefdesk.store.queries.form_versions import current_form, form_versions, labels_by_form
from prefdesk.store.store import Store
from prefdesk.system.wording import count

_FILE = click.Path(path_type=Path, dir_okay=False, readable=False)


@click.command()
@project_argument
@click.option("--load", type=_FILE, help="Replace the form, guidelines and rubrics by a file's.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Lists take commas.")
@click.option("--save", type=_FILE, help="Write the design to a TOML file.")
@force_option
@json_option
def design(
    project: Path,
    load: Path | None,
    changes: Sequence[str],
    save: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Show, change, save or load the design of the form, and list its versions."""
    values = setting_changes(changes)
    with Store(project) as store:
        loaded = read_design(load) if load else None
        if load:
            mark_as_input(load, store.folder)
        if save:
            Outputs(store.folder, "design", force).check(save.expanduser())
        if loaded:
            apply_design(store, loaded, values)
        else:
            store.change_project_settings(values)
        current = Design.of(store)
        if save:
            save_design(current, save, store.folder, force=force)
        version = current_form(store)
        labels = labels_by_form(store)
        versions = [
            {"version": v.id, "number": v.number, "at": v.at, "judgements": labels.get(v.id, 0)}
            for v in form_versions(store)
        ]
    for warning in current.warnings():
        click.echo(warning, err=True)
    if as_json:
        print_json({"version": version, "form": current.form(), "versions": versions})
    elif save:
        click.echo(f"Saved version {version} to {save}")
    else:
        print_settings(current.form())
        _print_versions(versions, version)


def _print_versions(versions: Sequence[Json], in_use: str) -> None:
    click.echo()
    for each in versions:
        about = f"Version {each['number']:<3} {each['version']}"
        since = local_time(each["at"]) or "the defaults"
        use = ", in use" if each["version"] == in_use else ""
        click.echo(f"{about}  {since:<16}  {count(each['judgements'], 'judgement')}{use}")
