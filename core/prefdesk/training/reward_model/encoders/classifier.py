"""Text, by a pretrained SequenceClassification model, whose own score is one more feature."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import functional

from prefdesk.domain.content import Json
from prefdesk.domain.steps import transcript
from prefdesk.domain.task import Task, Trajectory, has_media
from prefdesk.errors import PrefdeskError
from prefdesk.rewards.classifiers import (
    best_label,
    is_classifier_config,
    label_names,
    polarity,
    reads_prompt,
)
from prefdesk.training.backbone.loading import load_config
from prefdesk.training.reward_model.encoders.conversation import tokenize_conversation
from prefdesk.training.reward_model.encoders.text import TextEncoder, load_backbone
from prefdesk.training.reward_model.encoders.windows import SpecialTokens, Tokens, Window


def describe_classifier(name: str) -> Json | None:
    """How to read a model's classification head as a score. None if it has no such head."""
    config = load_config(name).to_dict()
    if not is_classifier_config(config):
        return None
    labels = label_names(config)
    best = best_label(labels)
    return {
        "label": best,
        "name": labels[best] if len(labels) > 1 else None,
        "sign": -1 if len(labels) == 1 and polarity(labels[0]) < 0 else 1,
        "reads_prompt": reads_prompt(labels),
    }


class ClassifierEncoder(TextEncoder):
    """A unit's last feature is the pretrained head's score of the window that it lies in."""

    def _load(self, settings: Json, device: torch.device) -> Any:
        kind = transformers.AutoModelForSequenceClassification
        model = self._classifier = load_backbone(kind, settings, device)
        # An adapter goes into the body in place, so the classifier reads through it.
        self._body = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
        self.backbone = self._body
        self._padding = getattr(model.config.get_text_config(), "pad_token_id", None)
        self._single_text = None
        if self._special and not settings["classifier"]["reads_prompt"]:
            self._single_text = SpecialTokens.of(self.tokenizer, pair=False)
        return model.config

    def _tokens(self, task: Task, trajectory: Trajectory, media: Path) -> Tokens:
        if has_media((*task.steps, *trajectory.steps)):
            raise PrefdeskError("A pretrained classifier reads text alone, and this has an image.")
        if self._single_text:
            text = transcript(trajectory.steps, "assistant")
            return self._among_special_tokens("", text, self._single_text)
        if self.tokenizer.chat_template:
            return tokenize_conversation(self.tokenizer, task, trajectory, self._max_tokens)
        return super()._tokens(task, trajectory, media)

    def _states(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        if self._padding is None and len(windows) > 1:  # it could not find where a row ends
            return [states for window in windows for states in self._states([window])]
        outputs: list[torch.Tensor] = []
        with self._body.register_forward_hook(lambda _, __, output: outputs.append(output[0])):
            logits = self._classifier(**self._padded(windows, self._padding or 0)).logits
        hidden = functional.normalize(outputs[0].float(), dim=-1)
        scores = self._score(logits.float())[:, None, None].expand(-1, hidden.shape[1], 1)
        features = torch.cat([hidden, scores], -1)
        return [features[n, window.start :] for n, window in enumerate(windows)]

    def _score(self, logits: torch.Tensor) -> torch.Tensor:
        """The only logit, or else the log-odds of the best label."""
        best = self.settings["classifier"]["label"]
        sign = self.settings["classifier"]["sign"]
        if logits.shape[1] == 1:
            return logits[:, 0] * int(sign)
        others = torch.cat([logits[:, :best], logits[:, best + 1 :]], 1)
        return logits[:, best] - others.logsumexp(1)
