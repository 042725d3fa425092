"""`Project`'s methods for evaluating policies and rewards."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from prefdesk.api.base import PathLike, ProjectBase, expanded, with_its_plugins
from prefdesk.domain.content import Json
from prefdesk.formats.read.mapping.column_map import ColumnMap
from prefdesk.formats.read.options import ReadOptions
from prefdesk.runs.evaluation import differing
from prefdesk.runs.evaluation.queueing import evaluation_result, queue_evaluation
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.reward_evaluation.evaluating import evaluate_reward
from prefdesk.runs.scheduler import queue
from prefdesk.system.progress import Progress, no_progress


@with_its_plugins
class EvaluationMethods(ProjectBase):
    """Each works on the test split, or on a file."""

    def evaluate(
        self, *subjects: PathLike, name: str | None = None, columns: Json | None = None, **keys: Any
    ) -> Json:
        """As `prefdesk evaluate`. `keys` include `reward`, `file` and `samples`. It waits."""
        options = ReadOptions(ColumnMap.of(columns or {}, {}), part=keys.pop("part", None))
        named = [os.fspath(subject) for subject in subjects]
        name = queue_evaluation(self.folder, named, keys, name, options)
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
            given = self.folder, os.fspath(reward), expanded(file) if file else None, options
            return evaluate_reward(*given, inference, server, progress or no_progress)
