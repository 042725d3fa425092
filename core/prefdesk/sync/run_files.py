"""The files by which runs are watched from other copies. `runs/remote/` gives them their meaning.

They are no records: each is replaced whole, and only its writer can make it again.
"""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from prefdesk.domain.content import content_id
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.store.store import COPY_FOLDER, Store
from prefdesk.sync.rights import inherit_rights, make_folder
from prefdesk.system.files import remove, replacing, unlinked

UPDATES = "runs"  # in a copy's folder: RUN-MARK.json
REQUESTS = "run-requests"  # the same: RUN.json
MAX_BYTES = 8_000_000
_DIGITS = 16
_NAME = re.compile(f"[0-9a-f]{{{_DIGITS}}}(-[0-9a-f]{{{_DIGITS}}})?\\.json")


def short_hash(value: object) -> str:
    return content_id(value)[:_DIGITS]


def erasure_mark(store: Store) -> str:
    """A hash of the erasures that the project knows. An update's name has its writer's."""
    rows = store.db.rows("SELECT id FROM records WHERE kind = 'erase'")
    return short_hash(sorted(name for (name,) in rows))


def files_in(folder: Path) -> list[Path]:
    """Plain files with our names. No link is followed, since others can write there."""
    with suppress(OSError):
        if not (folder.is_symlink() or folder.parent.is_symlink()):
            named = (path for path in folder.iterdir() if _NAME.fullmatch(path.name))
            return sorted(path for path in named if path.is_file() and not path.is_symlink())
    return []


def shared_files(shared: Path, kind: str, unrelated: Container[str] = ()) -> Iterator[Path]:
    """Every copy's `UPDATES` or `REQUESTS`, but for the copies of `unrelated` projects."""
    for copy in sorted(shared.glob(COPY_FOLDER + "[0-9a-f]" * 12)):
        if copy.name not in unrelated:
            yield from files_in(copy / kind)


def read_file(path: Path, most: int = MAX_BYTES) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(most + 1)
    if len(content) > most:
        raise BadInput(f"it has over {most:,} bytes")
    return content


def write_shared(path: Path, text: str) -> None:
    """Inside a copy's folder, and never the shared folder itself, which may be unmounted."""
    for folder in (path.parent.parent, path.parent):
        if folder.is_symlink():
            raise PrefdeskError(f"{folder} is a link, so nothing is written there")
        make_folder(folder)
    if path.is_symlink() or (path.exists() and not path.is_file()):
        path.unlink()
    with replacing(unlinked(path)) as stream:
        stream.write(text)
    inherit_rights(path)


def remove_outdated(store: Store, shared: Path, unrelated: Container[str]) -> list[str]:
    """Deletes the updates that were written without knowledge of an erasure, whoever wrote them.

    Their alarms and errors may quote a task without naming it, so no part of them can be kept.
    Gives a sentence for each that is still there.
    """
    ending = f"-{erasure_mark(store)}.json"
    problems = []
    for path in shared_files(shared, UPDATES, unrelated):
        if not path.name.endswith(ending):
            try:
                remove(path)
            except (PrefdeskError, OSError) as error:
                problems.append(f"{path} may still hold erased tasks: {describe(error)}")
    return problems
