"""The command `slurm`."""

from typing import Any

import click
import tomli_w

from prefdesk.cli.common import json_option, print_json
from prefdesk.system.launchers.slurm import profiles


@click.command()
@click.argument("name", required=False)
@click.option("--partition", help="Its partition, or several with commas.")
@click.option("--account", help="The account that jobs are charged to.")
@click.option("--time", help="One job's time limit, such as 4:00:00.")
@click.option("--gpus", metavar="N", help="GPUs on each node.")
@click.option("--gpu-type", help="Such as a100.")
@click.option("--nodes", metavar="N", help="Nodes for a policy run.")
@click.option("--cpus", metavar="N", help="CPUs for each process.")
@click.option("--memory", help="On each node, such as 64G.")
@click.option("--save-seconds", metavar="N", help="How long before the limit a run saves.")
@click.option("--setup", metavar="LINE", multiple=True, help="A line of Bash. Repeat for more.")
@click.option("--option", "options", multiple=True, help="For sbatch, such as --option=--qos=high.")
@click.option("--remove", is_flag=True, help="Remove the profile.")
@json_option
def slurm(name: str | None, remove: bool, as_json: bool, **values: Any) -> None:
    """List, make or change your Slurm profiles. An empty value restores a default."""
    changes = {key: value for key, value in values.items() if value not in (None, ())}
    if (changes or remove) and name is None:
        raise click.UsageError("Give the profile's NAME.")
    if remove and changes:
        raise click.UsageError("--remove goes with no other setting.")
    if name is not None:
        if remove:
            profiles.remove_profile(name)
        elif changes:
            profiles.save_profile(name, profiles.stored_profiles().get(name, {}) | changes)
        else:
            profiles.find_profile(name)
    stored = profiles.stored_profiles()
    shown = {name: stored[name]} if name and not remove else stored
    if as_json:
        print_json(shown)
    elif shown:
        click.echo(tomli_w.dumps({"slurm_profiles": shown}), nl=False)
    else:
        click.echo("You have no Slurm profile. To make one: prefdesk slurm NAME --gpus 1")
