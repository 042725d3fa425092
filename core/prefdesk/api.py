"""The Python API. Tasks and judgements go in and out as lines of the exchange format."""

import importlib
import inspect
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import Any, Literal, Protocol, Self, TypeVar

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.errors import PrefdeskError
from prefdesk.formats.read import importing
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.formats.write import exporting
from prefdesk.formats.write.exchange import exchange_line
from prefdesk.judges.server import server_address
from prefdesk.judges.server_keys import give_key
from prefdesk.recipes.files import find_recipe
from prefdesk.runs import deleting, steering
from prefdesk.runs.evaluation import differing
from prefdesk.runs.evaluation.queueing import evaluation_result, queue_evaluation
from prefdesk.runs.export import model as model_export
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.replies import send_step
from prefdesk.runs.reward_evaluation.evaluating import evaluate_reward
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state import deleted
from prefdesk.runs.state.folder import outside_model, reward_folder
from prefdesk.runs.sweeps import steering as sweeps
from prefdesk.runs.sweeps.grid import Grid
from prefdesk.runs.sweeps.queueing import queue_sweep
from prefdesk.runs.sweeps.results import results_table
from prefdesk.store.backup.scripts import ScriptBackups
from prefdesk.store.corrections.origins import set_origin
from prefdesk.store.erasure.purge import finish_erasures
from prefdesk.store.queries.matching import TaskFilter
from prefdesk.store.store import Store
from prefdesk.store.withdrawals import withdraw_matching
from prefdesk.sync import erasing, exchange
from prefdesk.system.plugins import naming_plugins, project_plugins
from prefdesk.system.progress import Progress, no_progress
from prefdesk.system.settings import default_annotator
from prefdesk.system.trust import trust

PathLike = str | os.PathLike[str]
_Class = TypeVar("_Class", bound=type)


class Reward(Protocol):
    """A trained reward model in the caller's own process. Get one from `load_reward`."""

    def score(
        self,
        prompt: Conversation,
        replies: Sequence[Conversation | Json],
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> list[float]:
        """A score for each reply: text, messages, or `{"image": path}` and the like."""

    def explain(
        self,
        prompt: Conversation,
        reply: Conversation | Json,
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> Json:
        """Its `score`, its `criteria`, and its `units`, each with a region and a score."""


def _with_its_plugins(cls: _Class) -> _Class:
    """Each public method runs with its own project's plugins, whatever others are open."""

    def scoped(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(self: "Project", /, *arguments: Any, **keywords: Any) -> Any:
            with project_plugins(self.folder), naming_plugins():
                return method(self, *arguments, **keywords)

        return call

    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, scoped(method))
    return cls


@_with_its_plugins
class Project:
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

    def add(
        self, lines: Json | Iterable[Json], *, include_erased: bool = False, replace: bool = False
    ) -> Json:
        """Adds one line or several, all or none, just as importing them from a file would."""
        lines = [lines] if isinstance(lines, dict | str) else lines
        return asdict(
            importing.import_lines(
                self._store, lines, "add()", include_erased=include_erased, replace=replace
            )
        )

    def import_file(
        self,
        path: PathLike,
        *,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        values: Mapping[str, str] | None = None,
        unlabeled: bool = False,
        skip_bad: bool = False,
        part: str | None = None,
        encoding: str | None = None,
        join: PathLike | None = None,
        on: str | None = None,
        fetch: bool = False,
        include_erased: bool = False,
        replace: bool = False,
        outside_media: bool = False,
        swap: bool = False,
        earlier: Literal["replace", "keep"] | None = None,
    ) -> Json:
        """As `prefdesk import`; `columns` is its `--map`."""
        mapping = ColumnMap.of(columns or {}, values or {})
        other = _path(join) if join else None
        options = ReadOptions(
            mapping,
            unlabeled,
            skip_bad,
            part,
            encoding,
            other,
            on,
            fetch,
            include_erased=include_erased,
            outside_media=outside_media,
            replace=replace,
            swap=swap,
            earlier=earlier,
        )
        return asdict(importing.import_file(self._store, _path(path), options))

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        history: bool = False,
        filters: Mapping[str, str] | None = None,
        consensus: bool = False,
        weighted: bool = False,
        test_share: float = 0,
        pseudonyms: bool = False,
        model_labels: bool = False,
        force: bool = False,
    ) -> Json:
        """As `prefdesk export`."""
        wanted = exporting.Filters.parse(filters or {})
        options = exporting.ExportOptions(
            history, wanted, consensus, test_share, pseudonyms, weighted, model_labels, force=force
        )
        return asdict(exporting.export(self._store, Path(path), format, options))

    def tasks(self, *, history: bool = False) -> Iterator[Json]:
        """Each task, with its trajectories and judgements."""
        media = exporting.media_in_place(self._store)
        return (
            exchange_line(task_data, media)
            for task_data in self._store.all_task_data(history=history)
        )

    def judgements(self, *, history: bool = False) -> Iterator[Json]:
        return (judgement for t in self.tasks(history=history) for judgement in t["judgements"])

    def stats(self) -> Json:
        return self._store.stats()

    def sync(
        self,
        folder: PathLike,
        *,
        once: bool = False,
        merge: bool = False,
        move: bool = False,
        refill: bool = False,
    ) -> Json:
        """As `prefdesk sync`: with a shared folder, or from a bundle. Look at `partial`."""
        report = exchange.sync(
            self._store, Path(folder), once=once, merge=merge, move=move, refill=refill
        )
        return report.as_json()

    def withdraw(self, filters: Mapping[str, str], *, undo: bool = False) -> Json:
        """As `prefdesk withdraw`."""
        wanted = TaskFilter.parse(filters)
        by = default_annotator()
        return asdict(withdraw_matching(self._store, wanted, not undo, by, lambda *_: None))

    def set_origin(
        self,
        name: PathLike,
        origin: str,
        *,
        current: str | None = None,
        judge: str | None = None,
    ) -> Json:
        """As `prefdesk set-origin`: `name` is the import's, and `current` is its `--from`."""
        by = default_annotator()
        return asdict(
            set_origin(self._store, os.fspath(name), origin, by, judge=judge, current=current)
        )

    def erase(self, filters: Mapping[str, str]) -> Json:
        """As `prefdesk erase --yes`: it does not ask, and cannot be undone."""
        plan = erasing.plan_erasure(self._store, TaskFilter.parse(filters))
        return asdict(erasing.erase(self._store, plan, default_annotator()))

    def settings(self, **changes: Any) -> Json:
        """What annotators are asked for, after any `changes`."""
        return self._store.change_project_settings(changes).dump()

    def start_run(self, recipe: PathLike, /, *, name: str | None = None, **keys: Any) -> str:
        """Queues a built-in recipe or a TOML file, with `keys` changed. Gives the run's name."""
        source = find_recipe(os.path.expanduser(recipe), self.folder)  # noqa: PTH111
        return queue.queue_run(self.folder, source, keys, name)

    def sweep(
        self, recipe: PathLike, /, grid: Grid, *, name: str | None = None, **keys: Any
    ) -> Json:
        """Queues a run for each combination of the `grid`'s values. As `sweep --json`."""
        source = find_recipe(os.path.expanduser(recipe), self.folder)  # noqa: PTH111
        return queue_sweep(self.folder, source, grid, keys, name)._asdict()

    def wait_for_sweep(self, name: str, timeout: float | None = None) -> list[Json]:
        """Its `results` once all of its runs have ended, well or not: look at each `state`."""
        sweeps.wait_for_sweep(self.folder, name, timeout)
        return self.results(name)

    def stop_sweep(self, name: str) -> list[Json]:
        sweeps.stop_sweep(self.folder, name)
        return self.wait_for_sweep(name)

    def results(self, *names: str, means: bool = False) -> list[Json]:
        """As `results --json`: the settings and headline figures of sweeps and runs."""
        return results_table(self.folder, names, means=means).as_json()

    def evaluate(
        self, *subjects: PathLike, name: str | None = None, columns: Json | None = None, **keys: Any
    ) -> Json:
        """As `prefdesk evaluate`. `keys` include `reward`, `file` and `samples`. It waits."""
        options = ReadOptions(ColumnMap.of(columns or {}, {}), part=keys.pop("part", None))
        name = queue_evaluation(self.folder, list(map(os.fspath, subjects)), keys, name, options)
        queue.wait_for_run(self.folder, name)
        return self.evaluation(name)

    def evaluation(self, name: str) -> Json:
        """The result of an evaluation that has ended."""
        return evaluation_result(self.folder, name)

    def differing_prompts(self, name: str, a: str, b: str) -> Json:
        """The `prompts` on which two of its subjects differ, and what `annotators` have said."""
        return differing.differing_json(self.folder, name, a, b)

    def send_differing(self, name: str, a: str, b: str, *, most: int | None = None) -> Json:
        """Sends the two subjects' replies to those prompts to annotators, blind."""
        return differing.send_differing(self.folder, name, a, b, most)

    def runs(self) -> list[Json]:
        return [queue.status_json(status) for status in queue.list_runs(self.folder)]

    def run(self, name: str) -> Json:
        return queue.run_json(self.folder, name)

    def wait(self, name: str, timeout: float | None = None) -> Json:
        """The run once it has ended, well or not: look at its `state`."""
        queue.wait_for_run(self.folder, name, timeout=timeout)
        return self.run(name)

    def stop(self, name: str) -> Json:
        queue.stop_run(self.folder, name)
        return self.wait(name)

    def pause(self, name: str) -> Json:
        queue.stop_run(self.folder, name, pausing=True)
        return self.wait(name)

    def resume(self, name: str) -> None:
        """Queues it again, to go on from its newest checkpoint."""
        queue.resume_run(self.folder, name)

    def change_run(self, name: str, changes: Mapping[str, float]) -> None:
        """`learning_rate`, `kl_weight` or `weight.TERM`, from the run's next step."""
        steering.change_run(self.folder, name, changes)

    def fork(
        self, run: str, /, *, step: int | None = None, name: str | None = None, **keys: Any
    ) -> str:
        """Queues a run that goes on from a checkpoint, with `keys` changed. Gives its name."""
        return steering.fork_run(self.folder, run, step, keys, name)

    def plan_retrain(self, name: str, *, step: int | None = None) -> Json:
        """The `step` that `retrain` would go on from, and the `later_changes` made after it."""
        return asdict(steering.plan_retrain(self.folder, name, step))

    def retrain(self, name: str, *, step: int | None = None, keep_changes: bool = True) -> str:
        """Retrains its reward, and forks its best audited step against that. Gives the fork.

        `keep_changes` is whether settings that were changed after that step hold in the fork.
        """
        return str(steering.retrain(self.folder, name, step, keep_changes=keep_changes)["run"])

    def send_rollouts(self, name: str, *, step: int | None = None) -> int:
        return send_step(self.folder, name, step)

    def delete_run(self, name: str, *, now: bool = False) -> None:
        """It can be brought back for 7 days, unless it goes `now`."""
        deleting.delete_run(self.folder, name, now=now)

    def deleted_runs(self) -> list[Json]:
        return [run.dump() for run in deleted.deleted_runs(self.folder)]

    def undelete_run(self, name: str, *, new_name: str | None = None) -> str:
        """Brings back a deleted run, and gives its name."""
        return deleting.undelete_run(self.folder, name, new_name)

    def purge_runs(self, *names: str, all: bool = False) -> Json:
        """Removes the named deleted runs for good, or `all` of them."""
        return deleting.purge_runs(self.folder, None if all else names)

    def export_model(
        self, name: str, folder: PathLike, *, merged: bool = False, step: int | None = None
    ) -> Json:
        """A run's final model, or a policy's checkpoint at `step`, in a new or empty folder."""
        with closing(InferenceClient(self.folder)) as inference:
            return model_export.export_model(
                self.folder, name, os.fspath(folder), inference, merged=merged, step=step
            )

    def evaluate_reward(
        self,
        reward: PathLike,
        file: PathLike | None = None,
        *,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        values: Mapping[str, str] | None = None,
        part: str | None = None,
        encoding: str | None = None,
        server: str | None = None,
        progress: Progress | None = None,
    ) -> Json:
        """As `prefdesk evaluate-reward --json`; `columns` is its `--map`."""
        mapping = ColumnMap.of(columns or {}, values or {})
        options = ReadOptions(mapping, part=part, encoding=encoding)
        with closing(InferenceClient(self.folder)) as inference:
            given = self.folder, os.fspath(reward), _path(file) if file else None, options
            return evaluate_reward(*given, inference, server, progress or no_progress)

    def load_reward(self, name: str, *, device: str | None = None) -> Reward:
        """A reward run, or a SequenceClassification model's name or folder."""
        model = outside_model(self.folder, os.fspath(name))
        return load_reward(model or reward_folder(self.folder, name), device=device)


def open_project(folder: PathLike, *, create: bool = False) -> Project:
    return Project(folder, create=create)


def load_reward(folder: PathLike, *, device: str | None = None) -> Reward:
    """Loads a reward run's folder, or a SequenceClassification model, here. Needs torch."""
    # By name: this is the one door into training, and only a caller's own script opens it.
    try:
        load = importlib.import_module("prefdesk.training.reward_model.pretrained").load_any_reward
    except ModuleNotFoundError as error:  # as in an installed copy, which trains in another Python
        raise PrefdeskError(
            f"{sys.executable} lacks {error.name}, which a reward model needs. Run this script "
            "in a Python that has Prefdesk's `train` extra, or use `prefdesk score`."
        ) from error
    reward: Reward = load(_path(folder), device)
    return reward


def trust_server(address: str, *, key: bool = False) -> None:
    """As `prefdesk trust ADDRESS`: lets projects' recipes name it. `key` is its `--key`."""
    server = server_address(address)
    if key:
        give_key(server)
    trust("server", server)


def _path(given: PathLike) -> Path:
    """No shell works out a script's `~`. A file whose name only starts with one stays as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111
