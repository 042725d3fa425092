"""Writing a reward model with a classifier head as a plain SequenceClassification model."""

from pathlib import Path

import torch
from peft import PeftModel

from prefdesk.domain.content import Json
from prefdesk.system.progress import Progress
from prefdesk.training.reward_model.encoders.sequence import SequenceEncoder
from prefdesk.training.reward_model.head import RewardHead
from prefdesk.training.reward_model.model import RewardModel


def export_classifier(saved: Path, folder: Path, progress: Progress) -> Json:
    """In float32, with any adapter merged. Gives how it is to be fed, and its `max_tokens`."""
    progress(0.1, "Loading the model")
    reward = RewardModel.load(saved, "cpu")
    encoder = reward.encoder
    assert isinstance(encoder, SequenceEncoder)
    model = encoder.backbone
    if isinstance(model, PeftModel):
        progress(0.5, "Merging")
        model = model.merge_and_unload()
    model.set_submodule(encoder.output_path, output_layer(encoder, reward.head))
    # Where it is named as a reward again, a label of sentiment says that it reads the reply alone.
    label = "reward" if encoder.reads_prompt else "positive"
    model.config.id2label = {0: label}
    model.config.label2id = {label: 0}
    model.config.problem_type = "regression"  # or a pipeline would apply a sigmoid
    tokenizer = encoder.tokenizer
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(encoder.inputs.pad_token_id)
    tokenizer.model_max_length = encoder.inputs.max_tokens
    tokenizer.init_kwargs |= {"padding_side": "right", "truncation_side": "left"}
    progress(0.7, "Saving")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    reads = "pair" if encoder.reads_prompt else "reply"
    return {
        "input": "chat" if tokenizer.chat_template else reads,
        "max_tokens": encoder.inputs.max_tokens,
    }


@torch.no_grad()
def output_layer(encoder: SequenceEncoder, head: RewardHead) -> torch.nn.Linear:
    """The score is affine in the layer's input, so its values at 0 and at each axis give it."""
    points = torch.cat([torch.zeros(1, encoder.width), torch.eye(encoder.width)]).double()
    is_whole = torch.ones(len(points), dtype=torch.bool)
    scores = head.double()(encoder.features(points), is_whole)[:, 0]
    layer = torch.nn.Linear(encoder.width, 1, bias=encoder.has_bias)
    layer.weight.copy_(scores[1:] - scores[0])
    if encoder.has_bias:
        layer.bias.copy_(scores[0])
    return layer
