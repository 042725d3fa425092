"""The code that this user lets runs execute. The list is the user's own, and is in no project."""

from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.settings import load_settings, update_settings


def trust_file(file: Path) -> Path:
    path = file.expanduser().resolve()
    if not path.is_file():
        raise PrefdeskError(f"{file} is not a file")
    update_settings(trusted_code=sorted({*load_settings().trusted_code, str(path)}))
    return path


def require_trusted(file: Path) -> Path:
    path = file.expanduser().resolve()
    if str(path) not in load_settings().trusted_code:
        raise PrefdeskError(
            f"{path} is code that you have not chosen on this machine. If you trust it, choose it "
            "in the window, or run `prefdesk trust` on it"
        )
    return path


def may_run_replies() -> bool:
    return load_settings().run_replies


def allow_replies(allowed: bool) -> None:
    update_settings(run_replies=allowed)


def require_replies_allowed() -> None:
    if not may_run_replies():
        raise PrefdeskError(
            "Running the code and queries that a model writes is turned off on this machine. "
            "Turn it on in the reward recipe's editor, or with `prefdesk trust --replies`"
        )
