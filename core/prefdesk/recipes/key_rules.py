"""Rules for the keys that only take effect with certain other settings.

A key that no rule names always takes effect. One that is for a kind of data, such as `image_model`,
is checked again when the run has read its labels. Each method lists its own rules.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefdesk.recipes.model_traits import ModelTraits


@dataclass(frozen=True)
class KeyRule:
    """`keys` take effect only if `holds` is true of the run's values and its model."""

    keys: str  # with spaces between them
    holds: Callable[[Mapping[str, Any], "ModelTraits"], object]
    reason: str  # follows a key's name, and says what would make it count


def needs(keys: str, other: str, *choices: str) -> KeyRule:
    """The rule that another key is set, or has one of the choices."""
    if not choices:
        return KeyRule(keys, lambda values, _: values[other], f"has no effect without `{other}`")
    listed = " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))
    reason = f"has no effect unless `{other}` is {listed}"
    return KeyRule(keys, lambda values, _: values[other] in choices, reason)


def _reaches_an_audit(values: Mapping[str, Any]) -> bool:
    return not values["steps"] or values["audit_every"] <= values["steps"]


OPTIMIZER_KEYS = "learning_rate lr_scheduler_type warmup_steps weight_decay max_grad_norm"
LORA_KEYS = "lora_rank lora_alpha lora_dropout lora_target_modules"
TOOL_LIMITS = "max_turns max_result_tokens tool_seconds tool_processes"
NO_TOOLS = "has no effect without `tools` or an `environment`"
_NO_AUDIT = "has no effect, as the run ends before its first audit: lower `audit_every`"
ONE_UPDATE = "has no effect with one update a step, where the ratio is 1: raise `updates`"

EPOCHS_OR_STEPS = KeyRule(
    "epochs",
    lambda values, _: not values["steps"],
    "has no effect beside `steps`: leave that empty",
)
AUDIT_RULES = (
    needs("audit_pairs audit_reserve", "audit_every"),
    KeyRule(
        "send_images",
        lambda values, _: values["audit_server"] or values.get("judge"),
        "has no effect without a judge's server, such as `audit_server`",
    ),
)
HELD_OUT_EVERY = needs("held_out_every", "held_out_samples")
NEEDS_LORA = needs(LORA_KEYS, "tuning", "lora")
NEW_ADAPTER_KEYS = KeyRule(
    "lora_alpha lora_target_modules",
    lambda _, model: not model.adapter_rank,
    "is that of the adapter that the run goes on training: start from a merged export",
)
TOOL_KEYS = KeyRule(
    f"{TOOL_LIMITS} max_trace_tokens",
    lambda values, _: values["tools"] or values["environment"],
    NO_TOOLS,
)
VISION_KEYS = KeyRule(
    "image_size goal frames",
    lambda _, model: model.has_vision is not False,
    "has no effect unless `model` is a vision-language model",
)
CONDITIONAL_KEYS = KeyRule(
    "guidance_scale resolution",
    lambda _, model: model.is_conditional is not False,
    "has no effect unless `model` is a pipeline that reads a prompt",
)

# For keys that always apply, but where some value would change nothing.
AUDIT_VALUE_RULES = (
    KeyRule(
        "audit_pairs",
        lambda values, _: _reaches_an_audit(values) or values["audit_judge"],
        _NO_AUDIT,
    ),
    KeyRule(
        "audit_reserve",
        lambda values, _: not values["steps"] or values["audit_every"] < values["steps"],
        "has no effect, as the run ends before its second audit: lower `audit_every`",
    ),
    KeyRule("rounds", lambda values, _: _reaches_an_audit(values), _NO_AUDIT),
    KeyRule(
        "pause_on",
        lambda values, _: (
            values.get("audit_every")
            or not {"audit_falls", "audit_loses"} >= set(values["pause_on"])
        ),
        "has no effect without audits, which raise these alarms: set a policy's `audit_every`",
    ),
)
NO_CURVE_ALARMS = KeyRule(
    "pause_on",
    lambda values, _: (
        not {"kl", "entropy", "length", "repetition", "sampler_gap"} >= set(values["pause_on"])
    ),
    "has no effect, as only an online recipe raises these alarms",
)
