"""The keys of each method's recipe. The New run form and the checks both come from here."""

from prefdesk.runs.common_keys import (
    Recipe,
)
from prefdesk.runs.control_keys import ControlRecipe, IqlRecipe
from prefdesk.runs.image_keys import DdpoRecipe, DiffusionDpoRecipe
from prefdesk.runs.judge_keys import JudgeRecipe, JudgeTuneRecipe
from prefdesk.runs.policy_keys import OfflineRecipe, OnlineRecipe
from prefdesk.runs.reward_keys import RewardRecipe
from prefdesk.runs.sample_keys import SampleRecipe

METHODS: dict[str, type[Recipe]] = {
    "sample": SampleRecipe,
    "reward": RewardRecipe,
    "offline": OfflineRecipe,
    "online": OnlineRecipe,
    "judge": JudgeRecipe,
    "judge-tune": JudgeTuneRecipe,
    "control": ControlRecipe,
    "iql": IqlRecipe,
    "diffusion-dpo": DiffusionDpoRecipe,
    "ddpo": DdpoRecipe,
}
