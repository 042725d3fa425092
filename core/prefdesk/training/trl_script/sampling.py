"""Sampling audit replies from the model that a script is training."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from prefdesk.domain.steps import SYSTEM_ROLES, as_messages
from prefdesk.domain.task import Task
from prefdesk.recipes.methods.trl import TrlRecipe
from prefdesk.training.lm.reply import Reply
from prefdesk.training.trl_script.audit_prompts import first_prompt
from prefdesk.training.trl_script.conversations import text_of
from prefdesk.training.trl_script.random_state import seed_device

_BATCH = 16


class ScriptSampler:
    """Prompts the model as the script's data does, and samples with the model's own `generate`.

    It uses the global generators, so call it within `preserved_random_state`.
    """

    def __init__(self, trainer: Any, tokenizer: Any, recipe: TrlRecipe) -> None:
        self._trainer = trainer
        self._tokenizer = tokenizer
        self._recipe = recipe
        self._batch = _BATCH
        example = first_prompt(trainer.train_dataset)
        marks = tokenizer.added_tokens_encoder  # in a string, a sign of a chat template's output
        is_plain = isinstance(example, str) and not any(
            mark in example.removesuffix(tokenizer.eos_token or "")
            for mark in marks
            if mark.strip()
        )
        self._is_chat = bool(tokenizer.chat_template) and not is_plain
        opening = example[0] if isinstance(example, list) else None
        is_system = isinstance(opening, dict) and opening.get("role") in SYSTEM_ROLES
        self._system_prompt = recipe.system_prompt or (text_of(opening) if is_system else None)
        ends = trainer.model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._ends = [end for end in dict.fromkeys(ends) if end is not None]

    def sample(
        self, tasks: Sequence[Task], seed: int, heartbeat: Callable[[], None]
    ) -> list[Reply]:
        model = self._trainer.model
        modes = [(module, module.training) for module in model.modules()]
        seed_device(self._trainer.args.device, seed)
        replies: list[Reply] = []
        model.eval()
        try:
            while len(replies) < len(tasks):
                heartbeat()
                try:
                    replies += self._generate(tasks[len(replies) : len(replies) + self._batch])
                except torch.OutOfMemoryError:
                    if self._batch == 1:
                        raise
                    self._batch //= 2
        finally:
            for module, was_training in modes:
                module.training = was_training
        return replies

    @torch.no_grad()
    def _generate(self, tasks: Sequence[Task]) -> list[Reply]:
        recipe = self._recipe
        prompts = [self._prompt(task) for task in tasks]
        width = max(map(len, prompts))
        pad = self._ends[0]
        device = self._trainer.args.device
        rows = self._trainer.model.generate(
            input_ids=torch.tensor([[pad] * (width - len(x)) + x for x in prompts], device=device),
            attention_mask=torch.tensor(
                [[0] * (width - len(x)) + [1] * len(x) for x in prompts], device=device
            ),
            do_sample=True,
            temperature=float(recipe.temperature),
            top_p=float(recipe.top_p),
            top_k=recipe.top_k,
            repetition_penalty=getattr(self._trainer.args, "repetition_penalty", 1.0),
            max_new_tokens=recipe.max_new_tokens,
            eos_token_id=self._ends,
            pad_token_id=pad,
            use_cache=True,
        )
        return [self._reply(ids) for ids in rows[:, width:].tolist()]

    def _reply(self, ids: list[int]) -> Reply:
        end = next((n for n, token in enumerate(ids) if token in self._ends), len(ids))
        text = self._tokenizer.decode(ids[:end], skip_special_tokens=True)
        return Reply(tuple(ids[: end + 1]), text, end < len(ids))

    def _prompt(self, task: Task) -> list[int]:
        messages = as_messages(task.prompt, "user")
        if self._system_prompt and task.steps[0].role not in SYSTEM_ROLES:
            messages = [{"role": "system", "content": self._system_prompt}, *messages]
        if not self._is_chat:
            return list(self._tokenizer.encode(text_of(messages)))
        text = self._tokenizer.apply_chat_template(
            messages,
            tools=task.tools,
            chat_template=getattr(self._trainer, "chat_template", None),
            add_generation_prompt=True,
            tokenize=False,
            **getattr(self._trainer, "chat_template_kwargs", None) or {},
        )
        return list(self._tokenizer.encode(text, add_special_tokens=False))
