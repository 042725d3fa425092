"""Whether an item's images and clips can be shown. No message here names a file or an address.

A path often holds the name of the model that made the file, which an annotator must not see.
"""

from collections.abc import Iterable
from pathlib import Path

from prefdesk.domain.media_kinds import MEDIA_KINDS
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.files import unreadable
from prefdesk.store.media import ABSENT, is_remote, stored_file


def check_present(media: Path, name: str, noun: str) -> None:
    """Raises unless the file is there. It is not opened."""
    if name.startswith(ABSENT):
        raise PrefdeskError(f"This {noun}'s file was not found when it was imported.")
    if is_remote(name):
        raise PrefdeskError(f"This {noun} is on the web, and is never fetched.")
    with unreadable(noun):
        stored_file(media, name).stat()


def check_all_present(media: Path, steps: Iterable[Step]) -> None:
    for part in (part for step in steps for part in step.parts if part.media):
        check_present(media, part.media, MEDIA_KINDS[part.kind].nouns[0])


def check_readable(media: Path, trajectory: Trajectory) -> None:
    """Raises unless its files are there, and the one that is shown can be decoded."""
    check_all_present(media, trajectory.steps)
    if kind := trajectory.shown_kind:
        kind.check.load()(media, trajectory)
