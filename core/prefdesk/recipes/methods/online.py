"""Online training of a language policy against a reward: GRPO, PPO and their relatives.

Each step samples a group of replies to each prompt, scores them, and minimises
-min(ratio * A, clip(ratio) * A) + kl_weight * KL. A published method is a choice of these keys,
above all of the advantage A. Each has a named recipe.
"""

from collections.abc import Collection, Mapping
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.recipes.key_rules import (
    AUDIT_RULES,
    HELD_OUT_EVERY,
    NEEDS_LORA,
    NEW_ADAPTER_KEYS,
    ONE_UPDATE,
    TOOL_KEYS,
    VISION_KEYS,
    KeyRule,
    needs,
)
from prefdesk.recipes.keys.online import OnlineRecipe
from prefdesk.recipes.method import BUILT_IN_FOLDER, METHODS, Method
from prefdesk.recipes.parts.advantages import ADVANTAGES
from prefdesk.recipes.parts.options import parts_with
from prefdesk.recipes.parts.prompt_samplers import PROMPT_SAMPLERS
from prefdesk.recipes.plots import (
    ENTROPY,
    KL,
    LENGTH,
    REWARD,
    TURNS,
    GridCell,
    PlotLayout,
    PlotSpec,
    held_out_plot,
    in_rows,
)
from prefdesk.recipes.summaries import Summary, held_out_reward_summary, missing_rewards
from prefdesk.system.registry import LazyImport
from prefdesk.system.wording import count


def _clips(values: Mapping[str, Any]) -> bool:
    """Whether a ratio can differ from 1: after an update, with dropout, or with a hint."""
    return bool(values["updates"] > 1 or values["lora_dropout"] or values["hints"] != "none")


def _counts_passes(values: Mapping[str, Any]) -> bool:
    return bool(
        values["hints"] != "none"
        or values["credit_gate"]
        or values["clip_elastic"]
        or PROMPT_SAMPLERS[values["prompt_sampling"]].uses_pass_rate
        or values["kl_control"] == "accuracy"
    )


def _rules() -> tuple[KeyRule, ...]:
    with_value_head = parts_with(ADVANTAGES, lambda advantage: advantage.needs_value_head)
    paired = parts_with(ADVANTAGES, lambda advantage: advantage.paired)
    return (
        needs("value_learning_rate", "advantage", *with_value_head),
        needs("credit_weight", "credit", "span", "step", "implicit"),
        needs("implicit_beta", "credit", "implicit"),
        needs("overlong_share", "overlong", "penalise"),
        needs("false_positives", "correction", "backward"),
        needs("false_negatives", "correction", "backward", "forward"),
        needs("kl_target", "kl_control", "target"),
        KeyRule(
            "pass_mark",
            lambda values, _: _counts_passes(values),
            "has no effect unless passing counts: in `hints`, `credit_gate`, `clip_elastic`, "
            "`prompt_sampling` or `kl_control`",
        ),
        needs("sft_origins", "sft_weight"),
        KeyRule("clip_low clip_high clip_elastic", lambda values, _: _clips(values), ONE_UPDATE),
        KeyRule(
            "clip_elastic",
            lambda values, _: values["advantage"] not in paired,
            f"has no effect with {' or '.join(paired)}, which has its own clip: "
            "choose another `advantage`",
        ),
        HELD_OUT_EVERY,
        TOOL_KEYS,
        NEEDS_LORA,
        NEW_ADAPTER_KEYS,
        *AUDIT_RULES,
        VISION_KEYS,
    )


_VALUE_RULES = (
    KeyRule("ratio", lambda values, _: values["ratio"] != "sequence" or _clips(values), ONE_UPDATE),
    KeyRule(
        "keep",
        lambda values, _: (
            values["keep"] == 1
            or values["hints"] != "none"
            or values["samples"] * values["keep"] / 2 <= (values["samples"] - 1) // 2
        ),
        "has no effect, as it rounds up to the whole group: lower it, or raise `samples`",
    ),
)


_TOOL_ERRORS = PlotSpec("tool_errors", "Tool calls that fail", share=True)


def _summary(report: Json) -> Summary:
    prompts = count(report["prompts"], "prompt")
    if report["prompts_cut"]:
        prompts += f", {report['prompts_cut']:,} with their start cut"
    cut_off = f"{report['cut_off']:.0%} of replies reached the token limit."
    return held_out_reward_summary(
        report, f"Trained on {prompts}.", cut_off, missing_rewards(report)
    )


def _plots(metrics: Collection[str], audited: bool) -> PlotLayout:
    uses_tools = TURNS.metric in metrics
    rewards = [*held_out_plot(metrics), REWARD]
    if audited:
        others = [KL, _TOOL_ERRORS, LENGTH] if uses_tools else [KL, LENGTH, ENTROPY]
        return in_rows([*rewards, *others][:4])
    width = 6 // len(rewards)
    layout = {spec: GridCell(0, n * width, 3, width) for n, spec in enumerate(rewards)}
    if uses_tools:
        layout |= {_TOOL_ERRORS: GridCell(0, 6, 3, 2), TURNS: GridCell(3, 6, 2, 2)}
    for n, spec in enumerate([KL, LENGTH, ENTROPY]):
        layout[spec] = GridCell(3, 2 * n, 2, 2)
    return layout


def _card_name(recipe: Json) -> str:
    if recipe["advantage"] == "auto":
        return "advantage `auto`: GDPO for a weighted sum of terms, and else GRPO"
    return f"advantage `{recipe['advantage']}`"


METHODS.register(
    "online",
    Method(
        schema=OnlineRecipe,
        loop=LazyImport("prefdesk.training.lm.online:run"),
        defaults=BUILT_IN_FOLDER / "online.toml",
        listed=False,
        heading="Policy against a reward",
        usual_recipe="grpo",
        adapter="continues",
        needs_reward=True,
        policy="text",
        saves="language_model",
        curve_alarms=True,
        rules=_rules,
        value_rules=_VALUE_RULES,
        changeable=("learning_rate", "kl_weight"),
        summary=_summary,
        plots=_plots,
        card_name=_card_name,
    ),
)
