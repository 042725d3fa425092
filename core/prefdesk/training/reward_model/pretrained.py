"""A published SequenceClassification model as a reward, scored as plain transformers scores it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from prefdesk.domain.content import Json
from prefdesk.domain.steps import Conversation
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.classifiers import label_names, reads_prompt, scored_label
from prefdesk.training.backbone.four_bit import four_bit_options
from prefdesk.training.backbone.loading import (
    adapter_base,
    context_size,
    load_config,
    load_tokenizer,
)
from prefdesk.training.backbone.tokens import by_token_budget
from prefdesk.training.engine.devices import best_device
from prefdesk.training.engine.library_settings import own_library_settings, without_cudnn_attention
from prefdesk.training.engine.oom_backoff import OomBackoff
from prefdesk.training.reward_model.classifier_inputs import (
    ClassifierInputs,
    ClassifierRow,
    load_classifier,
)
from prefdesk.training.reward_model.encoders.base import SCORING_TOKENS
from prefdesk.training.reward_model.model import (
    Reply,
    RewardModel,
    given_replies,
    log_alarm,
    log_once,
)


class PretrainedReward:
    """Scores each reply by one label of a pretrained classification head."""

    def __init__(
        self,
        name: str,
        device: torch.device | str | None = None,
        *,
        label: str | None = None,
        max_tokens: int | None = None,
        load_in_4bit: bool = False,
        alarm: Callable[[str, str], None] = log_alarm,
    ) -> None:
        if adapter_base(name):
            raise PrefdeskError(
                f"{name} is an adapter, and a reward needs a whole model. Merge it with peft's "
                "`merge_and_unload`, and name the result."
            )
        config = load_config(name).to_dict()
        self._name = name
        self._label = scored_label(name, config, label)
        self._device = torch.device(device or best_device())
        options = four_bit_options(self._device) if load_in_4bit else {}
        self._model = _with_trained_head(name, self._device, **options)
        tokenizer = load_tokenizer(name)
        context = context_size(self._model.config, tokenizer)
        self._inputs = ClassifierInputs(
            tokenizer,
            self._model.config,
            min(max_tokens or context, context),
            reads_prompt=bool(tokenizer.chat_template) or reads_prompt(label_names(config)),
        )
        self._backoff = OomBackoff(SCORING_TOKENS, "scored tokens", alarm)
        self.warn: Callable[[str], None] = log_once  # told of what a score leaves out

    @without_cudnn_attention()
    def score(
        self,
        prompt: Conversation,
        replies: Sequence[Reply],
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> list[float]:
        """A score for each reply. Higher is better. It reads no reference."""
        return self.scores(*given_replies(prompt, replies, tools, reference))

    def explain(
        self,
        prompt: Conversation,
        reply: Reply,
        tools: list[Json] | None = None,
        reference: Any = None,
    ) -> Json:
        """Its `score`. A classifier has no `criteria` or `units`."""
        (score,) = self.score(prompt, [reply], tools, reference)
        return {"score": score, "criteria": {}, "units": []}

    def scores(self, task: Task, replies: Sequence[Trajectory]) -> list[float]:
        """Replies of the same tokens are read once, and score the same."""
        rows = [self._inputs.row(task, reply) for reply in replies]
        if any(row.was_cut for row in rows):
            self.warn(
                f"The start of a prompt or of a reply was cut, since {self._name} reads "
                f"{self._inputs.max_tokens:,} tokens. Their end was read."
            )
        found = self._backoff.run(partial(self._scores_of, list(dict.fromkeys(rows))))
        return [found[row] for row in rows]

    @torch.no_grad()
    def _scores_of(self, rows: Sequence[ClassifierRow], budget: int) -> dict[ClassifierRow, float]:
        found: dict[ClassifierRow, float] = {}
        for places in by_token_budget([len(row.ids) for row in rows], budget):
            batch = [rows[place] for place in places]
            logits = self._model(**self._inputs.batch(batch, self._device)).logits.float()
            found.update(zip(batch, self._label_scores(logits).tolist(), strict=True))
        return found

    def _label_scores(self, logits: torch.Tensor) -> torch.Tensor:
        label = self._label
        own = logits[:, label.number] * label.sign
        if not label.is_log_odds:
            return own
        others = torch.cat([logits[:, : label.number], logits[:, label.number + 1 :]], 1)
        return own - others.logsumexp(1)


@own_library_settings()
def load_any_reward(path: Path, device: str | None) -> RewardModel | PretrainedReward:
    """A reward run's folder or its `model` folder, or else a classifier's folder or name."""
    if (path / "config.json").is_file() or adapter_base(str(path)):
        return PretrainedReward(str(path), device)
    if not path.exists() and not path.is_absolute() and len(path.parts) <= 2:
        return PretrainedReward(path.as_posix(), device)
    return RewardModel.load(path / "model" if (path / "model").is_dir() else path, device)


def _with_trained_head(name: str, device: torch.device, **options: Any) -> Any:
    """transformers would fill a missing head with random numbers."""
    model, loading = load_classifier(name, device, **options)
    has_own_code = bool(getattr(model.config, "auto_map", None))
    if has_own_code and (loading["missing_keys"] or loading["unexpected_keys"]):
        raise PrefdeskError(f"{name} needs code of its own to score, which Prefdesk does not run.")
    if loading["missing_keys"]:
        missing = ", ".join(sorted(loading["missing_keys"])[:4])
        raise PrefdeskError(f"{name} has no trained reward head: its files lack {missing}.")
    return model
