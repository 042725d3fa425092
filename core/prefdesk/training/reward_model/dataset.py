"""A set of labels made ready for one encoder: encoded, laid out as a table, and pooled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy
import torch

from prefdesk.domain.content import Json
from prefdesk.domain.left_out import LeftOut, Reason
from prefdesk.domain.media_kinds import PICTURE_READS
from prefdesk.domain.task_data import TaskData
from prefdesk.errors import PrefdeskError
from prefdesk.recipes.methods.reward import RewardRecipe
from prefdesk.rewards.lexical_features import has_reference
from prefdesk.store.sqlite.cache import Cache
from prefdesk.store.store import Store
from prefdesk.system.progress import Progress, no_progress
from prefdesk.targets.label_targets import OVERALL, Segment
from prefdesk.targets.labels import (
    NEEDS_VISION,
    TEXT_READS,
    LabelExample,
    LabelFilter,
    Labels,
    Reads,
    all_labels,
)
from prefdesk.training.backbone.loading import (
    adapter_base,
    is_image_model,
    is_on_this_machine,
    is_vision_language_model,
    revision_of,
)
from prefdesk.training.backbone.speech import is_speech_model
from prefdesk.training.backbone.vision import needs_pictures
from prefdesk.training.engine.device_sums import to_device
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.reward_model.encoders.audio import speech_model
from prefdesk.training.reward_model.encoders.base import ENCODERS, Encoded, Encoder, Units
from prefdesk.training.reward_model.encoders.classifier import describe_classifier
from prefdesk.training.reward_model.encoders.episodes import episode_settings
from prefdesk.training.reward_model.encoders.sequence import of_whole_texts
from prefdesk.training.reward_model.fitting import choose_ridge, fit, fit_steps
from prefdesk.training.reward_model.head import Prior, RewardHead
from prefdesk.training.reward_model.loss import Row, build_table
from prefdesk.training.reward_model.model import RewardModel, pooled_rows

_MAX_MEASURED = 2000  # trajectories, for the scale of units' features
# A thumb also says how hard its task was, which misleads a model that has to rank the replies to
# one task. So where a reply was compared too, its thumb counts for less.
_COMPARED_THUMB_WEIGHT = 0.25


def ways_to_read(recipe: RewardRecipe) -> list[Reads]:
    if recipe.reads != "auto":
        return [recipe.reads]
    with suppress(PrefdeskError):  # said when the model is loaded, if it is needed at all
        if is_image_model(recipe.model, local=True):
            return list(PICTURE_READS)
        if is_speech_model(recipe.model, local=True):
            return ["audio"]
    return [way for way in ENCODERS if way != "multimodal"]


def read_reward_labels(
    store: Store, all_task_data: Iterable[TaskData], wanted: LabelFilter, recipe: RewardRecipe
) -> Labels:
    """In a project that has pictures, a vision-language model reads them with the text."""
    found = all_labels(store, all_task_data, wanted)
    if recipe.head == "classifier":
        return of_whole_texts(found)
    labels = found.read_as(ways_to_read(recipe))
    may_see = recipe.reads == "auto" and labels.reads == "text"
    is_known = labels.left_out[LeftOut.WITH_IMAGES] or is_on_this_machine(recipe.model)
    if may_see and is_known and needs_pictures(recipe.model, store.media):
        return found.read_as(["multimodal"])
    return labels


def new_encoder(
    recipe: RewardRecipe,
    labels: Labels,
    store: Store,
    device: torch.device,
    *,
    baselines: bool = True,
) -> Encoder:
    """Without `baselines`, a text's features, prior and thumbs' weights are as in format 2."""
    if labels.reads == "episode":
        sides = dict.fromkeys(
            side for example in labels.train for side in example.label_target.sides
        )
        settings = episode_settings(store.media, map(labels.replies.__getitem__, sides))
        return ENCODERS["episode"].make(settings, device, None)
    name = speech_model(recipe) if labels.reads == "audio" else recipe.model
    if adapter_base(name):
        raise PrefdeskError(f"{name} is an adapter, and a reward model needs a whole model.")
    if labels.reads in TEXT_READS and is_image_model(name):
        raise PrefdeskError(f"{name} reads pictures, and these labels are of text.")
    if labels.reads == "multimodal" and not is_vision_language_model(name):
        raise PrefdeskError(f"{name} {NEEDS_VISION}")
    if labels.reads not in (*TEXT_READS, "audio") and not is_image_model(name):
        name = recipe.image_model
    if labels.reads == "audio" and not is_speech_model(name):
        raise PrefdeskError(f"{name} is no speech encoder of the Whisper or wav2vec 2.0 families.")
    if labels.reads in TEXT_READS and is_speech_model(name):
        raise PrefdeskError(f"{name} hears speech, and these labels are of text.")
    settings = {"model": name} | _extras(recipe, labels, store)
    if recipe.head == "classifier":
        settings = {"model": name, "max_tokens": recipe.max_tokens, "head": recipe.head}
        settings["tuned"] = recipe.tuning != "head"
    elif labels.reads in TEXT_READS:
        settings |= {"pictures": labels.reads == "multimodal", "baselines": baselines}
        settings["sentence_overlap"] = baselines and settings["reference"]
        if recipe.load_in_4bit:  # absent otherwise, so that cached features keep their keys
            settings["load_in_4bit"] = True
    classifier = describe_classifier(name) if labels.reads in TEXT_READS else None
    if classifier:
        settings["classifier"] = classifier
    encoder = ENCODERS[labels.reads].make(settings, device, None)
    encoder.settings["revision"] = revision_of(name)
    return encoder


def _extras(recipe: RewardRecipe, labels: Labels, store: Store) -> Json:
    if labels.reads not in TEXT_READS:
        return {}
    versions = store.rubric_versions()
    in_use = (versions[name][-1] for name in store.project_settings().rubrics if name in versions)
    checks = [c.check.dump() for rubric in in_use for c in rubric.criteria if c.check]
    has_references = any(has_reference(labels.tasks[example.task]) for example in labels.train)
    return {
        "max_tokens": recipe.max_tokens,
        "image_size": recipe.image_size,
        "marks_thoughts": True,
        "reference": "reference" in recipe.extras and has_references,
        "checks": checks if "checks" in recipe.extras else [],
    }


class RewardDataset:
    """A reward run's encoded labels and pooled features, and the new model that they train."""

    def __init__(
        self,
        labels: Labels,
        encoder: Encoder,
        recipe: RewardRecipe,
        project: Path,
        heartbeat: Callable[[], None],
        encoded: dict[str, Encoded] | None = None,
        progress: Progress = no_progress,
        alarm: Callable[[str, str], None] = lambda *_: None,
    ) -> None:
        """`encoded` may hold what an earlier dataset encoded with the same encoder."""
        self.labels = labels
        self.recipe = recipe
        self.heartbeat = heartbeat
        self.encoder = encoder
        self.media = project / "media"
        self.encoded = {} if encoded is None else encoded
        self.units = cache(self._units)
        self.ridge = cache(self._ridge)
        self._encode()
        labels.require_enough()
        self.examples = labels.train
        heads = [OVERALL, *sorted({e.label_target.head for e in self.examples} - {OVERALL})]
        device = encoder.device
        thumb_weight = _COMPARED_THUMB_WEIGHT if encoder.settings.get("baselines") else 1.0
        self.table = build_table(
            self.examples, self.units, heads, recipe.margin, recipe.centering, device, thumb_weight
        )
        self.is_whole = torch.tensor([units is None for _, units in self.table.rows], device=device)
        self.cache = Cache(project, "features")
        self._backoff = OomBackoff(recipe.batch_tokens, "scored tokens", alarm)
        rows = self._pooled_within_memory(self.table.rows, self.cache, progress)
        self._has_reference = torch.tensor(
            [self.encoded[side].has_reference for side, _ in self.table.rows], device=device
        )
        any_one = self.encoded[self.table.rows[0][0]]
        unit_features = any_one.unit_features.shape[1]
        whole = len(any_one.whole_features)
        self._sizes = rows.shape[1] - unit_features - whole, unit_features, whole
        self._of_reference = torch.zeros(rows.shape[1], dtype=torch.bool, device=device)
        self._of_reference[[self._sizes[0] + n for n in encoder.reference_columns]] = True
        self.heads = self._new_heads(heads, rows)
        self.model = RewardModel(labels.reads, encoder, *self.heads, alarm=alarm)
        self.model.warn = lambda _: None  # the report counts what was cut
        self._rows = self.imputed(rows, self._has_reference)
        if self.model.head.pretrained:
            # In the units of a score that spreads widely, or centering would outweigh the labels
            # and undo what the pretrained head knows.
            spread = self.model.head.scale[self._sizes[0] - 1].clamp(min=1)
            self.table.terms.centering.div_(spread.square())

    def inputs(self, head: RewardHead) -> torch.Tensor:
        """A head's input for each row of the table, from the backbone as it was loaded."""
        return head.inputs(self._rows, self.is_whole)

    def prior(self, head: RewardHead) -> Prior:
        return head.prior(self.ridge(head), self.encoder.feature_ridges)

    def fit(self, head: RewardHead) -> None:
        """Fits one of the `heads` to the backbone as it was loaded."""
        prior = self.prior(head)
        head.weight.data = fit(self.inputs(head), self.table.terms, prior, prior.mean)

    def fit_steps(self, head: RewardHead) -> Iterator[float]:
        """The same a step at a time, with the loss before each."""
        return fit_steps(self.inputs(head), self.table.terms, self.prior(head), head.weight)

    def imputed(self, rows: torch.Tensor, has_reference: torch.Tensor) -> torch.Tensor:
        """The rows, with the mean in the place of each feature that lacks its reference."""
        lacking = self._of_reference & ~has_reference[:, None]
        return torch.where(lacking, self.model.head.centre, rows)

    def pooled(self, numbers: torch.Tensor, budget: int) -> torch.Tensor:
        """Some rows of the table, from the backbone as it is now."""
        rows = [self.table.rows[number] for number in numbers.tolist()]
        pooled = pooled_rows(self.encoder, rows, self.encoded, budget, self.heartbeat)
        return self.imputed(pooled, self._has_reference[to_device(numbers, pooled.device)])

    def whole_rows(self, sides: Sequence[str], *, frozen: bool) -> torch.Tensor:
        """`frozen` says that the backbone is as it was loaded, so that the cache holds."""
        rows = [(side, None) for side in sides]
        return self._pooled_within_memory(rows, self.cache if frozen else None)

    @torch.no_grad()
    def _pooled_within_memory(
        self, rows: Sequence[Row], known: Cache | None, progress: Progress = no_progress
    ) -> torch.Tensor:
        return self._backoff.run(
            lambda budget: pooled_rows(
                self.encoder, rows, self.encoded, budget, self.heartbeat, known, progress
            )
        )

    def _ridge(self, head: RewardHead) -> float:
        if self.recipe.ridge:
            return self.recipe.ridge
        chosen = choose_ridge(
            self.inputs(head),
            self.table.terms,
            [example.group for example in self.examples],
            partial(head.prior, feature_ridges=self.encoder.feature_ridges),
            self.heartbeat,
            self.encoder.default_ridge,
        )
        return min(chosen, self.encoder.max_ridge)

    def _new_heads(self, names: Sequence[str], rows: torch.Tensor) -> list[RewardHead]:
        """The model's head. If that reads references, then also one that is blind to them."""
        everything = torch.ones_like(self._has_reference)
        without_reference = self._scaled_head(names, rows, everything, ignored=self._of_reference)
        if not (self._of_reference.any() and self._has_reference.any()):
            return [without_reference]
        nothing = torch.zeros_like(self._of_reference)
        head = self._scaled_head(names, rows, self._has_reference, ignored=nothing)
        head.copy_measures(without_reference, ~self._of_reference)
        return [head, without_reference]

    def _scaled_head(
        self, names: Sequence[str], rows: torch.Tensor, chosen: torch.Tensor, ignored: torch.Tensor
    ) -> RewardHead:
        """A head scaled to the `chosen` rows. It ignores a column that it never saw vary."""
        pretrained = "classifier" in self.encoder.settings
        head = self.encoder.head_class(names, *self._sizes, pretrained=pretrained)
        wholes = (chosen & self.is_whole).nonzero()[:_MAX_MEASURED, 0].tolist()
        unit_features = numpy.concatenate(
            [self.encoded[self.table.rows[n][0]].unit_features for n in wholes]
        )
        hidden, of_units, _ = self._sizes
        units = torch.from_numpy(unit_features).to(rows.device)
        head.to(rows.device).measure(
            rows[chosen].masked_fill(ignored, 0),
            self.is_whole[chosen],
            units.masked_fill(ignored[hidden : hidden + of_units], 0),
        )
        return head

    def _encode(self) -> None:
        labels = self.labels
        unread = {}
        for side, reply in labels.replies.items():
            self.heartbeat()
            try:
                if side not in self.encoded:
                    self.encoded[side] = self.encoder.encode(
                        labels.tasks[reply.task], reply, self.media
                    )
            except PrefdeskError as error:
                unread[side] = LeftOut.UNREADABLE.of(f"trajectories ({error})")
        labels.drop(lambda e: next((unread[s] for s in e.label_target.sides if s in unread), None))
        labels.drop(self._why_unusable)

    def _why_unusable(self, example: LabelExample) -> Reason | None:
        first, second = example.label_target.first, example.label_target.second
        if any(not len(self.units(segment)) for segment in (first, second) if segment):
            is_review = first.outside is not None
            return LeftOut.NOTHING_UNMARKED if is_review else LeftOut.UNREAD_REGION
        # Held-out ones stay, and count as half right: dropping them would flatter the model.
        if second and first.is_whole and example.split != "test":
            one, other = self.encoded[first.side], self.encoded[second.side]
            if one.key == other.key and numpy.array_equal(one.whole_features, other.whole_features):
                return LeftOut.EQUAL_TOKENS
        return None

    def _units(self, segment: Segment) -> Units:
        encoded = self.encoded[segment.side]
        reply = self.labels.replies[segment.side]
        if segment.region:
            return self.encoder.cover(encoded, reply, segment.region)
        left = numpy.ones(len(encoded.positions), bool)
        for region in segment.outside or ():
            left[self.encoder.cover(encoded, reply, region)] = False
        return numpy.flatnonzero(left)
