"""The active queue: a fast head, refitted as labels arrive, picks the next pairs."""

import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy
import torch

from prefdesk.domain.comparison import comparisons
from prefdesk.domain.content import Json
from prefdesk.domain.judgement import Item, item_of
from prefdesk.domain.project_settings import ProjectSettings
from prefdesk.domain.roster import name_key
from prefdesk.domain.splits.split import item_split, placement_of
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.assignment import ItemJudges, assignment, bucket_of
from prefdesk.labeling.queue import ordinary_items
from prefdesk.recipes.files import check_recipe, find_recipe
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.rewards import active_learning
from prefdesk.rewards.active_learning import Floats
from prefdesk.store.queries.items import drawn_tasks, labelled_tasks
from prefdesk.store.queries.on_request import OrdinaryTrajectories
from prefdesk.store.sqlite.cache import Cache
from prefdesk.store.store import Store
from prefdesk.targets.labels import LabelFilter, read_labels, readable_as
from prefdesk.training.backbone.loading import is_on_this_machine
from prefdesk.training.reward_model.dataset import new_encoder, ways_to_read
from prefdesk.training.reward_model.encoders.base import Encoder
from prefdesk.training.reward_model.head import FEATURE_RIDGE
from prefdesk.training.reward_model.model import pooled_rows

BATCH = 20
# Of a batch: held-out pairs at random, which keeps the test split's share, and others at random.
HELD_OUT = 3
AT_RANDOM = 3
_POOL_TASKS = 600
_LABELLED_TASKS = 2000
_SIDES_A_TASK = 400
_READING_SECONDS = 2.0  # a call, so that the inference service's other jobs get their turn
_ORIGINS = ("person", "script", "unknown")


@dataclass(frozen=True)
class _Pair:
    task: str
    item: Item
    held_out: bool


class _Vote(NamedTuple):
    task: str
    item: tuple[str, str]
    target: float  # the chance that the first wins


def prior_scaled(rows: Floats, encoder: Encoder, extra_features: int) -> Floats:
    """An encoder's pooled rows, scaled by the prior of the reward model that they will train."""
    feature_ridges = encoder.feature_ridges or [FEATURE_RIDGE] * extra_features
    return active_learning.rescale_features(rows, encoder.default_ridge or 1.0, feature_ridges)


class ActiveSampler:
    """Picks the pairs to label next: most by `active_learning`, and some at random."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store = store
        self._device = device
        self._rng = random.Random()
        recipe = check_recipe(find_recipe("reward", store.folder).values({"device": "cpu"}))
        assert isinstance(recipe, RewardRecipe)
        self._recipe = recipe
        self._cache = Cache(store.folder, "features")
        self._encoder: Encoder | None = None
        self._reads = "text"
        self._single = False
        self._all_task_data: dict[str, TaskData] = {}
        self._ordinary = OrdinaryTrajectories(store)
        self._sides: dict[str, list[str]] = {}  # by task, those that may be paired
        self._rows: dict[str, Floats | None] = {}  # None for a side that cannot be read
        self._extra_features = self._change = self._last_label = 0

    def choose(self, annotator: str) -> Json:
        """`asks` are the next pairs. `reading` says that another call would have more to go on."""
        self._catch_up()
        deadline = time.monotonic() + _READING_SECONDS
        is_read = self._read(deadline)
        if not is_read and not self._labels_are_read():
            return {"asks": [], "reading": True}
        known = {side: row for side, row in self._rows.items() if row is not None}
        votes = list(self._votes(known))
        open_pairs = list(self._open_pairs(annotator, known))
        candidates = [pair for pair in open_pairs if not pair.held_out]
        selected = self._most_informative(known, votes, candidates) if candidates and votes else []
        held_out = self._some([pair for pair in open_pairs if pair.held_out], HELD_OUT)
        others = self._some([pair for pair in candidates if pair not in selected], AT_RANDOM)
        requests = [(pair, "model") for pair in selected]
        for pair in held_out + others if selected else ():
            requests.insert(self._rng.randint(0, len(requests)), (pair, "chance"))
        if len(candidates) < _POOL_TASKS // 4:
            self._change = -1  # the pool is nearly spent, so the next call draws another
        return {
            "asks": [{"task": pair.task, "item": pair.item, "by": by} for pair, by in requests],
            "reading": not is_read,
        }

    def _some(self, pairs: list[_Pair], most: int) -> list[_Pair]:
        return self._rng.sample(pairs, min(most, len(pairs)))

    def _catch_up(self) -> None:
        store = self._store
        tasks = []
        change = store.last_change()
        if self._change != change:
            self._all_task_data = {}
            self._change = change
            self._last_label = 0
            self._ordinary = OrdinaryTrajectories(store)
            tasks = drawn_tasks(store, _POOL_TASKS, self._rng)
        labelled, self._last_label = labelled_tasks(store, self._last_label, _LABELLED_TASKS)
        self._all_task_data |= {task: self._placed(task) for task in (*labelled, *tasks)}
        self._sides |= {task: self._ordinary.of(task) for task in (*labelled, *tasks)}
        self._single = len(self._all_task_data) == 1 and store.task_count() == 1

    def _placed(self, task: str) -> TaskData:
        """With its split looked up once, since every one of its pairs asks for it."""
        task_data = self._store.task_data(task)
        return replace(
            task_data, task=replace(task_data.task, placement=placement_of(task_data.task))
        )

    def _load(self) -> Encoder:
        recipe = self._recipe
        wanted = LabelFilter(_ORIGINS, ("preferences",))
        labels = read_labels(
            self._store, self._all_task_data.values(), wanted, ways_to_read(recipe)
        )
        is_of_media = labels.reads != "text" and "text" in ways_to_read(recipe)
        of_media = recipe.audio_model if labels.reads == "audio" else recipe.image_model
        name = of_media if is_of_media else recipe.model
        if labels.reads != "episode" and not is_on_this_machine(name):
            raise PrefdeskError(f"{name} is not on this machine. A reward run downloads it.")
        self._reads = labels.reads
        return new_encoder(recipe, labels, self._store, self._device)

    def _unread(self, task_data: TaskData) -> list[str]:
        return [
            side.id for side in task_data.trajectories[-_SIDES_A_TASK:] if side.id not in self._rows
        ]

    def _labels_are_read(self) -> bool:
        return not any(
            self._unread(task_data)
            for task_data in self._all_task_data.values()
            if task_data.judgements
        )

    @torch.no_grad()
    def _read(self, deadline: float) -> bool:
        encoder = self._encoder = self._encoder or self._load()
        for task_data in sorted(
            self._all_task_data.values(), key=lambda task_data: not task_data.judgements
        ):
            for side in self._unread(task_data):
                if time.monotonic() > deadline:
                    return False
                self._rows[side] = None
                if self._reads in readable_as(task_data.task, task_data.by_id[side]):
                    try:
                        item = encoder.encode(
                            task_data.task, task_data.by_id[side], self._store.media
                        )
                        (row,) = pooled_rows(
                            encoder, [(side, None)], {side: item}, cache=self._cache
                        )
                    except PrefdeskError:
                        continue
                    self._rows[side] = row.cpu().numpy()
                    self._extra_features = item.unit_features.shape[1] + len(item.whole_features)
        return True

    def _split(self, task_data: TaskData, item: Item) -> str:
        return item_split(task_data, item, is_single=self._single)

    def _votes(self, known: dict[str, Floats]) -> Iterator[_Vote]:
        for task_data in self._all_task_data.values():
            for pair in (
                p for j in task_data.opinions if j.origin in _ORIGINS for p in comparisons(j)
            ):
                item = pair.winner, pair.loser
                if known.keys() >= set(item) and self._split(task_data, item) in ("train", "audit"):
                    yield _Vote(task_data.task.id, item, 1.0 if pair.strength else 0.5)

    def _open_pairs(self, annotator: str, known: dict[str, Floats]) -> Iterator[_Pair]:
        roster = self._store.roster()
        key = name_key(annotator)
        shares = assignment(roster, self._store.project_settings().overlap)
        for task, task_data in self._all_task_data.items():
            positions = {side: place for place, side in enumerate(self._sides[task])}
            people = [j for j in task_data.judgements if j.origin == "person"]
            done = {item_of((p.winner, p.loser)) for j in people for p in comparisons(j)}
            done |= {j.item for j in people if name_key(j.by or "") == key and j.item}
            for item in ordinary_items(self._sides[task], ProjectSettings(singles="none")):
                if item in done or not known.keys() >= set(item):
                    continue
                split = self._split(task_data, item)
                if split == "excluded":
                    continue
                if not roster.members or key in shares.owed_by(
                    bucket_of(task, item, positions), ItemJudges()
                ):
                    yield _Pair(task, item, split == "test")

    def _most_informative(
        self, known: dict[str, Floats], votes: list[_Vote], candidates: list[_Pair]
    ) -> list[_Pair]:
        place = {side: n for n, side in enumerate(known)}
        assert self._encoder
        rows = prior_scaled(numpy.stack(list(known.values())), self._encoder, self._extra_features)

        def differences_of(pairs: list[tuple[str, ...]]) -> Floats:
            first, second = ([place[pair[n]] for pair in pairs] for n in (0, 1))
            differences: Floats = rows[first] - rows[second]
            return differences

        open_differences = differences_of([pair.item for pair in candidates])
        voted = differences_of([vote.item for vote in votes])
        basis = active_learning.principal_components(numpy.r_[open_differences, voted])
        targets = numpy.array([vote.target for vote in votes])
        posterior = active_learning.fit_logistic(voted @ basis, targets, 1.0)
        task_place = {task: n for n, task in enumerate(self._all_task_data)}
        chosen = active_learning.most_informative(
            open_differences @ basis,
            *posterior,
            BATCH - HELD_OUT - AT_RANDOM,
            numpy.array([task_place[pair.task] for pair in candidates]),
            numpy.bincount([task_place[vote.task] for vote in votes], minlength=len(task_place)),
        )
        return [candidates[n] for n in chosen]
