"""A set of labels made ready for one reader: encoded, laid out as a table, and pooled."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy
import torch

from prefdesk.errors import PrefdeskError
from prefdesk.model.case import Case
from prefdesk.model.checks import references
from prefdesk.model.content import Json
from prefdesk.rewards.labels import (
    NEEDS_EYES,
    WITH_IMAGES,
    WORDS,
    Example,
    LabelFilter,
    Labels,
    Reads,
    all_labels,
)
from prefdesk.rewards.lessons import OVERALL, Piece
from prefdesk.runs.reward_keys import RewardRecipe
from prefdesk.store.cache import Cache
from prefdesk.store.store import Store
from prefdesk.training.loading import adapter_base, is_vision_model, revision_of, sees
from prefdesk.training.reward.fitting import choose_ridge
from prefdesk.training.reward.head import Head
from prefdesk.training.reward.model import READERS, RewardModel, pooled_rows
from prefdesk.training.reward.readers.base import Encoded, Reader, Units
from prefdesk.training.reward.readers.episodes import episode_settings
from prefdesk.training.reward.table import build_table

_MEASURED = 2000  # trajectories, for the scale of units' clues


def ways_to_read(recipe: RewardRecipe) -> list[Reads]:
    if recipe.reads != "auto":
        return [recipe.reads]
    with suppress(PrefdeskError):  # said when the model is loaded, if it is needed at all
        if is_vision_model(recipe.model, local=True):
            return ["image", "clip"]
    return [way for way in READERS if way != "multimodal"]


def read_reward_labels(
    store: Store, cases: Iterable[Case], wanted: LabelFilter, recipe: RewardRecipe
) -> Labels:
    """A vision-language model reads text whether or not it has images."""
    found = all_labels(store, cases, wanted)
    labels = found.read_as(ways_to_read(recipe))
    is_open = recipe.reads == "auto" and labels.reads == "text"
    if is_open and sees(recipe.model, local=not labels.left_out[WITH_IMAGES]):
        return found.read_as(["multimodal"])
    return labels


def new_reader(recipe: RewardRecipe, labels: Labels, store: Store, device: torch.device) -> Reader:
    if labels.reads == "episode":
        sides = dict.fromkeys(side for example in labels.train for side in example.lesson.sides)
        about = episode_settings(store.media, map(labels.replies.__getitem__, sides))
        return READERS["episode"](about, device, None)
    name = recipe.model
    if adapter_base(name):
        raise PrefdeskError(f"{name} is an adapter, and a reward model needs a whole model.")
    if labels.reads in WORDS and is_vision_model(name):
        raise PrefdeskError(f"{name} reads pictures, and these labels are of text.")
    if labels.reads == "multimodal" and not sees(name):
        raise PrefdeskError(f"{name} {NEEDS_EYES}")
    if labels.reads not in WORDS and not is_vision_model(name):
        name = recipe.image_model
    reader = READERS[labels.reads]({"model": name} | _extras(recipe, labels, store), device, None)
    reader.about["revision"] = revision_of(name)
    return reader


def _extras(recipe: RewardRecipe, labels: Labels, store: Store) -> Json:
    if labels.reads not in WORDS:
        return {}
    versions = store.rubric_versions()
    in_use = (versions[name][-1] for name in store.brief().rubrics if name in versions)
    checks = [c.check.dump() for rubric in in_use for c in rubric.criteria if c.check]
    has_references = any(references(labels.tasks[example.task]) for example in labels.train)
    return {
        "max_tokens": recipe.max_tokens,
        "image_size": recipe.image_size,
        "reference": "reference" in recipe.extras and has_references,
        "checks": checks if "checks" in recipe.extras else [],
    }


class Study:
    def __init__(
        self,
        labels: Labels,
        reader: Reader,
        recipe: RewardRecipe,
        project: Path,
        breathe: Callable[[], None],
        encoded: dict[str, Encoded] | None = None,
        watch: Callable[[float], None] = lambda _: None,
    ) -> None:
        """`encoded` may hold what an earlier study encoded with the same reader."""
        self.labels, self.recipe, self.breathe = labels, recipe, breathe
        self.reader, self.media = reader, project / "media"
        self.encoded = {} if encoded is None else encoded
        self.units = cache(self._units)
        self._encode()
        labels.require_enough()
        self.examples = labels.train
        heads = [OVERALL, *sorted({e.lesson.head for e in self.examples} - {OVERALL})]
        device = reader.device
        self.table = build_table(
            self.examples, self.units, heads, recipe.margin, recipe.centering, device
        )
        self.is_whole = torch.tensor([units is None for _, units in self.table.rows], device=device)
        self.cache, budget = Cache(project, "features"), recipe.batch_tokens
        with torch.no_grad():
            rows = pooled_rows(
                reader, self.table.rows, self.encoded, budget, breathe, self.cache, watch
            )
        any_one = self.encoded[self.table.rows[0][0]]
        clues, whole = any_one.clues.shape[1], len(any_one.whole)
        self.model = RewardModel(
            labels.reads, reader, Head(heads, rows.shape[1] - clues - whole, clues, whole)
        )
        sides = [side for side, units in self.table.rows if units is None][:_MEASURED]
        unit_clues = numpy.concatenate([self.encoded[side].clues for side in sides])
        self.model.head.measure(rows, self.is_whole, torch.from_numpy(unit_clues).to(device))
        self.inputs = self.model.head.inputs(rows, self.is_whole)

    def ridge(self) -> float:
        if self.recipe.ridge:
            return self.recipe.ridge
        head, groups = self.model.head, [example.group for example in self.examples]
        return choose_ridge(
            self.inputs, self.table.terms, groups, head.precision, head.weight, self.breathe
        )

    @torch.no_grad()
    def whole_inputs(self, sides: Sequence[str], *, frozen: bool) -> torch.Tensor:
        """`frozen` says that the backbone is as it was loaded, so that the cache holds."""
        rows = [(side, None) for side in sides]
        budget, known = self.recipe.batch_tokens, self.cache if frozen else None
        pooled = pooled_rows(self.reader, rows, self.encoded, budget, self.breathe, known)
        return self.model.head.inputs(
            pooled, torch.ones(len(rows), dtype=torch.bool, device=pooled.device)
        )

    def _encode(self) -> None:
        labels, unread = self.labels, {}
        for side, reply in labels.replies.items():
            self.breathe()
            try:
                if side not in self.encoded:
                    self.encoded[side] = self.reader.encode(
                        labels.tasks[reply.task], reply, self.media
                    )
            except PrefdeskError as error:
                unread[side] = f"judgements of unreadable trajectories ({error})"
        labels.drop(lambda e: next((unread[s] for s in e.lesson.sides if s in unread), None))
        labels.drop(self._teaches_nothing)

    def _teaches_nothing(self, example: Example) -> str | None:
        first, second = example.lesson.first, example.lesson.second
        if any(not len(self.units(piece)) for piece in (first, second) if piece):
            is_review = first.outside is not None
            return "reviews with nothing unmarked" if is_review else "regions beyond what is read"
        # Held-out ones stay, and count as half right: dropping them would flatter the model.
        if second and first.is_whole and example.split != "test":
            one, other = self.encoded[first.side], self.encoded[second.side]
            if one.key == other.key and numpy.array_equal(one.whole, other.whole):
                return "comparisons whose sides are equal once tokenised and cut"
        return None

    def _units(self, piece: Piece) -> Units:
        encoded, reply = self.encoded[piece.side], self.labels.replies[piece.side]
        if piece.region:
            return self.reader.cover(encoded, reply, piece.region)
        left = numpy.ones(len(encoded.places), bool)
        for region in piece.outside or ():
            left[self.reader.cover(encoded, reply, region)] = False
        return numpy.flatnonzero(left)
