"""The open project."""

import os
import weakref
from pathlib import Path
from typing import Self

from prefdesk.api.base import PathLike, with_its_plugins
from prefdesk.api.data import DataMethods
from prefdesk.api.evaluation import EvaluationMethods
from prefdesk.api.rewards import Reward, load_reward
from prefdesk.api.runs import RunMethods
from prefdesk.runs.state.folder import outside_model, reward_folder
from prefdesk.store.backup.scripts import ScriptBackups
from prefdesk.store.erasure.purge import finish_erasures
from prefdesk.store.store import Store


@with_its_plugins
class Project(DataMethods, RunMethods, EvaluationMethods):
    """An open project, for the thread that opened it. Get one from `open_project`."""

    def __init__(self, folder: PathLike, *, create: bool = False) -> None:
        self._store = Store(Path(folder), create=create)
        self.folder = self._store.folder
        finish_erasures(self._store)
        backups = ScriptBackups(self.folder)
        self._store.db.after_write = backups.note_write
        # Also for a script that ends without closing it.
        self._finish_backups = weakref.finalize(self, backups.finish)

    def close(self) -> None:
        try:
            self._finish_backups()
        finally:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def load_reward(self, name: str, *, device: str | None = None) -> Reward:
        """A reward run, or a SequenceClassification model's name or folder."""
        model = outside_model(self.folder, os.fspath(name))
        return load_reward(model or reward_folder(self.folder, name), device=device)


def open_project(folder: PathLike, *, create: bool = False) -> Project:
    return Project(folder, create=create)
