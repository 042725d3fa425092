"""Text, by any encoder or decoder. The units are the reply's tokens, and the one that ends it."""

from collections.abc import Iterable, Sequence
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
from prefdesk.rewards.clues import text_clues
from prefdesk.training.loading import context_size, is_decoder, load_model, load_tokenizer
from prefdesk.training.packing import Branches, Packer
from prefdesk.training.reward.readers.base import Encoded, Reader, Units
from prefdesk.training.tokens import PromptEncoder, pad


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: tuple[int, ...]
    types: tuple[int, ...] | None
    start: int  # of the units
    offsets: Sequence[tuple[int, int]]  # of the reply's tokens, in its transcript
    prompt_cut: bool
    reply_cut: bool


class TextReader(Reader):
    def __init__(self, about: Json, device: torch.device, saved: Path | None = None) -> None:
        self.tokenizer = load_tokenizer(str(saved / "tokenizer") if saved else about["model"])
        model = load_model(transformers.AutoModel, about["model"], device, about.get("revision"))
        self.backbone = model.get_encoder() if model.config.is_encoder_decoder else model
        self._room = min(about["max_tokens"], context_size(model.config, self.tokenizer))
        self.about = about | {"max_tokens": self._room}
        self._checks = [Check.parse(check) for check in about.get("checks", ())]
        self._prompts = PromptEncoder(self.tokenizer)
        self._takes_pairs = (
            self.tokenizer.sep_token is not None and not self.tokenizer.chat_template
        )
        self._packer = None
        if is_decoder(model.config) and not self._takes_pairs:
            self._packer = Packer(model, lambda **inputs: self.backbone(**inputs)[0])

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tokenizer.save_pretrained(folder / "tokenizer")

    def encode(self, task: Task, trajectory: Trajectory, media: Path) -> Encoded:
        # Replies never pass through a chat template, which may drop their thinking.
        text, prompt = transcript(trajectory.steps, "assistant"), transcript(task.steps, "user")
        tokens = (
            self._as_pair(prompt, text) if self._takes_pairs else self._after_prompt(task, text)
        )
        offsets = numpy.full((len(tokens.ids) - tokens.start, 2), len(text))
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
            content_id(tokens.ids),
            (tokens.ids, tokens.types, tokens.start),
            len(tokens.ids),
            places,
            clues.at(offsets[:, 1] - 1),
            numpy.r_[clues.whole, passed].astype(numpy.float32),
            tokens.prompt_cut,
            tokens.reply_cut,
        )

    def batches(self, items: Sequence[Encoded], budget: int) -> Iterable[list[int]]:
        if self._packer:
            return self._packer.batches(_branches(items), budget)
        return super().batches(items, budget)

    def cost(self, items: Sequence[Encoded]) -> int:
        return self._packer.size(_branches(items)) if self._packer else super().cost(items)

    def hidden(self, batch: Sequence[Encoded]) -> list[torch.Tensor]:
        if self._packer:
            units = _branches(batch)
            states = functional.normalize(self._packer.states(units).float(), dim=-1)
            return [x[1:] for x in states.split([1 + len(unit.tails[0]) for unit in units])]
        rows, types, starts = zip(*(item.inputs for item in batch), strict=True)
        ids, mask = pad(rows, self.device, value=self.tokenizer.pad_token_id or 0)
        inputs: Json = {"input_ids": ids, "attention_mask": mask}
        if types[0] and getattr(self.backbone.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = pad(types, self.device)[0]
        if getattr(self.backbone.config, "use_cache", False):
            inputs["use_cache"] = False
        hidden = functional.normalize(self.backbone(**inputs).last_hidden_state.float(), dim=-1)
        return [hidden[n, start : len(rows[n])] for n, start in enumerate(starts)]

    def cover(self, encoded: Encoded, trajectory: Trajectory, region: Region) -> Units:
        steps, parts, starts, ends = encoded.places.T
        inside = steps == (region.step or 0)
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

    def _after_prompt(self, task: Task, text: str) -> Tokens:
        prompt, reply = self._prompts.encode(task), self._words(text)
        keep_prompt, keep = self._shares(len(prompt), len(reply), 1)
        end = self.tokenizer.eos_token_id or 0
        ids = (*self._prompts.cut(prompt, keep_prompt), *reply.ids[:keep], end)
        cuts = keep_prompt < len(prompt), keep < len(reply)
        return Tokens(ids, None, keep_prompt, reply.offsets[:keep], *cuts)

    def _as_pair(self, prompt_text: str, text: str) -> Tokens:
        prompt, reply = self._words(prompt_text), self._words(text)
        sizes = len(prompt), len(reply)
        keep_prompt, keep = self._shares(
            *sizes, self.tokenizer.num_special_tokens_to_add(pair=True)
        )
        prompt.truncate(keep_prompt, direction="left")
        reply.truncate(keep, direction="right")
        pair = self.tokenizer.backend_tokenizer.post_process(prompt, reply)
        start = pair.sequence_ids.index(1) if 1 in pair.sequence_ids else len(pair) - 1
        types = (
            tuple(pair.type_ids) if "token_type_ids" in self.tokenizer.model_input_names else None
        )
        cuts = keep_prompt < sizes[0], keep < sizes[1]
        return Tokens(tuple(pair.ids), types, start, reply.offsets, *cuts)


def _branches(items: Sequence[Encoded]) -> list[Branches]:
    inputs = (item.inputs for item in items)
    return [Branches(ids[:start], (ids[start:],)) for ids, _, start in inputs]
