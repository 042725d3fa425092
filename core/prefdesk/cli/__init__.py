"""The commands that need no window."""

from prefdesk.cli import data, machine, runs
from prefdesk.cli.common import Commands

COMMANDS = [
    data.import_files,
    data.export,
    data.stats,
    data.settings,
    runs.recipes,
    runs.run,
    runs.runs,
    runs.stop,
    runs.score,
    runs.export_model,
    runs.trust,
    machine.check,
    machine.join,
    machine.doctor,
]

__all__ = ["COMMANDS", "Commands"]
