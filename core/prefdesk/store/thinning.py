"""Which automatic backups to keep. It goes by their numbers, so no clock can mislead it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from prefdesk.files import clear_away
from prefdesk.store.backup_names import AUTOMATIC, Named
from prefdesk.store.backups import LAST_RECORD, backup_files, peek
from prefdesk.store.read_only import size_or_zero

_DENSITIES = (6, 4, 2, 1)
_FEWEST = 2
_SHARE_OF_ROOM = 0.25


def is_kept(number: int, newest: int, density: int) -> bool:
    """The last `density`, every second one of twice as many, every fourth of four times..."""
    return newest - number < density * (number & -number)


def chosen(sizes: dict[int, int], room: float) -> set[int]:
    """Of the backups with these numbers and sizes, the densest choice that fits."""
    numbers = sorted(sizes, reverse=True)
    for density in _DENSITIES:
        kept = [n for n in numbers if n in numbers[:_FEWEST] or is_kept(n, numbers[0], density)]
        if sum(sizes[n] for n in kept) <= room:
            break
    while len(kept) > _FEWEST and sum(sizes[n] for n in kept) > room:
        kept.pop()
    return set(kept)


def thin(project: Path) -> None:
    """Call it only when the newest backup has just been verified."""
    everything = backup_files(project)
    automatic = [named for named in everything if named.why == AUTOMATIC]
    sizes = {named.number: size_or_zero(named.path) for named in automatic}
    numbers = chosen(
        sizes, (shutil.disk_usage(project).free + sum(sizes.values())) * _SHARE_OF_ROOM
    )
    spare = [named for named in automatic if named.number not in numbers]
    kept = [named for named in everything if named not in spare]
    for named in spare:
        if _is_held_by_any(named, kept):
            clear_away(named.path)
        else:
            kept.append(named)


def _is_held_by_any(backup: Named, others: Sequence[Named]) -> bool:
    """History only grows, so a backup that goes on from this one has all that this one has.

    A project that was emptied or replaced does not, and so never pushes out the old one's last.
    """
    last = peek(backup.path, LAST_RECORD)
    sql = "SELECT 1 FROM records WHERE clock = ? AND id = ?"
    return last is not None and any(peek(other.path, sql, *last) for other in others)
