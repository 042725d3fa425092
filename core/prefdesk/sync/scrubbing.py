"""Removing erased tasks from the bundles of a shared folder, whoever wrote them."""

import time
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.store.erasure.purge import Purged, has_just_failed, purge
from prefdesk.store.erasure.tombstones import has_erasures
from prefdesk.store.store import COPY_FOLDER, Store
from prefdesk.sync.bundle import scrub_bundle
from prefdesk.sync.report import SyncReport
from prefdesk.sync.rights import inherit_rights
from prefdesk.sync.run_files import remove_outdated
from prefdesk.sync.shared_folder import SharedFolder
from prefdesk.system.files import clear_away
from prefdesk.system.progress import Progress
from prefdesk.system.wording import count

_WHOLE_FOLDER = ""  # as a bundle's name: the folder has been gone through since the last tombstone
_ABANDONED_SECONDS = 60  # without a write, after which a half-written file has no writer


def spread_erasures(
    store: Store,
    share: SharedFolder,
    present: Mapping[str, str],
    report: SyncReport,
    progress: Progress,
    *,
    thorough: bool,
) -> None:
    """The end of a sync: purges the project, and then the folder, which has every tombstone by now.

    `present` are the bundles that the sync saw, with their stamps. A `thorough` call tries again
    what could not be rewritten.
    """
    if not has_erasures(store.db):
        return
    if thorough or not has_just_failed(store):
        report_purge(purge(store, progress), report)
    report.not_erased += _scrub_folder(store, share, present, report.unrelated, progress, thorough)
    report.not_erased += remove_outdated(store, share.folder, report.unrelated)


def erasure_notes(store: Store, since: int) -> list[str]:
    """A sentence for each erasure that arrived after that clock. A new copy has lost nothing."""
    if not since:
        return []
    sql = """SELECT json_extract(body, '$.by'), json_array_length(body, '$.tasks') FROM records
             WHERE kind = 'erase' AND clock > ? ORDER BY clock"""
    return [
        f"{by} erased {count(tasks, 'task')} for the whole team, with the labels given here"
        for by, tasks in store.db.rows(sql, (since,))
    ]


def report_purge(purged: Purged, report: SyncReport) -> None:
    report.not_erased += purged.problems
    report.notes += purged.notes
    if purged.paused_runs:
        names = ", ".join(purged.paused_runs)
        report.notes.append(f"Tasks were erased, so these runs were paused: {names}")
    if purged.trained_runs:
        names = ", ".join(purged.trained_runs)
        report.notes.append(f"Tasks were erased, but not from the weights of these runs: {names}")


def _scrub_folder(
    store: Store,
    share: SharedFolder,
    present: Mapping[str, str],
    unrelated: Container[str],
    progress: Progress,
    thorough: bool,
) -> list[str]:
    """Gives a sentence for each bundle that may still hold erased tasks.

    The `unrelated` subfolders are another project's, and are left alone.
    """
    # Counted first, so that a tombstone which is written meanwhile has all searched again.
    tombstones = store.db.value("SELECT count(*) FROM records WHERE kind = 'erase'")
    sql = "SELECT name, stamp, problem FROM scrubbed_bundles WHERE folder = ? AND tombstones = ?"
    rows = store.db.rows(sql, (str(share.folder), tombstones))

    def note(name: str, stamp: str, problem: str) -> None:
        with store.db.writing(durable=False):
            store.db.execute(
                "INSERT OR REPLACE INTO scrubbed_bundles VALUES (?, ?, ?, ?, ?)",
                (str(share.folder), name, stamp, tombstones, problem),
            )

    problems = {name: problem for name, _, problem in rows if problem and name in present}
    done = {name: stamp for name, stamp, problem in rows if not (problem and thorough)}
    is_new = _WHOLE_FOLDER not in done
    stamps = share.list_bundles() if is_new else present
    names = [name for name, stamp in stamps.items() if done.get(name) != stamp]
    names = [name for name in names if name.partition("/")[0] not in unrelated]
    for number, name in enumerate(names):
        check_cancelled = partial(progress, number / len(names), "Rewriting the shared folder")
        path = share.folder / name
        stamp = stamps[name]
        problem = ""
        try:
            check_cancelled()
            if scrub_bundle(store, path, share.own_folder, check_cancelled):
                inherit_rights(path)
                stamp = share.stamp(name)
        except FileNotFoundError:
            continue
        except BadInput as error:
            problem = f"{path} may still hold erased tasks: it {error}. If it stays so, delete it"
        except (PrefdeskError, OSError) as error:
            problem = f"{path} may still hold erased tasks: {describe(error)}"
        problems[name] = problem
        note(name, stamp, problem)
    if is_new and _remove_partials(share):
        note(_WHOLE_FOLDER, "", "")
    return [problem for problem in problems.values() if problem]


def _remove_partials(share: SharedFolder) -> bool:
    """Removes the half-written bundles that killed syncs left. Says whether none is left."""
    patterns = f"{COPY_FOLDER}*/.*.partial", f"{COPY_FOLDER}*/*/.*.partial"
    paths = [path for pattern in patterns for path in share.folder.glob(pattern)]
    for path in paths:
        if path.is_relative_to(share.own_folder) or _is_abandoned(path):
            clear_away(path)
    return not any(path.exists() for path in paths)


def _is_abandoned(path: Path) -> bool:
    with suppress(OSError):
        return abs(time.time() - path.stat().st_mtime) > _ABANDONED_SECONDS
    return False
