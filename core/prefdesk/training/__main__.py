"""The entry of a training process.

`run FOLDER DEVICES`, `follow FOLDER DEVICE RANK`, `help PROJECT`, `toy FOLDER WORD...` or `probe`.
"""

import gc
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from prefdesk.domain.content import to_json
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.judges.server_keys import only_servers
from prefdesk.recipes.files import check_recipe
from prefdesk.recipes.method import METHODS
from prefdesk.runs.scheduler.followers import with_followers
from prefdesk.runs.scheduler.permits import permitted_keys
from prefdesk.runs.scheduler.run_plugins import record_plugins
from prefdesk.runs.state.folder import DISK_FULL, RunFolder
from prefdesk.runs.sweeps.shared_labels import starting_clock
from prefdesk.runs.trackers.reporter import reporting
from prefdesk.store.past import keep_past_splits, require_same_past
from prefdesk.store.store import Store
from prefdesk.system.channel import json_lines, parent_channel
from prefdesk.system.files import FileInUse, discard, is_disk_full, remove_partials
from prefdesk.system.plugins import project_plugins, use_project
from prefdesk.system.priority import lower_priority
from prefdesk.system.terminal import filter_streams
from prefdesk.training.engine.failures import Diverged, explain, is_out_of_disk


def run(path: str, devices: str) -> None:
    """With several devices, this process takes the first and starts one for each of the rest."""
    with RunFolder(Path(path)) as folder, filelock.FileLock(folder.alive, timeout=5):
        with Store(folder.project) as store:
            clock = starting_clock(folder, store)
        step = max(folder.checkpoints(), default=0)
        started = {"pid": os.getpid(), "device": devices, "clock": clock, "phase": "Loading torch"}
        # Before the claim, after which other machines may come to meet it.
        remove_partials(folder.path)
        discard(folder.path / "team")
        if folder.begin(step, **started):
            device, *others = devices.split(",")
            with project_plugins(folder.project):
                _work(folder, device, 0, others)


def follow(path: str, device: str, rank: int) -> None:
    with RunFolder(Path(path)) as folder, project_plugins(folder.project):
        _work(folder, device, rank, [])


def _work(folder: RunFolder, device: str, rank: int, others: list[str]) -> None:
    try:
        if not rank:
            record_plugins(folder)
        recipe = check_recipe(folder.recipe)
        method = METHODS[recipe.method]
        clock = folder.recorded_status().clock
        with (
            reporting(folder, () if rank else recipe.report_to),
            only_servers(permitted_keys(folder.path)),
            with_followers(folder, recipe, others),
            Store(folder.project, as_of=clock) as store,
        ):
            if not rank:
                require_same_past(store, clock or 0, folder.path / "past.txt")
            keep_past_splits(store, folder.path / "past.txt")
            with _loading_libraries():
                from prefdesk.training.backbone.key_check import (
                    check_pending_keys,
                    fetch_judge_config,
                )
                from prefdesk.training.engine.job import Job

                job = Job(folder, store, recipe, device, rank)
                # Only once the run is claimed: torch takes seconds, and may be missing.
                loop = method.loop.load()
            if not rank:
                check_pending_keys(folder, job.model)
            fetch_judge_config(folder)
            with job.logging_warnings():
                loop(job, recipe)
        if not rank:
            if not job.stopped and not method.policy:
                with suppress(FileInUse):  # no reason to fail a run that has ended well
                    discard(folder.path / "checkpoints")  # they were only for resuming
            folder.end("stopped" if job.stopped else "done", ["running"])
    except Cancelled:
        if not rank and not (
            folder.recorded_status().requeueing and folder.requeue()
        ):  # which may still be saving
            folder.end("paused" if folder.recorded_status().pausing else "stopped")
    except Exception as error:
        # Once one process has ended the run, the others only find that it has gone.
        if folder.status().state == "running":
            _fail(folder, error)


def _fail(folder: RunFolder, error: Exception) -> None:
    if is_out_of_disk(error) or is_disk_full(folder.path):
        folder.end("interrupted", ["running"], error=DISK_FULL)
        return
    sentence = explain(error, folder.recipe.get("model", ""))
    if not isinstance(error, PrefdeskError):
        traceback.print_exc()
    print(sentence)
    if isinstance(error, Diverged):
        folder.add_alarm("nan", folder.recorded_status().step, sentence)
        if "nan" in folder.recipe["pause_on"]:
            folder.end("paused", ["running"])
    folder.end("failed", ["running"], error=sentence)


def help_with(project: str) -> None:
    channel = parent_channel(json_lines(to_json), show_prints=True)
    try:
        with _loading_libraries():
            from prefdesk.training.engine.devices import use_best_card
            from prefdesk.training.inference_service import serve

        use_best_card()
        serve(Path(project), channel)
    except Exception as error:
        sys.exit(explain(error, ""))


def make_toy(folder: str, words: list[str]) -> None:
    try:
        with _loading_libraries():
            from prefdesk.training.backbone.toy import save_toy_model

        save_toy_model(Path(folder), words)
    except Exception as error:
        sys.exit(explain(error, ""))


def probe() -> None:
    try:
        with _loading_libraries():
            from prefdesk.training.engine.devices import probe_environment

        print(json.dumps(probe_environment()))
    except Exception as error:
        sys.exit(explain(error, ""))


@contextmanager
def _loading_libraries() -> Iterator[None]:
    """Their objects live to the end, and searching them for garbage takes a fifth of a start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


if __name__ == "__main__":
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # as the driver numbers its cards
    match sys.argv[1:]:
        case ["run", path, device]:
            lower_priority()
            run(path, device)
        case ["follow", path, device, rank]:
            filter_streams()  # it prints to the terminal of `prefdesk join`
            lower_priority()
            follow(path, device, int(rank))
        case ["help", project]:
            lower_priority()
            use_project(Path(project))
            help_with(project)
        case ["toy", folder, *words]:
            make_toy(folder, words)
        case ["probe"]:
            probe()
        case _:
            sys.exit(__doc__)
    if "WORLD_SIZE" in os.environ:
        os._exit(0)  # tidying up would wait for processes that may have gone
