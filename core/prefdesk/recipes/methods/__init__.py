"""The built-in methods, each of which registers itself, and the built-in named recipes."""

from prefdesk.recipes.method import RECIPES  # noqa: I001
from prefdesk.recipes.methods import (  # noqa: F401 (in the order of the catalogue)
    sample,
    reward,
    judge,
    judge_tune,
    offline,
    online,
    control,
    iql,
    diffusion_dpo,
    ddpo,
    evaluate,
    trl,
)

RECIPES.register_shipped()
