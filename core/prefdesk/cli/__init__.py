"""The commands that need no window. Each loads when it is called, to keep the start short."""

from importlib import import_module
from itertools import chain

import click

from prefdesk.cli.common import ErrorReportingCommand

_MODULES = {
    "importing": ("import",),
    "export": ("export",),
    "data": ("stats", "settings"),
    "erasing": ("withdraw", "erase"),
    "origin": ("set-origin",),
    "sync": ("sync", "bundle"),
    "team": ("team",),
    "study.design": ("design",),
    "study.rubrics": ("rubrics", "ask-rubrics", "submit-rubric", "review-rubric"),
    "study.batches": ("batches", "new-batch", "batch", "hand-on"),
    "quality": ("quality",),
    "study.feedback": ("inbox", "reply", "return"),
    "study.teach": ("teach",),
    "study.report": ("report",),
    "backups": ("backups", "restore"),
    "runs": ("recipes", "run", "runs", "score", "export-model"),
    "sweeps": ("sweep", "results"),
    "evaluation": ("evaluate", "evaluation"),
    "reward_evaluation": ("evaluate-reward",),
    "trusting": ("trust",),
    "slurm": ("slurm",),
    "steering": ("pause", "resume", "stop", "change", "fork", "retrain", "send"),
    "remote_runs": ("share-run",),
    "housekeeping": (
        *("queue", "rename", "note", "keep"),
        *("delete", "deleted", "undelete", "purge", "export-curves"),
    ),
    "tracking": ("track",),
    "machine": ("check", "join", "doctor"),
    "plugins": ("plugins",),
    "training": ("setup-training", "fetch-wheels", "fetch-models"),
}
# For the help. Any other command is about a project and its labels.
_HEADINGS = {
    "Studies": (
        "study.design",
        "study.batches",
        "study.teach",
        "study.feedback",
        "study.rubrics",
        "study.report",
    ),
    "Runs": ("runs", "sweeps", "evaluation", "reward_evaluation", "trusting"),
    "Steering a run": ("steering", "remote_runs"),
    "Looking after runs": ("housekeeping", "tracking"),
    "Checks and set-up": ("machine", "plugins", "training", "slurm"),
}


class Commands(ErrorReportingCommand):
    """The `prefdesk` command group, which imports a command's module only when it is needed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        for module in _MODULES:
            self._load(module)
        return super().list_commands(ctx)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands:
            # For an unknown name all are loaded, so that click can say which was meant.
            for module in [m for m, names in _MODULES.items() if cmd_name in names] or _MODULES:
                self._load(module)
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By subject, and with whole sentences, where click would cut them at the margin."""
        groups = {
            heading: [name for module in modules for name in _MODULES[module]]
            for heading, modules in _HEADINGS.items()
        }
        rest = [x for x in self.list_commands(ctx) if x not in chain(*groups.values())]
        for heading, names in ({"Projects and labels": rest} | groups).items():
            with formatter.section(heading):
                formatter.write_dl([(x, self.commands[x].get_short_help_str(200)) for x in names])

    def _load(self, module: str) -> None:
        for found in vars(import_module(f"{__name__}.{module}")).values():
            if isinstance(found, click.Command):
                self.add_command(found)
