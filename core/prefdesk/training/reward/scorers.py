"""Each kind of reward term, as a function from one prompt's replies to their scores."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
import transformers

from prefdesk.agents.user_code import load_module
from prefdesk.errors import PrefdeskError, suggest
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.model.checks import references
from prefdesk.model.content import Json, printable
from prefdesk.model.region import Region
from prefdesk.model.rubric import Criterion, Rubric
from prefdesk.model.steps import as_messages
from prefdesk.model.task import Task, Trajectory, merge_details
from prefdesk.rewards import executed, terms
from prefdesk.rewards.checks import CHECKS, final_answer
from prefdesk.rewards.combining import Score
from prefdesk.rewards.grounding import box_targets
from prefdesk.rewards.lessons import OVERALL, head_name
from prefdesk.rewards.questions import Judge, expected, grade_question
from prefdesk.rewards.recipe import term_path, trusted_file
from prefdesk.rewards.sandbox import Sandbox
from prefdesk.runs.folder import model_address, reward_folder
from prefdesk.store.store import Store
from prefdesk.training.judging.local import open_judge
from prefdesk.training.loading import (
    context_size,
    is_seeing,
    load_language_model,
    load_model,
    load_tokenizer,
)
from prefdesk.training.reward.model import RewardModel
from prefdesk.training.sight import Sight
from prefdesk.training.tokens import PromptEncoder


@dataclass(frozen=True)
class Group:
    task: Task
    sides: Sequence[Trajectory]
    ids: Sequence[Sequence[int]] | None = None  # each reply's tokens, where a policy sampled them


Scorer = Callable[[Group], Sequence[Score]]


@dataclass
class Setting:
    """Where terms run. Those that name the same model share one copy of it."""

    store: Store
    device: torch.device
    breathe: Callable[[], None] = lambda: None
    loaded: dict[object, Any] = field(default_factory=dict)

    def once(self, key: object, make: Callable[[], Any]) -> Any:
        if key not in self.loaded:
            self.loaded[key] = make()
        return self.loaded[key]

    def reward(self, run: str) -> RewardModel:
        folder = reward_folder(self.store.folder, run)
        key = folder, folder.stat().st_mtime_ns
        model: RewardModel = self.once(key, lambda: RewardModel.load(folder, self.device))
        return model

    def judge(self, model: str, server: str | None) -> Judge:
        make = partial(open_judge, self.store.folder, model, server, self.device, self.breathe)
        judge: Judge = self.once(("judge", model, server), make)
        return judge


class RunScorer:
    def __init__(self, term: terms.RunTerm, setting: Setting) -> None:
        self._model, self._head = setting.reward(term.run), term.head or OVERALL
        self._media, names = setting.store.media, self._model.head.names
        self.criteria: dict[str, Sequence[Score]] = {}  # of the replies that it scored last
        if self._head not in names:
            raise PrefdeskError(
                f"{term.run} has no head {self._head!r}: {suggest(self._head, names[1:])}"
            )

    def __call__(self, group: Group) -> Sequence[Score]:
        heads = self._model.heads(group.task, group.sides, self._media)
        overall = heads.pop(OVERALL)
        self.criteria = {name: torch.tensor(x).sigmoid().tolist() for name, x in heads.items()}
        return self.criteria[self._head] if self._head else overall


def step_scores(
    model: RewardModel, task: Task, side: Trajectory, media: Path
) -> list[tuple[Region, float]]:
    """For each step that the assistant took; for a lone text, each line; for a clip, each frame."""
    if side.medium != "text":
        return model.units(task, side, media)
    regions = [Region(step=n) for n in side.own_steps]
    if text := side.body.get("text"):
        regions = [Region(step=0, span=line.span()) for line in re.finditer(r"\S.*", text)]
    encoded = model.encode(task, side, media)
    (scores,) = model.unit_scores([encoded])
    covered = ((region, model.reader.cover(encoded, side, region)) for region in regions)
    return [
        (region, scores[units.tolist()].mean().item()) for region, units in covered if len(units)
    ]


def _judge(term: terms.JudgeTerm, setting: Setting) -> Scorer:
    judge, criterion = (
        setting.judge(term.model, term.server),
        Criterion(id="c", text=term.criterion),
    )
    return partial(_graded, judge, criterion)


def _graded(judge: Judge, criterion: Criterion, group: Group) -> list[Score]:
    answers = judge.answer([grade_question(group.task, side, criterion) for side in group.sides])
    return [expected(chances, criterion) for chances in answers]


class RubricScorer:
    def __init__(self, term: terms.RubricTerm, setting: Setting) -> None:
        self._name, self._media = term.rubric, setting.store.media
        self._rubrics = rubrics_for(setting.store, [term.rubric])
        self._judge = setting.judge(term.model, term.server) if term.model else None
        self._model = model = setting.reward(term.run) if term.run else None
        self.criteria: dict[str, Sequence[Score]] = {}  # of the replies that it scored last
        for criterion in self._rubrics(None)[0].criteria:
            has_head = model and head_name(term.rubric, criterion.id) in model.head.names
            if not (criterion.check or self._judge or has_head):
                raise PrefdeskError(
                    f"Nothing grades {criterion.text!r}: name a judge, or a run with its head."
                )

    def __call__(self, group: Group) -> Sequence[Score]:
        rubric, rows = self.grades(group)
        self.criteria = {
            head_name(self._name, c.id): [
                c.share(row[c.id]) if row and c.id in row else None for row in rows
            ]
            for c in rubric.criteria
            if not c.id.startswith("own ")
        }
        return [None if row is None else rubric.score(row) for row in rows]

    def grades(self, group: Group) -> tuple[Rubric, list[dict[str, float] | None]]:
        """Each reply's values by criterion. None if a judge left one out."""
        # A task's own criteria join the rubric, if there is a judge to grade them.
        shared, *own = self._rubrics(group.task.id if self._judge else None)
        extra = [c.model_copy(update={"id": f"own {c.id}"}) for r in own for c in r.criteria]
        rubric = shared.model_copy(update={"criteria": (*shared.criteria, *extra)})
        heads = self._model.heads(group.task, group.sides, self._media) if self._model else {}
        columns: dict[str, Sequence[Score]] = {}
        for c in (c for c in rubric.criteria if not c.check):
            if (name := head_name(self._name, c.id)) in heads:
                low, high = c.bounds
                columns[c.id] = (low + (high - low) * torch.tensor(heads[name]).sigmoid()).tolist()
            elif self._judge:
                columns[c.id] = _graded(self._judge, c, group)
        rows = [
            {name: v for name, column in columns.items() if (v := column[n]) is not None}
            for n in range(len(group.sides))
        ]
        return rubric, [
            rubric.checked(group.task, side) | row if len(row) == len(columns) else None
            for side, row in zip(group.sides, rows, strict=True)
        ]


def _check(term: terms.Term, _: Setting) -> Scorer:
    measure = term.check().passes if isinstance(term, terms.Checked) else CHECKS[term.kind]
    return lambda group: [measure(group.task, side) for side in group.sides]


def _boxes(term: terms.Term, setting: Setting) -> Scorer:
    """Boxes that were drawn take the place of a reference."""
    drawn, measure = box_targets(setting.store.cases_pulsing(setting.breathe)), CHECKS[term.kind]

    def score(group: Group) -> Sequence[Score]:
        task = group.task
        if targets := drawn.get(task.id):
            task = replace(task, details=({"reference": targets},))
        return [measure(task, side) for side in group.sides]

    return score


def _executed(term: terms.CodeTerm | terms.SqlTerm, setting: Setting) -> Scorer:
    sandbox = Sandbox(term.seconds, term.megabytes, setting.breathe)

    def score(group: Group) -> Sequence[Score]:
        task, replies = group.task, [side.reply or "" for side in group.sides]
        if isinstance(term, terms.CodeTerm):
            return executed.code_scores(sandbox, replies, executed.tests_of(task, term.tests))
        file = executed.database_of(term_path(term.database, setting.store.folder), task)
        return executed.query_scores(sandbox, replies, task, file)

    return score


def _embedding(term: terms.EmbeddingTerm, setting: Setting) -> Scorer:
    def load() -> Any:
        return load_tokenizer(term.model), load_model(
            transformers.AutoModel, term.model, setting.device
        )

    tokenizer, model = setting.once(("embedding", term.model), load)
    room = context_size(model.config, tokenizer)

    @torch.no_grad()
    def embed(text: str) -> torch.Tensor:
        ids = tokenizer(
            printable(text), truncation=True, max_length=room, split_special_tokens=True
        )
        inputs = torch.tensor([ids["input_ids"] or [0]], device=setting.device)
        mean: torch.Tensor = model(input_ids=inputs).last_hidden_state[0].float().mean(0)
        return torch.nn.functional.normalize(mean, dim=0)

    def score(group: Group) -> Sequence[Score]:
        wanted = [embed(text) for text in references(group.task)]
        given = (embed(side.reply or "") for side in group.sides)
        return [max(((one @ other).item() for other in wanted), default=None) for one in given]

    return score


def _log_prob(term: terms.LogProbTerm, setting: Setting) -> Scorer:
    address = model_address(setting.store.folder, term.model)
    load = partial(load_language_model, address, setting.device, adapted=True)
    model, tokenizer, room = setting.once(("language", address), load)
    prompts = PromptEncoder(tokenizer)
    if is_seeing(model.config):
        sight = setting.once(("sight", address), partial(Sight, model, tokenizer, address, 512))
        prompts = PromptEncoder(tokenizer, sight)

    def tokens(text: str) -> list[int]:
        return list(
            tokenizer(printable(text), add_special_tokens=False, split_special_tokens=True)[
                "input_ids"
            ]
        )

    @torch.no_grad()
    def of_reference(task: Task, side: Trajectory, reference: str) -> float:
        # All that leads up to the reply's own answer is its reasoning.
        text = side.steps[-1].text
        reasoning = (
            text[: text.rfind(answer)] if (answer := final_answer(text)) != text else text + "\n"
        )
        spaced = " " * reasoning.endswith(" ") + reference
        wanted = tokens(spaced)[: room // 2]
        thought = tokens(reasoning.rstrip(" "))[-room // 4 * 3 + len(wanted) :]
        left = room - len(wanted) - len(thought)
        before = prompts.fitted(task, left, left, setting.store.media)[0] + thought
        ids = torch.tensor([before + wanted], device=setting.device)
        logits = model(input_ids=ids, logits_to_keep=len(wanted) + 1, use_cache=False).logits[
            0, -len(wanted) - 1 : -1
        ]
        return float(logits.float().log_softmax(-1).gather(1, ids[0, len(before) :, None]).sum())

    def score(group: Group) -> Sequence[Score]:
        wanted = [text for text in references(group.task) if text.strip()]
        return [
            fmean(of_reference(group.task, s, w) for w in wanted) if wanted else None
            for s in group.sides
        ]

    return score


def _python(term: terms.PythonTerm, setting: Setting) -> Scorer:
    path = trusted_file(term, setting.store.folder)
    module = load_module(path)
    if not callable(function := getattr(module, term.function, None)):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise PrefdeskError(
            f"{path} has no function {term.function!r}: {suggest(term.function, names)}"
        )

    wants_files = "files" in inspect.signature(function).parameters

    def score(group: Group) -> Sequence[Score]:
        size, prompt = len(group.sides), group.task.prompt
        details = merge_details(group.task.details)
        columns = details.get("meta", {}) | {
            key: details.get(key) for key in ("reference", "source")
        }
        replies = [side.conversation or "" for side in group.sides]
        given: Json = {
            "prompts": [prompt] * size,
            "completions": replies
            if isinstance(prompt, str)
            else [as_messages(r, "assistant") for r in replies],
            "completion_ids": [list(ids) for ids in group.ids] if group.ids else [[]] * size,
            "trainer_state": None,
        }
        if wants_files and all(side.medium != "text" for side in group.sides):
            # Of an episode with a video, its arrays.
            given["files"] = [str(setting.store.media / x.body[min(x.body)]) for x in group.sides]
        scores = function(**{name: [value] * size for name, value in columns.items()} | given)
        return list(scores)

    return score


SCORERS: dict[str, Callable[[Any, Setting], Scorer]] = {
    "run": RunScorer,
    "rubric": RubricScorer,
    "judge": _judge,
    "embedding": _embedding,
    "log_prob": _log_prob,
    "python": _python,
    **dict.fromkeys([*CHECKS, "pattern", "json", "length"], _check),
    **dict.fromkeys(["box_iou", "box_gaussian"], _boxes),
    **dict.fromkeys(["code", "sql"], _executed),
}
