"""Loading a SequenceClassification model, and giving it replies as plain transformers does."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
import transformers
from jinja2 import TemplateError

from prefdesk.domain.content import Json, printable
from prefdesk.domain.steps import Step, steps_of, transcript
from prefdesk.domain.task import Task, Trajectory, has_media
from prefdesk.domain.tool_calls import loaded
from prefdesk.errors import BadInput
from prefdesk.training.backbone.loading import load_pretrained
from prefdesk.training.backbone.tokens import pad
from prefdesk.training.engine.devices import precision

_CALL_ID = "call00000"  # some templates insist on nine letters and digits


class NotText(BadInput):
    """A prompt or a reply has an image or a clip, which a classifier cannot read."""


class ClassifierRow(NamedTuple):
    """One row of a classifier's batch."""

    ids: tuple[int, ...]
    types: tuple[int, ...] | None
    was_cut: bool


class ClassifierInputs:
    """Tokenizes a conversation in the model's chat template, or else as a pair of texts.

    A text over `max_tokens` loses its start. Words that spell a special token stay words, so that a
    reply cannot end its own turn.
    """

    def __init__(
        self, tokenizer: Any, config: Any, max_tokens: int, *, reads_prompt: bool = True
    ) -> None:
        """It sets up the `tokenizer`, and gives `config` a pad token if that has none."""
        self.max_tokens = max_tokens
        self._tokenizer = tokenizer
        self._reads_prompt = reads_prompt
        added = tokenizer.added_tokens_decoder
        special = {number: token.content for number, token in added.items() if token.special}
        marks = sorted((mark for mark in special.values() if len(mark) > 1), key=len, reverse=True)
        self._marks = re.compile("|".join(map(re.escape, marks)) or r"(?!)")
        tokenizer.truncation_side = "left"
        tokenizer.padding_side = "right"
        text_config = config.get_text_config()
        if getattr(text_config, "pad_token_id", None) is None:
            text_config.pad_token_id = self._spare_token(list(special))
        self.pad_token_id: int = text_config.pad_token_id

    def row(self, task: Task, reply: Trajectory) -> ClassifierRow:
        if has_media((*task.steps, *reply.steps)):
            raise NotText("a SequenceClassification model reads text alone")
        if not self._reads_prompt:
            texts = [transcript(reply.steps, "assistant")]
        elif self._tokenizer.chat_template:
            texts = [self._conversation(task, reply)]
        else:
            texts = [transcript(task.steps, "user"), transcript(reply.steps, "assistant")]
        # A template writes its own special tokens, the start token among them.
        is_plain = not (self._reads_prompt and self._tokenizer.chat_template)
        batch = [[text] for text in texts]
        options = {"add_special_tokens": is_plain, "split_special_tokens": is_plain}
        found = self._tokenizer(*batch, **options)
        was_cut = len(found["input_ids"][0]) > self.max_tokens
        if was_cut:
            found = self._tokenizer(*batch, **options, truncation=True, max_length=self.max_tokens)
        ids = tuple(found["input_ids"][0])
        types = tuple(found["token_type_ids"][0]) if ids and "token_type_ids" in found else None
        return ClassifierRow(ids or (self._tokenizer.eos_token_id or 0,), types, was_cut)

    def batch(self, rows: Sequence[ClassifierRow], device: torch.device) -> Json:
        """The model's keyword arguments. A decoder finds each row's end by its own pad token."""
        ids, mask = pad([row.ids for row in rows], device, value=self.pad_token_id)
        inputs: Json = {"input_ids": ids, "attention_mask": mask}
        if any(row.types for row in rows):
            types = [row.types or (0,) * len(row.ids) for row in rows]
            inputs["token_type_ids"] = pad(types, device)[0]
        return inputs

    def _spare_token(self, special: Sequence[int]) -> int:
        """One to pad with that ends no text, so that a row is read at its last token, as alone."""
        tokenizer = self._tokenizer
        last = self.row(Task("a"), Trajectory("", {"text": "a"})).ids[-1]
        usual = tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.bos_token_id
        return next((token for token in (*usual, *special) if token not in (None, last)), 0)

    def _conversation(self, task: Task, reply: Trajectory) -> str:
        """With tool calls as words, or as only two messages, if the template cannot show more."""
        steps = [*task.steps, *reply.steps]
        calls = [part.name for step in steps for part in step.parts if part.kind == "tool_call"]
        with suppress(TemplateError, TypeError):
            messages = list(map(self._message, steps))
            if not calls or all(name in self._render(messages, None) for name in calls):
                return self._render(messages, task.tools)
        with suppress(TemplateError, TypeError):
            return self._render(list(map(self._message_of_words, steps)), task.tools)
        exchange = (("user", task.steps), ("assistant", reply.steps))
        merged = (steps_of(transcript(own, role), role)[0] for role, own in exchange)
        return self._render(list(map(self._message_of_words, merged)), None)

    def _render(self, messages: list[Json], tools: list[Json] | None) -> str:
        return printable(self._tokenizer.apply_chat_template(messages, tools=tools, tokenize=False))

    def _message(self, step: Step) -> Json:
        calls = [part for part in step.parts if part.kind == "tool_call"]
        words = Step(step.role, tuple(part for part in step.parts if part not in calls))
        message = self._message_of_words(words)
        if calls:
            functions = (
                {"name": call.name, "arguments": loaded(self._escaped(call.text))} for call in calls
            )
            message["tool_calls"] = [
                {"id": _CALL_ID, "type": "function", "function": each} for each in functions
            ]
        if step.role == "tool":
            message |= {"tool_call_id": _CALL_ID, "name": step.parts[0].name}
        return message

    def _message_of_words(self, step: Step) -> Json:
        return {"role": step.role, "content": self._escaped(step.text)}

    def _escaped(self, text: str) -> str:
        return self._marks.sub(lambda mark: f"{mark[0][0]} {mark[0][1:]}", text)


def load_classifier(
    name: str, device: torch.device, revision: str | None = None, **options: Any
) -> tuple[Any, Json]:
    """The model, and transformers' lists of its `missing_keys` and `unexpected_keys`."""
    model, loading = load_pretrained(
        transformers.AutoModelForSequenceClassification,
        name,
        revision=revision,
        dtype=precision(device),
        output_loading_info=True,
        **options,
    )
    model.config.get_text_config().use_cache = False
    return model.to(device).eval().requires_grad_(False), loading
