"""Tiny random models of published families, each with its real chat template from TRL's package."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

THINKING = ("qwen3", "qwen3.5", "r1", "gpt-oss")

_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.1,
    "max_position_embeddings": 2048,
}
_QWEN = {
    "ends": ["<|im_end|>", "<|endoftext|>"],
    "special": ["<|im_start|>"],
    "plain": ["<think>", "</think>", "<tool_call>", "</tool_call>"],
}


def _qwen3(ids):
    return transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**_SIZES, **ids, head_dim=16))


def _qwen2(ids):
    return transformers.Qwen2ForCausalLM(transformers.Qwen2Config(**_SIZES, **ids))


def _qwen3_5(ids):
    text = _SIZES | ids | {"head_dim": 16, "layer_types": ["linear_attention", "full_attention"]}
    text |= {f"linear_{kind}_head_dim": 8 for kind in ("key", "value")}
    text |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
    text["rope_parameters"] = {
        "rope_type": "default",
        "rope_theta": 10_000.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
    }
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
    config = transformers.Qwen3_5Config(
        text_config=text, vision_config=vision | {"out_hidden_size": 32}
    )
    return transformers.Qwen3_5ForConditionalGeneration(config)


def _gpt_oss(ids):
    sizes = _SIZES | {"max_position_embeddings": 131_072, "head_dim": 16, "sliding_window": 32}
    config = transformers.GptOssConfig(**sizes, **ids, num_local_experts=2, num_experts_per_tok=1)
    return transformers.GptOssForCausalLM(config)


def _phi(ids):
    sizes = _SIZES | {"original_max_position_embeddings": 2048}
    return transformers.Phi3ForCausalLM(transformers.Phi3Config(**sizes, **ids))


def _gemma3(ids):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=_SIZES | ids | {"head_dim": 16},
        vision_config=vision | {"num_attention_heads": 2, "image_size": 28, "patch_size": 14},
        mm_tokens_per_image=4,
    )
    return transformers.Gemma3ForConditionalGeneration(config)


# The template, the tokens that it adds, and the published class. The first end is the tokenizer's.
_FAMILIES = {
    "qwen2.5": ("qwen2_5", _QWEN | {"plain": ["<tool_call>", "</tool_call>"]}, _qwen2),
    "qwen3": ("qwen3", _QWEN, _qwen3),
    "qwen3.5": ("qwen3_5_think", _QWEN, _qwen3_5),
    "r1": (
        "deepseek_r1_distill",
        {
            "ends": ["<｜end▁of▁sentence｜>"],
            "plain": ["<｜User｜>", "<｜Assistant｜>", "<think>", "</think>"],
        },
        _qwen2,
    ),
    "gpt-oss": (
        "gptoss",
        {
            "ends": ["<|return|>", "<|call|>"],
            "special": ["<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>"],
        },
        _gpt_oss,
    ),
    "phi": (
        "phi4_mini",
        {
            "ends": ["<|endoftext|>", "<|end|>"],
            "special": ["<|user|>", "<|assistant|>", "<|system|>"],
        },
        _phi,
    ),
    "gemma3": (
        "gemma3",
        {"ends": ["<eos>", "<end_of_turn>"], "special": ["<start_of_turn>"]},
        _gemma3,
    ),
}


def chat_template(name):
    if not (trl := find_spec("trl")):
        pytest.skip("the real chat templates come with TRL, which is not installed")
    return (Path(trl.origin).parent / "chat_templates" / f"{name}.jinja").read_text("utf-8")


def byte_tokenizer(template, ends, special=(), plain=()):
    """A token for each byte, so that any text can be written and read back."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<bos>", *ends, *special])
    core.add_tokens([AddedToken(token, special=False, normalized=False) for token in plain])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        chat_template=chat_template(template),
        bos_token="<bos>",
        eos_token=ends[0],
        pad_token=ends[0],
    )


def family_tokenizer(name):
    template, tokens, _ = _FAMILIES[name]
    return byte_tokenizer(template, **tokens)


def save_family(name, folder):
    """Gives the path of the model, which is made in the folder unless it is there."""
    path = Path(folder) / name
    if not path.exists():
        _, tokens, build = _FAMILIES[name]
        tokenizer = family_tokenizer(name)
        ids = {f"{x}_token_id": getattr(tokenizer, f"{x}_token_id") for x in ("bos", "eos", "pad")}
        torch.manual_seed(0)
        model = build(ids | {"vocab_size": len(tokenizer) + 4})
        model.generation_config.eos_token_id = tokenizer.convert_tokens_to_ids(tokens["ends"])
        model.bfloat16().save_pretrained(path)
        tokenizer.save_pretrained(path)
    return str(path)
