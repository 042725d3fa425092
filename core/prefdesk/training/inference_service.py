"""The inference service: short jobs that need torch, outside the queue, in and out as JSON."""

import sys
import traceback
from collections.abc import Collection
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

import torch
from accelerate.utils.memory import clear_device_cache

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.interpreter.model_cache import pipeline_index
from prefdesk.judges import drafting
from prefdesk.judges.questions import JudgePrompt, MediaPresentation
from prefdesk.judges.server_keys import key_for, only_servers
from prefdesk.recipes.files import check_recipe
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.runs.state.folder import model_address, reward_terms
from prefdesk.store.store import Store
from prefdesk.system.channel import Channel
from prefdesk.system.progress import Progress, no_progress
from prefdesk.targets.label_targets import OVERALL
from prefdesk.training.engine.devices import best_device, unused_gpu
from prefdesk.training.engine.failures import explain, is_out_of_memory
from prefdesk.training.estimates import estimate_memory
from prefdesk.training.evaluation import judging
from prefdesk.training.evaluation.checkpoints import CheckpointComparison
from prefdesk.training.evaluation.reward_distance import compare
from prefdesk.training.judge.opening import open_judge
from prefdesk.training.reward_model.active_sampler import ActiveSampler
from prefdesk.training.reward_model.export import export_classifier
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from prefdesk.training.tuning.full import FullTuning
from prefdesk.training.tuning.lora import LoraTuning

_PREVIEWED = 8  # replies of a task
_MODELS_KEPT = 3


class InferenceService:
    """The jobs that the window and the commands can ask for, one public method each."""

    def __init__(self, store: Store, device: str, progress: Progress = no_progress) -> None:
        self.device = torch.device(device)
        self._store = store
        self._progress = progress
        self._scoring = ScoringContext(store, self.device)
        self._composite: CompositeReward | None = None
        self._keys: list[str] = []  # of its servers
        self._comparison = CheckpointComparison(store.folder, self.device)

    def score(self, run: str, line: Json, units: bool = False) -> Json:
        model = self._scoring.reward(run)
        group = _group(line)
        names = list(line["replies"])
        self._scoring.warnings.clear()
        scores = model.head_scores(group.task, group.replies, Path())[OVERALL]
        found: Json = {"scores": dict(zip(names, scores, strict=True))}
        if units:
            by_unit = [model.explain_trajectory(group.task, side, Path()) for side in group.replies]
            for key in ("criteria", "units"):
                found[key] = {name: each[key] for name, each in zip(names, by_unit, strict=True)}
        return found | _if_any(warnings=self._scoring.warnings)

    def needs_reference(self, run: str) -> bool:
        return self._scoring.reward(run).needs_reference

    def score_terms(self, recipe: Json, line: Json) -> Json:
        composite = self._composite_for(recipe)
        names = list(line["replies"])
        composite.problems.clear()
        scored = composite.score(_group(line))
        terms = {
            term: dict(zip(names, column, strict=True)) for term, column in scored.terms.items()
        }
        found = {"scores": dict(zip(names, scored.totals, strict=True)), "terms": terms}
        return found | _if_any(problems=composite.problems, warnings=scored.warnings)

    def is_language_model(self, reward: str) -> bool:
        return judging.is_language_model(reward)

    def judge_items(
        self,
        keys: Json,
        server: str | None,
        line: Json,
        items: list[tuple[list[str], bool]],
    ) -> Json:
        """A judge's scores for each item: some of the line's replies, and whether to rate each."""
        scoring = self._scoring
        showing = MediaPresentation(**{k: keys.pop(k) for k in ("goal", "frames") if k in keys})
        judge = scoring.cached(
            ("judge", server, server and key_for(server), *keys.items()),
            partial(
                open_judge,
                self._store.folder,
                server=server,
                device=self.device,
                heartbeat=scoring.heartbeat,
                **keys,
            ),
        )
        judge.problems.clear()
        group = _group(line)
        by_name = dict(zip(line["replies"], group.replies, strict=True))
        ask = self._store.project_settings().question
        scores = [
            judging.judged_scores(
                judge, group.task, [by_name[x] for x in names], ask, showing, rated=rated
            )
            for names, rated in items
        ]
        return {"scores": scores} | _if_any(problems=judge.problems)

    def paint(self, run: str, task: str, sides: list[str]) -> list[Json]:
        model = self._scoring.reward(run)
        task_data = self._store.task_data(task)
        return [
            model.explain_trajectory(task_data.task, task_data.by_id[side], self._store.media)
            for side in sides
        ]

    def shade(self, run: str, replies: list[tuple[str, Conversation]]) -> list[list[Json]]:
        """The scored units of each reply, which comes with its task's id."""
        model = self._scoring.reward(run)
        media = self._store.media
        found = []
        for task, text in replies:
            units = model.region_scores(
                self._store.task_data(task).task, Trajectory.given(task, text), media
            )
            found.append([{"region": region.dump(), "score": score} for region, score in units])
        return found

    def compare(self, one: str, other: str) -> Json:
        return compare(self._scoring.reward(one), self._scoring.reward(other), self._store)

    def preview(self, recipe: Json, task: str, reload: bool) -> Json:
        """With `reload`, the recipe's code and rubrics are read anew."""
        if reload:
            self._composite = None
        composite = self._composite_for(recipe)
        task_data = self._store.task_data(task)
        sides = task_data.trajectories[:_PREVIEWED]
        composite.problems.clear()
        scored = composite.score(ReplyGroup(task_data.task, sides))
        return {
            "prompt": task_data.task.steps[-1].text[:400],
            "replies": [(side.reply or f"({side.medium})")[:400] for side in sides],
            "totals": scored.totals,
            "terms": scored.terms,
            "problems": [*composite.problems, *scored.warnings],
        }

    def draft(
        self,
        model: str,
        server: str | None,
        place: int,
        most: int,
        author: str | None = None,
        task: str | None = None,
    ) -> Json:
        """The criterion that the judge reads out of one pair, or out of one task's prompt."""

        def read() -> list[JudgePrompt]:
            if task and author:
                return drafting.task_questions(self._store, task, author)
            return drafting.draft_questions(self._store, most, author)

        questions = self._scoring.cached(("drafts", self._store.clock(), author, task), read)
        if not questions:
            raise PrefdeskError("No pair of text replies has a winner yet. Label some first.")
        judge = self._scoring.judge(model, server)
        text = drafting.draft_criterion(judge, questions[place])
        return {
            "text": text,
            "pairs": len(questions),
            "request": questions[place].texts[0][1][-200:],
        }

    def choose(self, annotator: str) -> Json:
        return self._active_sampler.choose(annotator)

    def estimate(self, recipe: Json) -> Json | None:
        parsed = check_recipe(recipe)
        project = self._store.folder
        found = estimate_memory(model_address(project, parsed.model), parsed, project=project)
        if not found:
            return None
        unused = unused_gpu() if parsed.device != "cpu" else None
        sentence = f"No GPU would be used: {unused}. {found.sentence}" if unused else found.sentence
        return asdict(found) | {"fits": found.fits, "unused_gpu": unused, "sentence": sentence}

    def try_policy(
        self,
        run: str,
        step: int | None,
        line: Json,
        each: int,
        tokens: int,
        seed: int,
        reward: str = "",
    ) -> Json:
        composite = None
        if reward:
            self._progress(0, f"Loading {reward}")
            terms = reward_terms(self._store.folder, reward) or RewardTerms.of_run(reward)
            composite = self._composite_for(terms.dump())
        task = _task(line)
        return self._comparison.replies(
            run, step, task, each, tokens, seed, composite, self._progress
        )

    def merge(self, adapter: str, base: str, revision: str | None, folder: str) -> None:
        self._progress(0.1, "Loading the base model")
        if pipeline_index(base):
            # Imported here, since diffusers may be missing.
            from prefdesk.training.diffusion.policy import merge_pipeline

            merge_pipeline(adapter, base, revision, Path(folder))  # which stays in float32
        else:
            LoraTuning.export_merged(adapter, base, revision, Path(folder), self._progress)

    def export_whole(self, saved: str, base: str, revision: str | None, folder: str) -> None:
        self._progress(0.1, "Loading the model")
        FullTuning.export_merged(saved, base, revision, Path(folder), self._progress)

    def export_reward(self, saved: str, folder: str) -> Json:
        return export_classifier(Path(saved), Path(folder), self._progress)

    def rename_adapter(self, folder: str, base: str) -> None:
        LoraTuning.export(Path(folder), base)

    def forget_old_models(self) -> None:
        loaded = self._scoring.loaded
        for key in list(islice(loaded, max(len(loaded) - _MODELS_KEPT, 0))):
            del loaded[key]

    @cached_property
    def _active_sampler(self) -> ActiveSampler:
        return ActiveSampler(self._store, self.device)

    def _composite_for(self, fields: Json) -> CompositeReward:
        recipe = RewardTerms.parse(fields)
        keys = [key_for(server) for server in recipe.servers]
        if self._composite is None or self._composite.recipe != recipe or keys != self._keys:
            self._keys = keys
            self._composite = CompositeReward(recipe, self._scoring)
        return self._composite


def _if_any(**sentences: Collection[str]) -> Json:
    return {key: list(some) for key, some in sentences.items() if some}


def _task(line: Json) -> Task:
    return Task(line["prompt"], line.get("tools"), (line.get("details", {}),))


def _group(line: Json) -> ReplyGroup:
    task = _task(line)
    return ReplyGroup(task, [_trajectory(task, reply) for reply in line["replies"].values()])


def _trajectory(task: Task, reply: Conversation | Json) -> Trajectory:
    side = Trajectory.given(task.id, reply)
    if isinstance(reply, dict) and reply.get("cut_off"):
        return replace(side, details=(*side.details, {"cut_off": True}))
    return side


def serve(project: Path, channel: Channel) -> None:
    def progress(done: float, doing: str = "") -> None:
        channel.send({"progress": [done, doing]})

    jobs: InferenceService

    def do(name: str, arguments: Json) -> object:
        nonlocal jobs
        try:
            return getattr(jobs, name)(**arguments)
        except Exception as error:
            # A full card may also fail while CUDA starts, with errors of other types.
            if jobs.device.type == "cpu" or not is_out_of_memory(error):
                raise
        jobs = InferenceService(store, "cpu", progress)  # a run has the card
        clear_device_cache(garbage_collection=True)
        return do(name, arguments)

    with Store(project) as store:
        # Someone is using the window, so one core is theirs.
        torch.set_num_threads(max(torch.get_num_threads() - 1, 1))
        jobs = InferenceService(store, best_device(), progress)
        for arguments in channel:
            try:
                with only_servers(arguments.pop("servers", {})):
                    channel.send({"result": do(arguments.pop("job"), arguments)})
            except Exception as error:
                if not isinstance(error, PrefdeskError):
                    traceback.print_exc(file=sys.stderr)
                channel.send({"error": explain(error, "this model")})
            jobs.forget_old_models()
            clear_device_cache()  # torch would keep what the job freed from the runs
