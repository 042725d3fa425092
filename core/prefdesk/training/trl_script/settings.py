"""A script's run as the project records it: its recipe, and what it trains with."""

import math
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from prefdesk.domain.content import Json
from prefdesk.recipes.files import check_recipe
from prefdesk.recipes.methods.trl import TRL, TrlRecipe

_USUAL_AUDITS = 10
_FEWEST_STEPS = 10  # between audits, unless the callback is told otherwise


def script_recipe(trainer: Any, keys: Mapping[str, Any]) -> TrlRecipe:
    """The callback's keys, over what the trainer's own settings suggest."""
    args, steps = trainer.args, trainer.state.max_steps
    model = trainer.model
    every = max(math.ceil(steps / _USUAL_AUDITS), _FEWEST_STEPS)
    values = {
        "method": TRL,
        "model": model.config.name_or_path or type(model).__name__,
        "trainer": type(trainer).__name__,
        "steps": steps,
        "seed": args.seed % 2**32,
        "learning_rate": args.learning_rate,
        "kl_weight": getattr(args, "beta", None),
        "samples": getattr(args, "num_generations", None),
        "max_new_tokens": getattr(args, "max_completion_length", None),
        "temperature": min(max(getattr(args, "temperature", 1), 0.01), 10),
        "top_p": getattr(args, "top_p", None),
        "top_k": max(getattr(args, "top_k", None) or 0, 0),
        "audit_every": every,
    } | {key: value for key, value in keys.items() if value is not None}
    is_short = steps < values["audit_every"] and not values.get("audit_judge")
    if is_short or not model.can_generate():  # a reward model writes nothing to compare
        values |= {"audit_every": 0, "audit_judge": None, "audit_server": None}
    recipe = check_recipe(values)
    assert isinstance(recipe, TrlRecipe)
    return recipe


def script_status(trainer: Any) -> Json:
    """Fields of the run's `Status`."""
    known = (kind for kind in type(trainer).__mro__ if kind.__module__.startswith("trl."))
    kind = next(known, None)
    packages = ["torch", "transformers", *(["trl"] if kind else [])]
    return {
        "based_on": f"trl-{kind.__name__.removesuffix('Trainer').lower()}" if kind else TRL,
        "device": str(trainer.args.device).replace("cpu:0", "cpu"),
        "versions": {name: version(name) for name in packages},
    }
