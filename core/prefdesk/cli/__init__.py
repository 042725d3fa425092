"""The commands that need no window."""

from prefdesk.cli import data, export, housekeeping, importing, machine, runs, steering
from prefdesk.cli.common import Commands

COMMANDS = [
    importing.import_files,
    export.export,
    data.stats,
    data.settings,
    runs.recipes,
    runs.run,
    runs.runs,
    steering.pause,
    steering.resume,
    steering.stop,
    steering.change,
    steering.fork,
    steering.retrain,
    steering.send,
    housekeeping.queue,
    housekeeping.rename,
    housekeeping.note,
    housekeeping.keep,
    housekeeping.delete,
    housekeeping.export_curves,
    runs.score,
    runs.export_model,
    runs.trust,
    machine.check,
    machine.join,
    machine.doctor,
]

__all__ = ["COMMANDS", "Commands"]
