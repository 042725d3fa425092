"""What the window asks before a sync does more than exchange work with the team."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from prefdesk.sync.consent import Consent, Copied, Emptied, NeedsConsent, Unrelated
from prefdesk.wording import count
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.dialogs import Dialog, confirm

_MERGING = (
    "If you merge them, each gets all that the other has, and they cannot be parted again. To keep "
    "them apart, give each a folder of its own, or use File > Join a team."
)


def ask_consent(
    parent: QWidget,
    refusal: NeedsConsent,
    folder: Path,
    given: Consent,
    again: Callable[[Consent], object],
) -> None:
    """If the user agrees, calls `again` with what the sync lacked added to what was `given`."""
    if isinstance(refusal, Unrelated):
        ask_to_merge(parent, refusal.finding, lambda: again(replace(given, merge=True)))
        return
    if isinstance(refusal, Emptied):
        title, verb = "Fill the folder again?", "Fill it"
        text = (
            f"{folder} is empty now: the team's files are gone. If it is on a share or a stick, "
            "connect that and sync again. Fill it only if the files are lost for good."
        )
        given = replace(given, refill=True)
    elif isinstance(refusal, Copied):
        title, verb = "Share this copy?", "Share"
        text = (
            "This project folder is a copy, or was moved from another disk. If you share it, the "
            f"team in {folder} gets all of its labels, imports and settings."
        )
    else:
        title, verb = "Change the shared folder?", "Change"
        text = (
            f"From now on this project syncs with {folder}. Anyone who stays with the old folder "
            "no longer gets your labels, nor you theirs."
        )
        given = replace(given, move=True)
    confirm(parent, title, text, verb, lambda: again(given), is_final=True)


def ask_to_merge(parent: QWidget, finding: str, merge: Callable[[], object]) -> None:
    confirm(
        parent, "Merge two projects?", f"{finding}.\n\n{_MERGING}", "Merge", merge, is_final=True
    )


def unsent_title(labels: int) -> str:
    return f"{count(labels, 'label')} {'has' if labels == 1 else 'have'} not reached the team"


UNSENT_ADVICE = (
    "Your work is safe on this computer, and is sent the next time that the project is open and "
    "can sync."
)


def ask_to_close(parent: QWidget, labels: int, why: str, close: Callable[[], object]) -> None:
    dialog = Dialog(parent, unsent_title(labels))
    dialog.setMinimumWidth(480)
    reason = Label(f"{why or 'The shared folder does not answer'}.", "muted", wrap=True)
    dialog.lay_out(Label(UNSENT_ADVICE, wrap=True), reason, verb="Close anyway", cancel="Keep open")
    dialog.confirm.setDefault(False)
    dialog.accepted.connect(close)
    dialog.open()
