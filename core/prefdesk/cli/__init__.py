"""The commands that need no window. Each loads when it is called, to keep the start short."""

from importlib import import_module

import click

from prefdesk.cli.common import Reporting

_MODULES = {
    "importing": ("import",),
    "export": ("export",),
    "data": ("stats", "settings"),
    "sync": ("sync", "bundle"),
    "team": ("team",),
    "quality": ("quality",),
    "backups": ("backups", "restore"),
    "runs": ("recipes", "run", "runs", "score", "export-model", "trust"),
    "steering": ("pause", "resume", "stop", "change", "fork", "retrain", "send"),
    "housekeeping": ("queue", "rename", "note", "keep", "delete", "export-curves"),
    "machine": ("check", "join", "doctor"),
    "training": ("setup-training", "fetch-wheels", "fetch-models"),
}


class Commands(Reporting):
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

    def _load(self, module: str) -> None:
        for found in vars(import_module(f"{__name__}.{module}")).values():
            if isinstance(found, click.Command):
                self.add_command(found)
