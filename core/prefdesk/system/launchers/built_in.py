"""Registers Prefdesk's own launchers."""

from prefdesk.system.launchers import LAUNCHERS, LOCAL, SLURM
from prefdesk.system.launchers.local import LocalLauncher
from prefdesk.system.launchers.slurm.launcher import SlurmLauncher

LAUNCHERS.register(LOCAL, LocalLauncher)
LAUNCHERS.register(SLURM, SlurmLauncher)
