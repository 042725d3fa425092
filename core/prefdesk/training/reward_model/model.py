"""A reward model. It scores units, and a region's score is the mean over its units."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy
import torch
from safetensors.torch import load_file, save_file

from prefdesk.domain.content import Json, content_id
from prefdesk.domain.region import Region
from prefdesk.domain.steps import Conversation
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.rewards.evaluation.verdict import NEEDS_REFERENCE
from prefdesk.store.sqlite.cache import Cache
from prefdesk.system.progress import Progress, no_progress
from prefdesk.targets.label_targets import OVERALL
from prefdesk.targets.labels import Reads, readable_as
from prefdesk.training.backbone.loading import fingerprint
from prefdesk.training.engine.device_sums import to_device
from prefdesk.training.engine.devices import best_device
from prefdesk.training.engine.library_settings import without_cudnn_attention
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.reward_model.encoders.base import ENCODERS, SCORING_TOKENS, Encoded, Encoder
from prefdesk.training.reward_model.filler.detector import Filler
from prefdesk.training.reward_model.filler.penalty import FillerPenalty
from prefdesk.training.reward_model.head import RewardHead
from prefdesk.training.reward_model.loss import Row

FORMAT = 3
# Settings that leave the hidden states alone.
_EXTRAS = ("reference", "checks", "baselines", "sentence_overlap")
_WITHOUT_REFERENCE = "head_without_reference.safetensors"
log_once = cache(logging.getLogger("prefdesk").warning)


def log_alarm(_kind: str, text: str) -> None:
    log_once(text)


class MissingReference(BadInput):
    """A task has no reference, and the model cannot score without one."""


Reply = Conversation | Json  # text, messages, or a trajectory as the exchange format has it


def pooled_rows(
    encoder: Encoder,
    rows: Sequence[Row],
    encoded: Mapping[str, Encoded],
    budget: int = SCORING_TOKENS,
    heartbeat: Callable[[], None] = lambda: None,
    cache: Cache | None = None,
    progress: Progress = no_progress,
) -> torch.Tensor:
    """The head's input for each row. Only a frozen backbone may be given a cache."""
    settings = {key: value for key, value in encoder.settings.items() if key not in _EXTRAS}
    weights = fingerprint(settings["model"]) if cache and "model" in settings else None
    model = content_id(settings, weights, str(next(encoder.backbone.parameters()).dtype))
    keys = [content_id(model, encoded[side].key, units) for side, units in rows]
    means: dict[str, torch.Tensor] = {}
    wanted: dict[str, dict[str, Row]] = {}
    for key, row in zip(keys, rows, strict=True):
        if cache and key not in means and (stored := cache.get(key)):
            means[key] = torch.frombuffer(bytearray(stored), dtype=torch.float32).to(encoder.device)
        elif key not in means:
            wanted.setdefault(encoded[row[0]].key, {})[key] = row
    groups = list(wanted.values())
    items = [encoded[next(iter(group.values()))[0]] for group in groups]
    done, total = 0, sum(len(item.positions) + 1 for item in items)  # long ones take longer
    for batch in encoder.batches(items, budget):
        heartbeat()
        progress(done / total)
        done += sum(len(items[place].positions) + 1 for place in batch)
        new_means = {}
        states = encoder.hidden([items[n] for n in batch], budget)
        for place, hidden in zip(batch, states, strict=True):
            for key, (_, units) in groups[place].items():
                chosen = (
                    slice(None) if units is None else to_device(torch.tensor(units), hidden.device)
                )
                new_means[key] = hidden[chosen].mean(0)
        means |= new_means
        if cache:
            cache.put({key: mean.cpu().numpy().tobytes() for key, mean in new_means.items()})
    unit_features = [
        numpy.r_[
            encoded[side].unit_features[list(units) if units else slice(None)].mean(0),
            encoded[side].whole_features,
        ]
        for side, units in rows
    ]
    extra_features = torch.tensor(numpy.array(unit_features), dtype=torch.float32)
    extra_features = to_device(extra_features, encoder.device)
    return torch.cat([torch.stack([means[key] for key in keys]), extra_features], 1)


class RewardModel:
    """An encoder and its head. One that reads references has a second head for tasks without."""

    def __init__(
        self,
        reads: Reads,
        encoder: Encoder,
        head: RewardHead,
        head_without_reference: RewardHead | None = None,
        *,
        alarm: Callable[[str, str], None] = log_alarm,
    ) -> None:
        """`alarm` is told, with a kind and a text, when memory runs out and a pass is halved."""
        self.reads = reads
        self.encoder = encoder
        self.head = head.to(encoder.device)
        self.head_without_reference = head_without_reference
        if head_without_reference:
            head_without_reference.to(encoder.device)
        self.filler: FillerPenalty | None = None
        self.warn: Callable[[str], None] = log_once  # told of what a score leaves out
        self._backoff = OomBackoff(SCORING_TOKENS, "scored tokens", alarm)

    @classmethod
    def load(
        cls,
        folder: Path,
        device: torch.device | str | None = None,
        alarm: Callable[[str, str], None] = log_alarm,
    ) -> Self:
        if not (folder / "reward.json").is_file():
            raise PrefdeskError(f"{folder} holds no reward model")
        saved = json.loads((folder / "reward.json").read_text(encoding="utf-8"))
        if saved["format"] > FORMAT:
            raise PrefdeskError(f"{folder} was saved by a newer Prefdesk: upgrade to load it")
        encoder = ENCODERS[saved["reads"]].make(
            saved["reader"], torch.device(device or best_device()), folder
        )
        encoder.restore(folder)

        def load_head(path: Path) -> RewardHead:
            head = encoder.head_class(
                saved["heads"], *saved["sizes"], pretrained="classifier" in encoder.settings
            )
            head.load_state_dict(load_file(path))
            return head

        second = folder / _WITHOUT_REFERENCE
        without_reference = load_head(second) if second.is_file() else None
        model = cls(
            saved["reads"],
            encoder,
            load_head(folder / "head.safetensors"),
            without_reference,
            alarm=alarm,
        )
        if "filler" in saved:
            model.filler = FillerPenalty.load(folder, saved["filler"], encoder.device)
        return model

    def save(self, folder: Path) -> None:
        self.encoder.save(folder)
        save_file(self.head.state_dict(), folder / "head.safetensors")
        if self.head_without_reference:
            save_file(self.head_without_reference.state_dict(), folder / _WITHOUT_REFERENCE)
        settings: Json = {"format": FORMAT, "reads": self.reads, "reader": self.encoder.settings}
        settings |= {"heads": self.head.names, "sizes": self.head.sizes}
        if self.filler:
            settings["filler"] = self.filler.save(folder)
        (folder / "reward.json").write_text(
            json.dumps(settings, indent=2), encoding="utf-8", newline="\n"
        )

    @property
    def needs_reference(self) -> bool:
        """Whether it reads references and, as in format 1, has no head for tasks without one."""
        columns = [self.head.sizes[0] + column for column in self.encoder.reference_columns]
        return not self.head_without_reference and bool(self.head.scale[columns].isfinite().any())

    def head_for(self, item: Encoded) -> RewardHead:
        """The head that scores a trajectory, which depends on whether its task has a reference."""
        if item.has_reference:
            return self.head
        if self.needs_reference:
            raise MissingReference(NEEDS_REFERENCE)
        return self.head_without_reference or self.head

    @without_cudnn_attention()
    def score(
        self,
        prompt: Conversation,
        replies: Sequence[Reply],
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> list[float]:
        """A score for each reply. Higher is better."""
        return self.head_scores(*given_replies(prompt, replies, tools, reference), Path())[OVERALL]

    @without_cudnn_attention()
    def explain(
        self,
        prompt: Conversation,
        reply: Reply,
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> Json:
        """Its `score`, each graded criterion from 0 to 1, and each unit's region and score."""
        task, (trajectory,) = given_replies(prompt, [reply], tools, reference)
        return self.explain_trajectory(task, trajectory, Path())

    @torch.no_grad()
    def head_scores(
        self, task: Task, sides: Sequence[Trajectory], media: Path
    ) -> dict[str, list[float]]:
        """By head, each side's raw score. Equal sides are read once, and score the same."""
        if not sides:
            return {name: [] for name in self.head.names}
        found = self.filler.detector.find(task, sides) if self.filler else []
        read = [*sides, *(each.stripped for each in found)]
        distinct = {side.id: side for side in read}
        encoded = {name: self.encode(task, side, media) for name, side in distinct.items()}
        head = self.head_for(encoded[sides[0].id])
        wholes = [(side, None) for side in encoded]
        rows = self._backoff.run(partial(pooled_rows, self.encoder, wholes, encoded))
        positions = [list(encoded).index(side.id) for side in read]
        if found:
            scores = self.penalised_scores(head, found, *rows[positions].chunk(2))
        else:
            scores = head(rows, rows.new_ones(len(rows), dtype=torch.bool))[positions]
        return dict(zip(self.head.names, scores.T.tolist(), strict=True))

    def penalised_scores(
        self,
        head: RewardHead,
        found: Sequence[Filler],
        as_written: torch.Tensor,
        stripped: torch.Tensor,
    ) -> torch.Tensor:
        """From the head's input for each reply, with its filler and without.

        Checks are of the reply as it was written, since one may ask for what is taken out.
        """
        assert self.filler
        columns = [head.sizes[0] + column for column in self.encoder.check_columns]
        stripped = stripped.clone()
        stripped[:, columns] = as_written[:, columns]
        is_whole = stripped.new_ones(len(stripped), dtype=torch.bool)
        return self.filler.scores(found, head(as_written, is_whole), head(stripped, is_whole))

    @torch.no_grad()
    def explain_trajectory(self, task: Task, side: Trajectory, media: Path) -> Json:
        heads = {name: score for name, (score,) in self.head_scores(task, [side], media).items()}
        return {
            "score": heads.pop(OVERALL),
            "criteria": {
                name: torch.tensor(score).sigmoid().item() for name, score in heads.items()
            },
            "units": [
                {"region": region.dump(), "score": score}
                for region, score in self.region_scores(task, side, media)
            ],
        }

    def region_scores(
        self, task: Task, side: Trajectory, media: Path
    ) -> list[tuple[Region, float]]:
        """Those that show somewhere."""
        encoded = self.encode(task, side, media)
        (scores,) = self.penalised_unit_scores(task, [side], [encoded])
        regions = (self.encoder.region(encoded, side, unit) for unit in range(len(scores)))
        return [(r, score) for r, score in zip(regions, scores.tolist(), strict=True) if r]

    def step_scores(self, task: Task, side: Trajectory, media: Path) -> list[tuple[Region, float]]:
        """Each step that the assistant took; of a lone text, each line; of a clip, each frame."""
        if side.medium != "text":
            return self.region_scores(task, side, media)
        regions = [Region(step=n) for n in side.own_steps]
        text = side.body.get("text")
        if text:
            regions = [Region(step=0, span=line.span()) for line in re.finditer(r"\S.*", text)]
        encoded = self.encode(task, side, media)
        (scores,) = self.penalised_unit_scores(task, [side], [encoded])
        covered = ((r, self.encoder.cover(encoded, side, r).tolist()) for r in regions)
        return [(region, scores[units].mean().item()) for region, units in covered if units]

    def penalised_unit_scores(
        self, task: Task, sides: Sequence[Trajectory], items: Sequence[Encoded]
    ) -> list[torch.Tensor]:
        """The `unit_scores` of the encoded sides, with those of filler lowered."""
        scores = self.unit_scores(items)
        if not self.filler:
            return scores
        found = self.filler.detector.find(task, sides)
        return list(map(self.filler.unit_scores, found, (x.positions for x in items), scores))

    @torch.no_grad()
    def unit_scores(self, items: Sequence[Encoded]) -> list[torch.Tensor]:
        return self._backoff.run(partial(self._unit_scores, items))

    def _unit_scores(self, items: Sequence[Encoded], budget: int) -> list[torch.Tensor]:
        found = {}
        for batch in self.encoder.batches(items, budget):
            for n, hidden in zip(
                batch, self.encoder.hidden([items[n] for n in batch], budget), strict=True
            ):
                unit_features = torch.from_numpy(items[n].unit_features).to(hidden.device)
                found[n] = self.score_features(
                    torch.cat([hidden, unit_features], 1), self.head_for(items[n])
                )
        return [found[n] for n in range(len(items))]

    def score_features(
        self, features: torch.Tensor, head: RewardHead | None = None
    ) -> torch.Tensor:
        head = head or self.head
        rows = torch.nn.functional.pad(features, (0, head.sizes[2]))
        scores: torch.Tensor = head(rows, rows.new_zeros(len(rows), dtype=torch.bool))
        return scores[:, 0]

    def encode(self, task: Task, side: Trajectory, media: Path) -> Encoded:
        if self.reads not in readable_as(task, side):
            raise BadInput(f"this reward model reads {ENCODERS[self.reads].what} alone")
        encoded = self.encoder.encode(task, side, media)
        if encoded.prompt_cut:
            limit = self.encoder.settings["max_tokens"]
            self.warn(
                "The prompt's start was cut, since this reward model reads "
                f"{limit:,} tokens at once. All of the reply was read."
            )
        if encoded.was_cut:
            self.warn(
                "The start of a prompt or of a reply was cut, since this reward model reads "
                f"{self.encoder.settings['max_tokens']:,} tokens. Their end was read."
            )
        return encoded


def given_replies(
    prompt: Conversation, replies: Sequence[Reply], tools: list[Json] | None, reference: Any
) -> tuple[Task, list[Trajectory]]:
    if isinstance(replies, str | dict):
        raise TypeError("replies should be a list, even of one")
    task = Task(prompt, tools, () if reference is None else ({"reference": reference},))
    sides = [Trajectory.given(task.id, reply) for reply in replies]
    for name in (name for side in sides if side.medium != "text" for name in side.body.values()):
        if not Path(name).exists():
            raise BadInput(f"{name} was not found")
    return task, sides
