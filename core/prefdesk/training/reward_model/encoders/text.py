"""Text, by any encoder or decoder. The units are the reply's tokens, and the one that ends it."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import torch
import transformers
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from prefdesk.domain.checks import Check
from prefdesk.domain.content import Json, content_id
from prefdesk.domain.reference import references
from prefdesk.domain.region import Region
from prefdesk.domain.steps import part_offsets, transcript
from prefdesk.domain.task import Task, Trajectory
from prefdesk.media.pictures import images_in
from prefdesk.rewards.lexical_features import (
    BASELINE_COLUMNS,
    COLUMNS,
    REFERENCE_COLUMNS,
    SENTENCE_OVERLAP_COLUMN,
    WORD_COLUMNS,
    baseline_features,
    has_reference,
    text_features,
)
from prefdesk.training.backbone.four_bit import four_bit_options, keep_trainable
from prefdesk.training.backbone.loading import (
    context_size,
    is_decoder,
    is_vision_language_config,
    load_model,
    load_tokenizer,
)
from prefdesk.training.backbone.packing import PackedGroup, PrefixPacker
from prefdesk.training.backbone.tokens import PromptEncoder, pad
from prefdesk.training.backbone.vision import release_towers, vision_inputs
from prefdesk.training.reward_model.encoders.base import SCORING_TOKENS, Encoded, Encoder, Units
from prefdesk.training.reward_model.encoders.thoughts import tokenize_reply
from prefdesk.training.reward_model.encoders.windows import (
    SpecialTokens,
    Tokens,
    Window,
    WindowTemplate,
    split_token_budget,
)
from prefdesk.training.reward_model.head import FEATURE_RIDGE, RewardHead

_MIN_REPLY_TOKENS = 16  # tokens of a reply in a window that pictures nearly fill
# Prior precisions, chosen by cross-validation on the sets of tests/benchmarks/reward_baselines.py.
# The baselines are held back least, so a head starts from them and departs as the labels demand.
_HIDDEN_RIDGE = 10.0
_WORD_RIDGE = 100.0
_WHOLE_RIDGE = 30.0
_BASELINE_RIDGE = 3.0


class TextEncoder(Encoder):
    """Encodes a reply after its prompt, in overlapping windows if it exceeds the context."""

    def __init__(self, settings: Json, device: torch.device, saved: Path | None = None) -> None:
        self.tokenizer = load_tokenizer(str(saved / "tokenizer") if saved else settings["model"])
        self._special: SpecialTokens | None = None
        if self.tokenizer.sep_token is not None and not self.tokenizer.chat_template:
            self._special = SpecialTokens.of(self.tokenizer, pair=True)
        self._prompts = PromptEncoder(self.tokenizer)
        self._packer: PrefixPacker | None = None
        config = self._load(settings, device)
        self._context = context_size(config, self.tokenizer)
        self._max_tokens = min(settings["max_tokens"], self._context)
        self.settings = settings | {"max_tokens": self._max_tokens}
        self._checks = [Check.parse(check) for check in settings.get("checks", ())]
        self._reads_baselines = settings.get("baselines", False)  # no model before format 3 does
        if self._reads_baselines:
            self.default_ridge = _HIDDEN_RIDGE
            self.feature_ridges = (
                [_WORD_RIDGE] * WORD_COLUMNS
                + [_WHOLE_RIDGE] * (COLUMNS - WORD_COLUMNS)
                + [FEATURE_RIDGE] * len(self._checks)
                + [_BASELINE_RIDGE] * BASELINE_COLUMNS
            )
        if settings.get("sentence_overlap"):
            # Word F1 explains the pairs so well that the units' own overlaps get no weight.
            columns = self._word_f1_column, SENTENCE_OVERLAP_COLUMN
            self.head_class = partial(RewardHead, shared_weight=columns)

    def _load(self, settings: Json, device: torch.device) -> Any:
        """Loads the backbone, and gives the whole model's configuration."""
        model = load_backbone(transformers.AutoModel, settings, device)
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        pictures = settings.get("pictures", is_vision_language_config(model.config))
        name, image_size = settings["model"], settings.get("image_size", 0)
        vision = vision_inputs(model, self.tokenizer, name, image_size, pictures=pictures)
        if not vision:
            release_towers(model)
        is_chat_model = bool(vision) or is_vision_language_config(model.config)
        if is_chat_model:
            self._prompts = PromptEncoder(self.tokenizer, vision)
            self._special = None
        if (is_chat_model or is_decoder(model.config)) and not self._special:
            self._packer = PrefixPacker(model, lambda **inputs: self.backbone(**inputs)[0])
            self._packer.packs &= not vision or vision.is_fast
        return model.config

    @property
    def _word_f1_column(self) -> int:
        return len(self.feature_ridges) - 1

    @property
    def reference_columns(self) -> list[int]:
        checks = (n for n, check in enumerate(self._checks, COLUMNS) if check.kind == "reference")
        if not self.settings.get("reference"):
            return list(checks)
        word_f1 = [self._word_f1_column] if self._reads_baselines else []
        return [*REFERENCE_COLUMNS, *checks, *word_f1]

    @property
    def check_columns(self) -> list[int]:
        return list(range(COLUMNS, COLUMNS + len(self._checks)))

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tokenizer.save_pretrained(folder / "tokenizer")

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        text = transcript(trajectory.steps, "assistant")
        prompt = transcript(task.steps, "user")
        tokens = self._tokens(task, trajectory, media)
        offsets = numpy.full((sum(len(window.units) for window in tokens.windows), 2), len(text))
        offsets[: len(tokens.offsets)] = numpy.array(tokens.offsets, int).reshape(-1, 2)
        positions = numpy.full((len(offsets), 4), -1, numpy.int32)
        for step, part, start in part_offsets(trajectory.steps, "assistant"):
            size = len(trajectory.steps[step].parts[part].text)
            inside = (offsets[:, 1] > start) & (offsets[:, 0] < start + size)
            positions[inside, :2] = step, part
            positions[inside, 2:] = (offsets[inside] - start).clip(0, size)
        wanted = references(task) if self.settings.get("reference") else []
        lexical = text_features(text, prompt, wanted)
        passed = [{True: 1, False: -1, None: 0}[c.passes(task, trajectory)] for c in self._checks]
        whole = numpy.r_[lexical.whole, passed]
        if self._reads_baselines:
            whole = numpy.r_[whole, baseline_features(text, prompt, trajectory.reply or "", wanted)]
        return Encoded(
            content_id(*(window.ids for window in tokens.windows)),
            tokens.windows,
            sum(len(window.ids) for window in tokens.windows),
            positions,
            lexical.at(offsets[:, 1] - 1),
            whole.astype(numpy.float32),
            tokens.prompt_cut,
            has_reference(task),
        )

    def batches(self, items: Sequence[Encoded], budget: int) -> Iterable[list[int]]:
        if self._packer:
            return self._packer.batches([_packed_group(item.inputs) for item in items], budget)
        return super().batches(items, budget)

    def cost(self, items: Sequence[Encoded]) -> int:
        if self._packer:
            return self._packer.size([_packed_group(item.inputs) for item in items])
        return super().cost(items)

    def hidden(self, batch: Sequence[Encoded], budget: int = SCORING_TOKENS) -> list[torch.Tensor]:
        windows: list[Window] = [window for item in batch for window in item.inputs]
        at_once = max(budget // len(windows[0].ids), 1) if len(batch) == 1 else len(windows)
        passes = [windows[n : n + at_once] for n in range(0, len(windows), at_once)]
        if len(passes) > 1 and torch.is_grad_enabled():
            # Recomputed in the backward pass, so that activations stay within the budget.
            states = [checkpoint(self._unit_states, some, use_reentrant=False) for some in passes]
        else:
            states = [self._unit_states(some) for some in passes]
        return list(torch.cat(states).split([len(item.positions) for item in batch]))

    def _unit_states(self, windows: Sequence[Window]) -> torch.Tensor:
        pairs = zip(windows, self._states(windows), strict=True)
        return torch.cat([states[w.units.start : w.units.stop] for w, states in pairs])

    def _states(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        """Of each window, from the start of its reply. In one pass."""
        if self._packer:
            found = self._packer.states([_packed_group([window]) for window in windows])
            states = functional.normalize(found.float(), dim=-1)
            return [x[1:] for x in states.split([1 + len(w.ids) - w.start for w in windows])]
        inputs = self._padded(windows, self.tokenizer.pad_token_id or 0)
        hidden = functional.normalize(self.backbone(**inputs).last_hidden_state.float(), dim=-1)
        return [hidden[n, window.start :] for n, window in enumerate(windows)]

    def _padded(self, windows: Sequence[Window], padding: int) -> Json:
        ids, mask = pad([window.ids for window in windows], self.device, value=padding)
        inputs: Json = {"input_ids": ids, "attention_mask": mask}
        if windows[0].types and getattr(self.backbone.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad([w.types or () for w in windows], self.device)[0]
        if getattr(self.backbone.config, "use_cache", False):
            inputs["use_cache"] = False
        return inputs

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        steps, parts, starts, ends = encoded.positions.T
        inside = (steps == (region.step or 0)) & (not region.box and not region.mask)
        if region.span or region.part is not None:
            inside &= parts == region.locate(trajectory.steps)
        if region.span is None:
            return numpy.flatnonzero(inside)
        start, end = region.span
        touched = numpy.flatnonzero(inside & (ends > start) & (starts < end))
        # A gap, or white space, has no token of its own. It falls to the one that follows.
        return touched if len(touched) else numpy.flatnonzero(inside & (ends >= start))[:1]

    def region(self, encoded: Encoded, trajectory: Trajectory, unit: int) -> Region | None:
        step, part, start, end = encoded.positions[unit].tolist()
        return Region.inside(trajectory.steps, step, part, span=(start, end)) if step >= 0 else None

    def _words(self, text: str) -> Any:
        # Users' text stays text, even where it spells a special token.
        words = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return words.encodings[0]

    def _tokens(self, task: Task, trajectory: Trajectory, media: Path) -> Tokens:
        # Replies never pass through a chat template, which may drop their thinking.
        text = transcript(trajectory.steps, "assistant")
        if self._special:
            return self._among_special_tokens(transcript(task.steps, "user"), text, self._special)
        shown = [{"type": "image_url", "image_url": x} for x in images_in(trajectory.steps)]
        prompt_task = task.followed_by([{"role": "user", "content": shown}] if shown else [])
        return self._after_prompt(prompt_task, text, media)

    def _after_prompt(self, task: Task, text: str, media: Path) -> Tokens:
        """Pictures, and the tools' description, come on top of the room for words."""
        # A model of format 1 was trained on the stored text as it stands.
        reasoning = self._prompts.reasoning if self.settings.get("marks_thoughts") else None
        lead, reply, offsets = tokenize_reply(self.tokenizer, text, reasoning)
        whole = self._prompts.encode(task, media)
        pictures = sum(token < 0 for token in whole)
        context = self._context - len(lead) - 1
        words, size = split_token_budget(
            len(whole) - pictures, len(reply), self._max_tokens - len(lead) - 1
        )
        if pictures and (size < len(reply) or pictures + size >= context):
            size = min(size, max(context - pictures - words, _MIN_REPLY_TOKENS))
        prompt, was_cut = self._prompts.encode_within(task, words, context - size, media)
        template = WindowTemplate((*prompt, *lead), (self.tokenizer.eos_token_id or 0,))
        return Tokens(template.windows(reply, size), offsets, was_cut)

    def _among_special_tokens(self, prompt_text: str, text: str, special: SpecialTokens) -> Tokens:
        prompt = self._words(prompt_text).ids
        reply = self._words(text)
        kept, size = split_token_budget(len(prompt), len(reply), self._max_tokens - special.count)
        template = special.around(prompt[len(prompt) - kept :])
        return Tokens(template.windows(reply.ids, size), reply.offsets, kept < len(prompt))


def load_backbone(kind: Any, settings: Json, device: torch.device) -> Any:
    """With the weights that its head was fitted to: the same revision, in 4 bits or not."""
    options = four_bit_options(device) if settings.get("load_in_4bit") else {}
    model = load_model(kind, settings["model"], device, settings.get("revision"), **options)
    keep_trainable(model)
    return model


def _packed_group(windows: Sequence[Window]) -> PackedGroup:
    return PackedGroup(windows[0].ids[: windows[0].start], tuple(w.ids[w.start :] for w in windows))
