"""Terms that ask a pretrained model how near a reply is to the reference."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
import transformers

from prefdesk.model.checks import references
from prefdesk.model.content import printable
from prefdesk.model.task import Task, Trajectory
from prefdesk.rewards import terms
from prefdesk.rewards.checks import final_answer
from prefdesk.rewards.combining import Score
from prefdesk.runs.folder import model_address
from prefdesk.training.loading import (
    context_size,
    is_seeing,
    load_language_model,
    load_model,
    load_tokenizer,
)
from prefdesk.training.reward.scorers import Group, Scorer, Setting
from prefdesk.training.sight import Sight
from prefdesk.training.tokens import PromptEncoder

_IMAGE_SIZE = 512


def embedding_scorer(term: terms.EmbeddingTerm, setting: Setting) -> Scorer:
    def load() -> tuple[Any, Any]:
        tokenizer = load_tokenizer(term.model)
        return tokenizer, load_model(transformers.AutoModel, term.model, setting.device)

    tokenizer, model = setting.once(("embedding", term.model), load)
    room = context_size(model.config, tokenizer)

    @torch.no_grad()
    def embed(text: str) -> torch.Tensor:
        ids = tokenizer(
            printable(text), truncation=True, max_length=room, split_special_tokens=True
        )
        inputs = torch.tensor([ids["input_ids"] or [0]], device=setting.device)
        mean: torch.Tensor = model(input_ids=inputs).last_hidden_state[0].float().mean(0)
        return torch.nn.functional.normalize(mean, dim=0)

    def score(group: Group) -> Sequence[Score]:
        wanted = [embed(text) for text in references(group.task)]
        given = (embed(side.reply or "") for side in group.sides)
        return [max(((one @ other).item() for other in wanted), default=None) for one in given]

    return score


def log_prob_scorer(term: terms.LogProbTerm, setting: Setting) -> Scorer:
    address = model_address(setting.store.folder, term.model)

    def load() -> tuple[Any, Any, int, PromptEncoder]:
        # Kept as one, since a Sight works only with the very model that it was made for.
        model, tokenizer, room = load_language_model(address, setting.device, adapted=True)
        sight = Sight(model, tokenizer, address, _IMAGE_SIZE) if is_seeing(model.config) else None
        return model, tokenizer, room, PromptEncoder(tokenizer, sight)

    model, tokenizer, room, prompts = setting.once(("language", address), load)

    def tokens(text: str) -> list[int]:
        words = tokenizer(printable(text), add_special_tokens=False, split_special_tokens=True)
        return list(words["input_ids"])

    @torch.no_grad()
    def of_reference(task: Task, side: Trajectory, reference: str) -> float:
        # All that leads up to the reply's own answer is its reasoning.
        text = side.steps[-1].text
        reasoning = (
            text[: text.rfind(answer)] if (answer := final_answer(text)) != text else text + "\n"
        )
        spaced = " " * reasoning.endswith(" ") + reference
        wanted = tokens(spaced)[: room // 2]
        thought = tokens(reasoning.rstrip(" "))[-room // 4 * 3 + len(wanted) :]
        left = room - len(wanted) - len(thought)
        before = prompts.fitted(task, left, left, setting.store.media)[0] + thought
        ids = torch.tensor([before + wanted], device=setting.device)
        output = model(input_ids=ids, logits_to_keep=len(wanted) + 1, use_cache=False)
        logits = output.logits[0, -len(wanted) - 1 : -1]
        return float(logits.float().log_softmax(-1).gather(1, ids[0, len(before) :, None]).sum())

    def score(group: Group) -> Sequence[Score]:
        wanted = [text for text in references(group.task) if text.strip()]
        return [
            fmean(of_reference(group.task, s, w) for w in wanted) if wanted else None
            for s in group.sides
        ]

    return score
