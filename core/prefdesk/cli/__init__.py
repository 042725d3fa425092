"""The commands that need no window."""

from prefdesk.cli import (
    backups,
    data,
    export,
    housekeeping,
    importing,
    machine,
    quality,
    runs,
    steering,
    sync,
    team,
)
from prefdesk.cli.common import Commands

COMMANDS = [
    importing.import_files,
    export.export,
    data.stats,
    data.settings,
    *sync.COMMANDS,
    *team.COMMANDS,
    *quality.COMMANDS,
    *backups.COMMANDS,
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
