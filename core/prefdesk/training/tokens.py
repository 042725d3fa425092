"""Prompts as token ids, the same for sampling, training and scoring."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from jinja2 import TemplateError

from prefdesk.errors import PrefdeskError
from prefdesk.model.content import printable
from prefdesk.model.steps import Step, shared_start, steps_of, transcript
from prefdesk.model.task import Task

_PROBE = "Any reply"


class PromptEncoder:
    """For decoders: the model's chat template if it has one, and else plain text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, task: Task) -> list[int]:
        tokenizer = self._tokenizer
        if tokenizer.chat_template:
            try:
                text = self._templated(task.steps, task)
            except TemplateError:  # it refuses this order of roles
                whole = Task(transcript(task.steps, "user"))
                text = self._templated(whole.steps, task)
            # The template has put in any start token already.
            ids: list[int] = tokenizer(text, add_special_tokens=False)["input_ids"]
            return ids
        text = transcript(task.steps, "user")
        if any(step.role != "user" for step in task.steps):
            text += "\n\nAssistant:"
        ids = tokenizer(text, split_special_tokens=True)["input_ids"]
        if len(ids) > 1 and ids[-1] == tokenizer.eos_token_id:
            ids.pop()
        return ids or [tokenizer.bos_token_id or tokenizer.eos_token_id or 0]

    def cut(self, ids: list[int], limit: int) -> list[int]:
        """Drops the start of the prompt's own words, and keeps the template's opening."""
        if len(ids) <= limit:
            return ids
        opening = min(shared_start(self._opening, ids), limit // 2)
        return ids[:opening] + ids[len(ids) - limit + opening :]

    def end_of_reply(self, ends: Collection[int]) -> int:
        """Of a model's `ends`, the one that its template puts after a reply."""
        task, after = Task("a"), []
        if self._tokenizer.chat_template:
            with suppress(TemplateError):
                text = self._templated((*task.steps, *steps_of(_PROBE, "assistant")), task)
                after = self._tokenizer.encode(text.partition(_PROBE)[2], add_special_tokens=False)
        known = [token for token in (*after, self._tokenizer.eos_token_id, *ends) if token in ends]
        if not known:
            raise PrefdeskError("This model has no token that ends a reply.")
        return int(known[0])

    @cached_property
    def _opening(self) -> Sequence[int]:
        ids = self.encode(Task("a"))
        return ids[: shared_start(ids, self.encode(Task("the")))]

    def _templated(self, steps: Sequence[Step], task: Task) -> str:
        messages = [{"role": step.role, "content": step.text} for step in steps]
        return printable(
            self._tokenizer.apply_chat_template(
                messages, tools=task.tools, add_generation_prompt=True, tokenize=False
            )
        )


def pad(
    rows: Sequence[Sequence[int]], device: torch.device, *, left: bool = False, value: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """Ids and mask. The mask comes from the lengths, so it does not matter what pads."""
    width = max(map(len, rows))
    ids = torch.full((len(rows), width), value)
    mask = torch.zeros_like(ids)
    for number, row in enumerate(rows):
        place = slice(width - len(row), width) if left else slice(len(row))
        ids[number, place] = torch.tensor(row, dtype=torch.long)
        mask[number, place] = 1
    return ids.to(device), mask.to(device)


def by_token_budget(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices in batches of like length, each within the budget once padded."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > budget:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch
