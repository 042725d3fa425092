"""What the run form offers for a recipe's keys, and which of them belong in sight."""

from collections.abc import Sequence
from pathlib import Path

from prefdesk.domain.content import Json
from prefdesk.recipes.files import RecipeSource
from prefdesk.recipes.method import method_of
from prefdesk.rewards.recipe import recipe_names, standalone_terms
from prefdesk.runs.scheduler.reward_choice import swept_rewards, usable_rewards
from prefdesk.runs.state.status import Status
from prefdesk.system.launchers import LAUNCHERS, LOCAL, SLURM, launcher_or_local
from prefdesk.system.launchers.slurm.profiles import stored_profiles
from prefdesk.targets.labels import VISION_MODEL

USUAL_ENVS = ("Pendulum-v1", "CartPole-v1", "Acrobot-v1", "MountainCarContinuous-v0")
_OF_TOOLS = ("tools", "environment", "environment_data")
_OF_SEARCH = {"best_of_n": (), "beam": ("beams",), "guided": ("guidance",)}


def reward_choices(values: Json, statuses: Sequence[Status], project: Path) -> dict[str, str]:
    made = {name: name for name in usable_rewards(statuses, values["method"])}
    method = method_of(values["method"])
    if method.policy == "actions":
        return {"": "Learn it from the labels"} | made
    made |= {name: f"{name} (recipe)" for name in recipe_names(project)}
    plain = {kind: f"{kind} (built in)" for kind in standalone_terms() if kind not in made}
    # A fork keeps its parent's reward, whatever has become of the recipe of that name.
    name = values.get("reward")
    own = {name: name} if name and name not in made | plain else {}
    nothing = {} if made and method.needs_reward else {"": "None"}
    if method.needs_reward and swept_rewards(statuses, values["method"]):
        nothing = {"": "Choose one…"}
    return nothing | own | made | plain


def launcher_choices(named: str | None) -> dict[str, str]:
    """`named` is the recipe's own, which stays in the list even if its plugin is absent."""
    profiles = (f"{SLURM}:{name}" for name in stored_profiles())
    names = (*profiles, *(name for name in LAUNCHERS if name != SLURM), named)
    return {"": LOCAL} | {name: name for name in names if name and name != LOCAL}


def device_choices(launcher: str | None) -> dict[str, str]:
    devices = launcher_or_local(launcher).devices()
    automatic = f"Automatic ({devices[0].description})" if devices else "Automatic"
    return {"auto": automatic} | {device.name: device.description for device in devices}


def model_suggestions(values: Json) -> dict[str, str]:
    """Beside a language model, one that sees."""
    model = values.get("model")
    own = {model: model} if model else {}
    return own | {VISION_MODEL: f"{VISION_MODEL}, for prompts with images"}


def central_keys(source: RecipeSource) -> list[str]:
    """Those that a recipe is about, even where it leaves their values to the user."""
    if source.generates_images and method_of(source.method).makes == "samples":
        return ["denoising_steps", "guidance_scale", "resolution"]
    values = source.values({})
    keys = list(_OF_TOOLS) if values.get("tools") or values.get("environment") else []
    search = values.get("search")
    if search in _OF_SEARCH:
        keys += ["search", "reward", "candidates", *_OF_SEARCH[search]]
    return keys
