"""A language model that answers prompts, and gives the log-probabilities of its answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel

from prefdesk.errors import PrefdeskError
from prefdesk.model.task import Task
from prefdesk.runs.methods import GeneratingRecipe
from prefdesk.training.loading import (
    adapter_base,
    add_lora,
    load_language_model,
)
from prefdesk.training.tokens import PromptEncoder, pad


@dataclass(frozen=True)
class Reply:
    ids: list[int]  # as sampled, with the token that ended it
    text: str
    ended: bool  # False if it was cut off at the limit


class Policy:
    def __init__(
        self, name: str, recipe: GeneratingRecipe, device: torch.device, lora_rank: int | None
    ) -> None:
        """With a rank it can be trained. An adapter that it starts from keeps its own rank."""
        self._recipe, self._device = recipe, device
        base = adapter_base(name)
        model, self._tokenizer, context = load_language_model(name, device)
        self._ends = _end_tokens(model, self._tokenizer)
        self._frozen_copy = bool(base and lora_rank)
        if base:
            model = PeftModel.from_pretrained(model, name, is_trainable=bool(lora_rank))
            if lora_rank:
                # Switching the adapter off would give the base, not the model we started from.
                model.load_adapter(name, "start")
        elif lora_rank:
            model = add_lora(model, lora_rank, "CAUSAL_LM")
        self.model = model.eval()
        self._prompts = PromptEncoder(self._tokenizer)
        self._prompt_room = min(recipe.max_prompt_tokens, context - recipe.max_new_tokens)
        if self._prompt_room < 8:
            raise PrefdeskError(
                f"{name} reads {context:,} tokens, so replies of {recipe.max_new_tokens:,} "
                "leave no room for a prompt."
            )

    def prompt(self, task: Task) -> tuple[list[int], bool]:
        """The ids, and whether they were cut."""
        ids = self._prompts.encode(task)
        return self._prompts.cut(ids, self._prompt_room), len(ids) > self._prompt_room

    @torch.no_grad()
    def sample(
        self, prompts: Sequence[list[int]], each: int, breathe: Callable[[], None]
    ) -> list[list[Reply]]:
        """Draws from the model's own distribution at the recipe's temperature.

        `generate` would add the model's top-k and penalties, and training would then follow
        the gradient of a different policy from the one that was sampled.
        """
        ids, mask = pad(prompts, self._device, left=True)
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        output = self._forward(ids, mask, positions, None)
        # Each prompt is read once, and its state is then copied for its replies.
        keep = torch.arange(len(prompts), device=self._device).repeat_interleave(each)
        cache, logits = output.cache, output.logits[keep, -1]
        cache.reorder_cache(keep)
        mask = mask[keep]
        drawn: list[list[int]] = [[] for _ in keep]
        going = list(range(len(drawn)))
        for left in reversed(range(self._recipe.max_new_tokens)):
            breathe()
            chances = (logits.float() / self._recipe.temperature).softmax(-1)
            if not chances.isfinite().all():
                raise PrefdeskError("Training diverged. Lower the learning rate.")
            tokens = torch.multinomial(chances, 1)
            for row, token in zip(going, tokens[:, 0].tolist(), strict=True):
                drawn[row].append(token)
            places = [place for place, row in enumerate(going) if drawn[row][-1] not in self._ends]
            if not places or not left:
                break
            if len(places) < len(going):
                keep = torch.tensor(places, device=self._device)
                cache.reorder_cache(keep)
                tokens, mask, going = tokens[keep], mask[keep], [going[p] for p in places]
            mask = torch.cat([mask, torch.ones_like(tokens)], 1)
            logits = self._forward(tokens, mask, mask.sum(1, keepdim=True) - 1, cache).logits[:, -1]
        replies = [self._reply(ids) for ids in drawn]
        return [replies[start : start + each] for start in range(0, len(replies), each)]

    def log_probs(
        self, prompt: list[int], replies: Sequence[Reply]
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each reply token: its log-probability, the entropy there, and 1 unless padding."""
        targets, mask = pad([reply.ids for reply in replies], self._device)
        shared = torch.tensor(prompt, device=self._device).expand(len(replies), -1)
        width = targets.shape[1]
        # Padding comes last, where no real token of a causal model can see it.
        ids = torch.cat([shared, targets[:, :-1]], 1)
        logits = self.model(input_ids=ids, use_cache=False, logits_to_keep=width).logits[:, -width:]
        everything = (logits.float() / self._recipe.temperature).log_softmax(-1)
        with torch.no_grad():
            entropy = torch.special.entr(everything.exp()).sum(-1)
        return everything.gather(-1, targets[..., None]).squeeze(-1), entropy, mask

    @contextmanager
    def as_it_started(self) -> Iterator[None]:
        with torch.no_grad():
            if not self._frozen_copy:
                with self.model.disable_adapter():
                    yield
                return
            self.model.set_adapter("start", inference_mode=True)
            try:
                yield
            finally:
                self.model.set_adapter("default")

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(
            folder, selected_adapters=["default"], save_embedding_layers=False
        )
        self._tokenizer.save_pretrained(folder)

    def _forward(
        self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, cache: Any
    ) -> Any:
        return self.model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )

    def _reply(self, ids: list[int]) -> Reply:
        ended = ids[-1] in self._ends
        text = self._tokenizer.decode(ids[:-1] if ended else ids, skip_special_tokens=True)
        return Reply(ids, text, ended)


def _end_tokens(model: Any, tokenizer: Any) -> set[int]:
    configured = model.generation_config.eos_token_id
    ends = [*(configured if isinstance(configured, list) else [configured]), tokenizer.eos_token_id]
    return {token for token in ends if token is not None}
