"""Text, by any encoder or decoder. The units are the reply's tokens, and the one that ends it."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import torch
import transformers
from torch.nn import functional

from prefdesk.model.checks import Check, references
from prefdesk.model.content import Json, content_id
from prefdesk.model.region import Region
from prefdesk.model.steps import part_offsets, transcript
from prefdesk.model.task import Task, Trajectory
from prefdesk.reading.pictures import images_in
from prefdesk.rewards.clues import text_clues
from prefdesk.training.loading import (
    context_size,
    is_decoder,
    is_seeing,
    load_model,
    load_tokenizer,
)
from prefdesk.training.packing import Branches, Packer
from prefdesk.training.reward.readers.base import Encoded, Reader, Units
from prefdesk.training.sight import Sight
from prefdesk.training.tokens import PromptEncoder, pad

_MOST_WINDOWS = 32


@dataclass(frozen=True, slots=True)
class Window:
    """One pass: a prompt, and a stretch of the reply."""

    ids: tuple[int, ...]
    types: tuple[int, ...] | None
    start: int  # of the reply
    units: range  # counted from there. What comes before them only gives them context


@dataclass(frozen=True, slots=True)
class Tokens:
    windows: tuple[Window, ...]
    offsets: Sequence[tuple[int, int]]  # of the reply's tokens, in its transcript
    prompt_cut: bool
    reply_cut: bool


class TextReader(Reader):
    def __init__(self, about: Json, device: torch.device, saved: Path | None = None) -> None:
        self.tokenizer = load_tokenizer(str(saved / "tokenizer") if saved else about["model"])
        model = load_model(transformers.AutoModel, about["model"], device, about.get("revision"))
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        self._context = context_size(model.config, self.tokenizer)
        self._room = min(about["max_tokens"], self._context)
        self.about = about | {"max_tokens": self._room}
        self._checks = [Check.parse(check) for check in about.get("checks", ())]
        sight = None
        if is_seeing(model.config):
            sight = Sight(model, self.tokenizer, about["model"], about["image_size"])
        self._prompts = PromptEncoder(self.tokenizer, sight)
        self._takes_pairs = (
            self.tokenizer.sep_token is not None and not self.tokenizer.chat_template
        )
        self._packer = None
        if (sight or is_decoder(model.config)) and not self._takes_pairs:
            self._packer = Packer(model, lambda **inputs: self.backbone(**inputs)[0])

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tokenizer.save_pretrained(folder / "tokenizer")

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        # Replies never pass through a chat template, which may drop their thinking.
        text, prompt = transcript(trajectory.steps, "assistant"), transcript(task.steps, "user")
        # A trace's late steps need scores too, so a long one is read a window at a time.
        most = _MOST_WINDOWS if len(trajectory.steps) > 1 else 1
        if self._takes_pairs:
            tokens = self._as_pair(prompt, text, most)
        else:
            shown = [{"type": "image_url", "image_url": x} for x in images_in(trajectory.steps)]
            asked = task.followed_by([{"role": "user", "content": shown}] if shown else [])
            tokens = self._after_prompt(asked, text, most, media)
        offsets = numpy.full((sum(len(window.units) for window in tokens.windows), 2), len(text))
        offsets[: len(tokens.offsets)] = numpy.array(tokens.offsets, int).reshape(-1, 2)
        places = numpy.full((len(offsets), 4), -1, numpy.int32)
        for step, part, start in part_offsets(trajectory.steps, "assistant"):
            size = len(trajectory.steps[step].parts[part].text)
            inside = (offsets[:, 1] > start) & (offsets[:, 0] < start + size)
            places[inside, :2] = step, part
            places[inside, 2:] = (offsets[inside] - start).clip(0, size)
        clues = text_clues(text, prompt, references(task) if self.about.get("reference") else [])
        passed = [{True: 1, False: -1, None: 0}[c.passes(task, trajectory)] for c in self._checks]
        return Encoded(
            content_id(*(window.ids for window in tokens.windows)),
            tokens.windows,
            sum(len(window.ids) for window in tokens.windows),
            places,
            clues.at(offsets[:, 1] - 1),
            numpy.r_[clues.whole, passed].astype(numpy.float32),
            tokens.prompt_cut,
            tokens.reply_cut,
        )

    def batches(self, items: Sequence[Encoded], budget: int) -> Iterable[list[int]]:
        if self._packer:
            return self._packer.batches([_branches(item.inputs) for item in items], budget)
        return super().batches(items, budget)

    def cost(self, items: Sequence[Encoded]) -> int:
        if self._packer:
            return self._packer.size([_branches(item.inputs) for item in items])
        return super().cost(items)

    def hidden(self, batch: Sequence[Encoded]) -> list[torch.Tensor]:
        states = iter(self._states(batch))
        return [
            torch.cat([next(states)[w.units.start : w.units.stop] for w in item.inputs])
            for item in batch
        ]

    def _states(self, batch: Sequence[Encoded]) -> list[torch.Tensor]:
        """Of each window, from the start of its reply."""
        windows: list[Window] = [window for item in batch for window in item.inputs]
        if self._packer:
            found = self._packer.states([_branches(item.inputs) for item in batch])
            states = functional.normalize(found.float(), dim=-1)
            return [x[1:] for x in states.split([1 + len(w.ids) - w.start for w in windows])]
        ids, mask = pad(
            [w.ids for w in windows], self.device, value=self.tokenizer.pad_token_id or 0
        )
        inputs: Json = {"input_ids": ids, "attention_mask": mask}
        if windows[0].types and getattr(self.backbone.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad([w.types or () for w in windows], self.device)[0]
        if getattr(self.backbone.config, "use_cache", False):
            inputs["use_cache"] = False
        hidden = functional.normalize(self.backbone(**inputs).last_hidden_state.float(), dim=-1)
        return [hidden[n, window.start :] for n, window in enumerate(windows)]

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        steps, parts, starts, ends = encoded.places.T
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
        step, part, start, end = encoded.places[unit].tolist()
        return Region.inside(trajectory.steps, step, part, span=(start, end)) if step >= 0 else None

    def _shares(self, prompt: int, reply: int, special: int) -> tuple[int, int]:
        """The prompt gives way first, down to a quarter of the room; then the reply."""
        room = self._room - special
        prompt = min(prompt, max(room - reply, room // 4))
        return prompt, min(reply, room - prompt)

    def _words(self, text: str) -> Any:
        # Users' text stays text, even where it spells a special token.
        words = self.tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return words.encodings[0]

    def _after_prompt(self, task: Task, text: str, most: int, media: Path) -> Tokens:
        """Pictures, and the tools' description, come on top of the room for words."""
        whole, reply = self._prompts.encode(task, media), self._words(text)
        words, keep = self._shares(sum(token >= 0 for token in whole), len(reply), 1)
        prompt, was_cut = self._prompts.fitted(task, words, self._context - keep - 1, media)
        ids, end, windows = reply.ids, self.tokenizer.eos_token_id or 0, []
        for first, units in (stretches := _stretches(len(ids), keep, most)):
            row = (*prompt, *ids[first : first + keep], end)
            units = (
                range(units.start, len(row) - len(prompt)) if first == stretches[-1][0] else units
            )
            windows.append(Window(row, None, len(prompt), units))
        return Tokens(
            tuple(windows), reply.offsets[: first + keep], was_cut, first + keep < len(ids)
        )

    def _as_pair(self, prompt_text: str, text: str, most: int) -> Tokens:
        prompt, reply = self._words(prompt_text), self._words(text)
        sizes = len(prompt), len(reply)
        keep_prompt, keep = self._shares(
            *sizes, self.tokenizer.num_special_tokens_to_add(pair=True)
        )
        prompt.truncate(keep_prompt, direction="left")
        windows = []
        for first, units in (stretches := _stretches(len(reply), keep, most)):
            some = deepcopy(reply)
            some.truncate(len(reply) - first, direction="left")
            some.truncate(keep, direction="right")
            pair = self.tokenizer.backend_tokenizer.post_process(prompt, some)
            start = pair.sequence_ids.index(1) if 1 in pair.sequence_ids else len(pair) - 1
            has_types = "token_type_ids" in self.tokenizer.model_input_names
            units = range(units.start, len(pair) - start) if first == stretches[-1][0] else units
            types = tuple(pair.type_ids) if has_types else None
            windows.append(Window(tuple(pair.ids), types, start, units))
        cuts = keep_prompt < sizes[0], first + keep < sizes[1]
        return Tokens(tuple(windows), reply.offsets[: first + keep], *cuts)


def _stretches(size: int, keep: int, most: int) -> list[tuple[int, range]]:
    """Where each window starts in the reply, and which of its tokens no earlier one has."""
    again = keep // 3
    starts = range(0, max(size - again, 1), max(keep - again, 1))[:most]
    return [(first, range(again if first else 0, keep)) for first in starts]


def _branches(windows: Sequence[Window]) -> Branches:
    return Branches(windows[0].ids[: windows[0].start], tuple(w.ids[w.start :] for w in windows))
