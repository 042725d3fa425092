"""Taking other copies' updates into the cache, and sending this copy's requests.

Only a sync touches the shared folder, so a share that hangs holds up no look at the runs.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from prefdesk.errors import PrefdeskError, describe
from prefdesk.runs.remote.remote_runs import RemoteRunReader, requests_folder
from prefdesk.runs.remote.update import KEPT_SECONDS, RunUpdate
from prefdesk.store.erasure.purge import REMOTE_RUNS
from prefdesk.store.store import COPY_FOLDER, Store
from prefdesk.sync import run_files
from prefdesk.sync.report import SyncReport
from prefdesk.system.files import remove, replacing, unlinked

MAX_RUNS = 1000


class RunReceiver:
    """Keeps `cache/remote-runs/` in step with the other copies' files."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._reader = RemoteRunReader(project)
        self._stamps: dict[Path, tuple[int, int, int]] = {}

    def receive(self, store: Store, files: Sequence[Path], report: SyncReport) -> None:
        ending = f"-{run_files.erasure_mark(store)}.json"
        cache = self._project / REMOTE_RUNS
        current = [path for path in files if not _expire(path) and path.name.endswith(ending)]
        if len(current) > MAX_RUNS:
            report.notes.append(f"Only {MAX_RUNS:,} runs of other machines were taken")
        wanted = {_cached_name(path): path for path in current[:MAX_RUNS]}
        for name, path in wanted.items():
            try:
                self._take(path, cache / name)
            except FileNotFoundError:
                continue
            except (PrefdeskError, OSError) as error:  # the last sound update stays
                report.notes.append(f"{path} was passed over: {describe(error)}")
        for path in run_files.files_in(cache):
            if path.name not in wanted:
                remove(path)

    def send_requests(self, own_folder: Path) -> None:
        """A request stays in the folder until its run's update shows that it is settled."""
        local = requests_folder(self._project)
        if asked := run_files.files_in(local):
            settled = {run.key for run in self._reader.read() if not run.request}
            for path in (path for path in asked if path.stem in settled):
                remove(path)
        waiting = {path.name: path.read_bytes() for path in run_files.files_in(local)}
        folder = own_folder / run_files.REQUESTS
        for path in run_files.files_in(folder):
            if path.name not in waiting:
                remove(path)
            elif run_files.read_file(path) == waiting[path.name]:
                del waiting[path.name]
        for name, content in waiting.items():
            run_files.write_shared(folder / name, content.decode())

    def _take(self, path: Path, cached: Path) -> None:
        about = path.stat()
        stamp = about.st_ino, about.st_size, about.st_mtime_ns
        is_cached = cached.is_file()
        if is_cached and self._stamps.get(path) == stamp:
            return
        text = RunUpdate.from_bytes(run_files.read_file(path)).model_dump_json()
        # The cached file's time says when this update first came.
        if not is_cached or cached.read_bytes() != text.encode():
            with replacing(unlinked(cached)) as stream:
                stream.write(text)
        self._stamps[path] = stamp


def _expire(path: Path) -> bool:
    """Deletes an update that its copy has abandoned, and says whether it did."""
    with suppress(PrefdeskError, OSError):
        if time.time() - path.stat().st_mtime > KEPT_SECONDS:
            remove(path)
            return True
    return False


def _cached_name(path: Path) -> str:
    """By its run, and by its copy with its erasures, since a copied project has the same runs."""
    run, _, mark = path.stem.partition("-")
    copy = path.parent.parent.name.removeprefix(COPY_FOLDER)
    return f"{run}-{run_files.short_hash([copy, mark])}.json"
