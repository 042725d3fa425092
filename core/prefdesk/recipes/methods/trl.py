"""A run that the user's own TRL script trains, and that `prefdesk.TrlCallback` reports."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

from prefdesk.domain.content import Json
from prefdesk.domain.keys import key
from prefdesk.domain.value import Number, Whole
from prefdesk.errors import BadFields, suggest
from prefdesk.recipes import plots
from prefdesk.recipes.files import check_recipe
from prefdesk.recipes.key_rules import AUDIT_RULES, KeyRule
from prefdesk.recipes.keys.audit import AuditedRecipe
from prefdesk.recipes.keys.common import Temperature, TopK, TopP
from prefdesk.recipes.method import METHODS, Method
from prefdesk.recipes.summaries import Summary
from prefdesk.system.registry import LazyImport
from prefdesk.system.wording import count

TRL = "trl"
# What the callback takes. The script decides the rest.
CALLBACK_KEYS = (
    *("audit_every", "audit_pairs", "audit_reserve", "audit_judge", "audit_server", "pause_on"),
    *("max_new_tokens", "temperature", "top_p", "top_k", "system_prompt", "report_to"),
)


class TrlRecipe(AuditedRecipe):
    """How a script's audits are sampled, and the settings of its trainer that are worth showing."""

    max_new_tokens: Annotated[Whole, key("Reply tokens", "Of an audit's replies.", ge=1)] = 256
    temperature: Temperature = 1
    top_p: TopP = 1
    top_k: TopK = 0
    system_prompt: Annotated[str | None, key("System prompt", "For prompts that have none.")] = None
    trainer: Annotated[str | None, key("Trainer", "Its class in the script.")] = None
    learning_rate: Annotated[Number | None, key("Learning rate", "As the script set it.")] = None
    kl_weight: Annotated[Number | None, key("KL weight", "The script's beta.")] = None
    samples: Annotated[Whole | None, key("Samples", "The script's num_generations.")] = None


def check_callback_keys(keys: Mapping[str, Any]) -> None:
    """Raises BadFields, before the script has loaded or trained anything."""
    unknown = [name for name in keys if name not in CALLBACK_KEYS]
    if unknown:
        raise BadFields({name: f"unknown key, {suggest(name, CALLBACK_KEYS)}" for name in unknown})
    check_recipe({"method": TRL, "model": "the script's", "audit_every": 1, **keys})


def _summary(report: Json) -> Summary:
    return Summary(
        f"{report['trainer']} made {count(report['steps'], 'step')} in your own script.",
        "Its model and checkpoints are where the script saved them.",
    )


def _plots(metrics: Collection[str], audited: bool) -> plots.PlotLayout:
    online = (plots.REWARD, plots.KL, plots.LENGTH, plots.ENTROPY)
    offline = (plots.LOSS, plots.ACCURACY, plots.MARGIN, plots.HELD_OUT_LOSS)
    chosen = plots.logged(online if "reward" in metrics else offline, metrics)
    return plots.in_rows(chosen or [plots.LOSS], 4 if audited else 2)


_SCRIPTS_OWN = KeyRule(
    "checkpoints keep_checkpoints checkpoint_minutes launcher",
    lambda *_: False,
    "is up to the script",
)

METHODS.register(
    TRL,
    Method(
        schema=TrlRecipe,
        loop=LazyImport(""),
        listed=False,
        in_script=True,
        starts_from=(),
        curve_alarms=True,
        rules=(_SCRIPTS_OWN, *AUDIT_RULES),
        summary=_summary,
        plots=_plots,
        more_plots=(
            plots.PlotSpec("learning_rate", "Learning rate", exact=True),
            plots.PlotSpec("token_accuracy", "Token accuracy", share=True),
        ),
    ),
)
