"""What is tested: a reward, which scores each reply, or a judge, which compares two."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.domain.steps import MediaMap
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.judges.server import server_address
from prefdesk.recipes.method import method_of
from prefdesk.rewards.evaluation.benchmark import BenchmarkItem
from prefdesk.rewards.recipe import RewardTerms, recipe_names, standalone_terms
from prefdesk.runs.inference import InferenceClient
from prefdesk.runs.scheduler.references import (
    Reference,
    recipe_references,
    term_references,
)
from prefdesk.runs.scoring import scoring_line
from prefdesk.runs.state.folder import (
    RunFolder,
    outside_model,
    read_status,
    reward_folder,
    reward_terms,
    run_path,
    run_paths,
)
from prefdesk.runs.state.status import Status
from prefdesk.targets.labels import readable_as

ItemScores = list[float] | None  # of an item's replies; None if any is missing
# Those of a `judge` run's keys that decide its answers.
_JUDGE_KEYS = (
    *("model", "server", "max_tokens", "timeout", "image_size", "send_images"),
    *("thinking", "thinking_tokens", "load_in_4bit", "seed", "goal", "frames"),
)


@dataclass
class RewardSubject:
    """Either a reward's `terms` or a `judge`'s keys, and what came up while it scored."""

    project: Path
    terms: RewardTerms | None = None
    judge: Json = field(default_factory=dict)
    problems: Counter[str] = field(default_factory=Counter)  # why items have no score
    warnings: Counter[str] = field(default_factory=Counter)  # with the number of tasks

    @property
    def runs(self) -> set[str]:
        """The project's runs whose models it uses."""
        names = self.terms.needs if self.terms else {self.judge["model"]}
        is_served = bool(self.judge.get("server"))
        return set() if is_served else names & {path.name for path in run_paths(self.project)}

    @property
    def references(self) -> list[Reference]:
        """What it uses that needs trust."""
        own = recipe_references(self.judge, self.project)
        return [*own, *term_references("reward", self.terms, self.project)]

    @property
    def sends_images(self) -> bool:
        return self.terms.sends_images if self.terms else bool(self.judge.get("send_images"))

    def scores(
        self, inference: InferenceClient, items: Sequence[BenchmarkItem], media: MediaMap
    ) -> list[ItemScores]:
        """Of items of one task. `media` gives the path of each of their files."""
        replies = {reply.id: reply for item in items for reply in item.replies}
        named = {name: reply.map_media(media) for name, reply in replies.items()}
        line = scoring_line(items[0].task.map_media(media), named)
        found: list[ItemScores]
        if not self.terms:
            asked = [
                ([reply.id for reply in item.replies], item.chosen > 1 or bool(item.ties_key))
                for item in items
            ]
            keys = {key: value for key, value in self.judge.items() if key != "server"}
            server = self.judge.get("server")
            answer = inference.call("judge_items", keys=keys, server=server, line=line, items=asked)
            found = answer["scores"]
        elif unread := self._why_unread(items[0], list(replies.values())):
            answer = {"problems": [unread]}
            found = [None] * len(items)
        else:
            answer = inference.call("score_terms", recipe=self.terms.dump(), line=line)
            each = ([answer["scores"][reply.id] for reply in item.replies] for item in items)
            found = [None if None in scores else scores for scores in each]
        self.warnings.update(answer.get("warnings", ()))
        if None in found:
            self.problems[next(iter(answer.get("problems", ())), "no answer")] += found.count(None)
        return found

    def _why_unread(self, item: BenchmarkItem, replies: Sequence[Trajectory]) -> str | None:
        for run, reads in self._reads.items():
            if any(reads not in readable_as(item.task, reply) for reply in replies):
                return f"{run} reads {reads} alone"
        return None

    @cached_property
    def _reads(self) -> dict[str, str]:
        """How each of its reward runs reads a trajectory."""
        runs = sorted(self.terms.runs) if self.terms else []
        reports = (read_status(reward_folder(self.project, run).parent).report for run in runs)
        return {run: (report or {})["reads"] for run, report in zip(runs, reports, strict=True)}


def subject_choices(project: Path, statuses: Sequence[Status]) -> dict[str, str]:
    """The project's own rewards and judges, newest first, each with its name in words."""
    choices = {}
    for status in reversed(statuses):
        method = method_of(status.method)
        is_saved = (status.report or {}).get("saved")
        if is_saved and method.trains_reward:
            choices[status.name] = status.name
        elif method.makes == "labels" or (
            is_saved and method.saves == "language_model" and not method.policy
        ):
            choices[status.name] = f"{status.name} (judge)"
    return choices | {name: f"{name} (recipe)" for name in recipe_names(project)}


def find_subject(project: Path, name: str, server: str | None = None) -> RewardSubject:
    """An outside model is taken for a reward model here: only its files can say otherwise."""
    if server:
        return RewardSubject(project, judge={"model": name, "server": server_address(server)})
    terms = reward_terms(project, name)
    if terms:
        return RewardSubject(project, terms)
    runs = [path.name for path in run_paths(project)]
    if name not in runs:
        known = [*runs, *recipe_names(project), *standalone_terms()]
        raise PrefdeskError(
            f"{name!r} is no run, reward recipe or model's folder: {suggest(name, known)}"
        )
    with RunFolder(run_path(project, name)) as run:
        method = method_of(run.recipe["method"])
        if method.trains_reward:
            reward_folder(project, name)  # which refuses one that has no model
            return RewardSubject(project, RewardTerms.of_run(name))
        if method.makes != "labels" and method.saves != "language_model":
            raise PrefdeskError(f"{name} is a {run.recipe['method']} run: no reward, and no judge")
        if method.makes == "labels":
            keys = {key: run.recipe[key] for key in _JUDGE_KEYS if key in run.recipe}
            return RewardSubject(project, judge=keys)
    return RewardSubject(project, judge={"model": name})


def as_outside_judge(
    subject: RewardSubject, name: str, inference: InferenceClient
) -> RewardSubject | None:
    """The judge, if what was taken for an outside reward model is a language model."""
    model = outside_model(subject.project, name) if subject.terms else None
    if model and inference.call("is_language_model", reward=model):
        return RewardSubject(subject.project, judge={"model": model})
    return None
