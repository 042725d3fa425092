"""What the Run menu can do to a run of another machine."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.runs.remote.remote_runs import RemoteRun, request_end
from prefdesk.runs.remote.update import ACTIONS
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.runs.feed import RunFeed
from prefdesk_app.widgets.dialogs import confirm


def remote_handlers(page: QWidget, project: Path, feed: RunFeed, run: RemoteRun) -> Handlers:
    """Each asks first, since nothing on this machine can undo it."""
    update = run.update
    text = f"It does so when {update.machine} next syncs. It can be resumed only on that machine."
    return {
        f"{action}_run": partial(
            confirm,
            page,
            f"{action.capitalize()} {run.name}?",
            text,
            action.capitalize(),
            partial(feed.submit, partial(request_end, project, run, action)),
            is_final=True,
        )
        for action in ACTIONS
        if run.can(action)
    }
