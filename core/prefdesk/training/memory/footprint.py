"""The bytes that a model's weights, cache and activations take, worked out on the meta device."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

import torch
import transformers
from transformers.pytorch_utils import Conv1D

from prefdesk.recipes.keys.tuning import LoraSettings
from prefdesk.training.backbone.layers import decoder_layers, expert_weights
from prefdesk.training.backbone.loading import (
    adapter_base,
    generative_class,
    load_config,
    require_decoder,
)
from prefdesk.training.backbone.speech import speech_encoder, waveform_states
from prefdesk.training.tuning.targets import lora_targets

_FLOAT32 = 4
_NF4 = 0.5 + 1 / 64 + 4 / (64 * 256)  # bytes a weight, with its block's scale, and that one's
# Floats for each value channel of a gated delta rule in plain torch, which works in float32.
_DELTA_RULE_KEPT = 14
_DELTA_RULE_WORKING = 10


class _Layer(NamedTuple):
    """One layer's sizes, in numbers for each token unless they say otherwise."""

    width: int  # of the inputs and outputs of the matrices that a token meets
    cache_width: int  # of its keys and values
    window: int | None  # the most tokens that its cache holds
    state_bytes: int  # of a recurrent layer, for each row
    delta_width: int  # the value channels of a gated delta rule
    score_tables: int  # whole tables of attention scores, which a fused kernel never makes


class Footprint:
    """The sizes of one model in one precision, in bytes."""

    def __init__(
        self,
        kind: Any,
        config: Any,
        dtype: torch.dtype,
        part: Callable[[Any], Any] = lambda whole: whole,
    ) -> None:
        with torch.random.fork_rng(devices=[]), torch.device("meta"):
            self._model = model = part(kind.from_config(config))
        self.itemsize = dtype.itemsize
        has_tower = hasattr(model.config, "vision_config") and hasattr(model.config, "text_config")
        self._decoder = model.get_decoder() if has_tower else model
        self._modules = decoder_layers(self._decoder) or [model.base_model]
        text = model.config.get_text_config()
        self._hidden_size = _whole(text, "hidden_size")
        self.vocabulary = _whole(text, "vocab_size")
        self.context = _whole(text, "max_position_embeddings") or 10**9
        stored_as = getattr(config, "quantization_config", None) or {}
        self._is_stored_in_4bit = bool(stored_as.get("load_in_4bit"))
        self._layers = [
            _describe_layer(layer, number, text, self.itemsize)
            for number, layer in enumerate(self._modules)
        ]

    @classmethod
    def of_language_model(cls, address: str, dtype: torch.dtype, *, pictures: bool = False) -> Self:
        config = load_config(adapter_base(address) or address)
        require_decoder(config, address)
        return cls(generative_class(config, pictures=pictures), config, dtype)

    @classmethod
    def of_backbone(cls, name: str, dtype: torch.dtype) -> Self:
        """A model without its output layer, as a reward model reads with."""
        return cls(transformers.AutoModel, load_config(name), dtype)

    @classmethod
    def of_speech_encoder(cls, name: str, dtype: torch.dtype) -> Self:
        """The states of its convolutions over the waveform count as one more layer's."""
        config = load_config(name)
        footprint = cls(transformers.AutoModel, config, dtype, speech_encoder)
        # Each is there before its norm, before its activation, and after.
        footprint._layers.append(_Layer(3 * waveform_states(config), 0, None, 0, 0, 0))
        return footprint

    @property
    def layer_parameters(self) -> list[int]:
        """For each decoder layer."""
        return [_count(layer.parameters()) for layer in self._modules]

    @property
    def trained_parameters(self) -> list[int]:
        """Of each tensor that full tuning trains, which leaves a vision tower alone."""
        head = self._model.get_output_embeddings()
        trained = {*self._decoder.parameters(), *(head.parameters() if head else ())}
        return [weights.numel() for weights in trained]

    def weights(self, *, four_bit: bool = False) -> float:
        """bitsandbytes takes linear layers alone: not embeddings, the head or stacked experts."""
        quantised = 0
        if four_bit or self._is_stored_in_4bit:
            head = self._model.get_output_embeddings()
            quantised = _count(
                layer.weight
                for layer in self._model.modules()
                if type(layer) in (torch.nn.Linear, Conv1D) and layer is not head
            )
        return (_count(self._model.parameters()) - quantised) * self.itemsize + quantised * _NF4

    def adapter_parameters(self, lora: LoraSettings) -> int:
        targets = lora_targets(self._model, lora.targets)
        matrices = (self._model.get_submodule(path).weight for path in targets["target_modules"])
        stacks = map(self._model.get_parameter, targets["target_parameters"] or ())
        widths = sum(sum(matrix.shape) for matrix in matrices)
        widths += sum(len(stack) * sum(stack.shape[1:]) for stack in stacks)
        return int(widths * lora.rank)

    def cache(self, length: int, *, windowed: bool = True) -> int:
        """Of one row. Unless `windowed`, sliding-window layers keep every token too."""
        return sum(
            min(length, (windowed and layer.window) or length) * layer.cache_width * self.itemsize
            + layer.state_bytes
            for layer in self._layers
        )

    def working(self, tokens: int, length: int) -> int:
        """What a pass over rows of this length holds inside its widest layer."""
        return tokens * max(
            layer.width * self.itemsize
            + layer.delta_width * _DELTA_RULE_WORKING * _FLOAT32
            + layer.score_tables * length * (_FLOAT32 + 2 * self.itemsize)
            for layer in self._layers
        )

    def activations(self, tokens: int, length: int, *, checkpointing: bool = False) -> int:
        """The peak of a pass with gradients, which keeps about each matrix's input and output."""
        kept = [
            layer.width * self.itemsize
            + layer.delta_width * _DELTA_RULE_KEPT * _FLOAT32
            + layer.score_tables * length * (_FLOAT32 + self.itemsize)
            for layer in self._layers
        ]
        layer_inputs = len(kept) * self._hidden_size * self.itemsize
        per_token = layer_inputs + max(kept) if checkpointing else sum(kept)
        return tokens * per_token + self.working(tokens, length)


def _count(parameters: Iterable[Any]) -> int:
    return sum(weights.numel() for weights in parameters)


def _describe_layer(layer: Any, number: int, config: Any, itemsize: int) -> _Layer:
    """`config` is the language model's. Some families give each layer sizes of its own."""
    layer_types = getattr(config, "layer_types", None) or ()
    kind = layer_types[number] if number < len(layer_types) else ""
    is_eager = config._attn_implementation == "eager"
    if getattr(config, "is_heterogeneous", False):
        config = config.per_layer_config[number]
    state_bytes, delta_width = _recurrent_sizes(layer, itemsize)
    attends = kind not in ("mlp", "moe") and (not state_bytes or kind.startswith("hybrid"))
    heads = _whole(config, "num_attention_heads") if attends else 0
    borrows_keys = any(getattr(each, "is_kv_shared_layer", False) for each in layer.modules())
    windows = {"sliding_attention": "sliding_window", "chunked_attention": "attention_chunk_size"}
    window = _whole(config, windows.get(kind or "sliding_attention", ""))
    experts_met = _whole(config, "num_experts_per_tok") or _whole(config, "top_k_experts") or 1
    width = sum(sum(weights.shape) for weights in layer.parameters() if weights.dim() == 2)
    width += sum(experts_met * sum(stack.shape[1:]) for stack in expert_weights(layer).values())
    tables_per_head = 2 if getattr(config, "relative_attention", False) else 1  # as in DeBERTa
    return _Layer(
        width,
        cache_width=_cache_width(config, heads) if heads and not borrows_keys else 0,
        window=window or None,
        state_bytes=state_bytes,
        delta_width=delta_width,
        score_tables=heads * tables_per_head if is_eager else 0,
    )


def _cache_width(config: Any, heads: int) -> int:
    if latent := _whole(config, "kv_lora_rank"):  # latent attention caches them compressed
        return latent + _whole(config, "qk_rope_head_dim")
    head_size = _whole(config, "head_dim") or _whole(config, "hidden_size") // heads
    return 2 * head_size * (_whole(config, "num_key_value_heads") or heads)


def _recurrent_sizes(layer: Any, itemsize: int) -> tuple[int, int]:
    """The bytes of a row's state, and the value channels of a gated delta rule."""
    state_bytes = delta_width = 0
    for module in layer.modules():
        if isinstance(module, torch.nn.Conv1d):
            state_bytes += module.in_channels * module.kernel_size[0] * itemsize
        values = _whole(module, "num_v_heads") * _whole(module, "head_v_dim")
        mamba_state = _whole(module, "intermediate_size") * _whole(module, "ssm_state_size")
        state_bytes += (values * _whole(module, "head_k_dim") + mamba_state) * _FLOAT32
        delta_width += values
    return state_bytes, delta_width


def _whole(owner: Any, name: str) -> int:
    """0 if this family has no such size."""
    size = getattr(owner, name, None)
    return size if isinstance(size, int) else 0
