"""A key that the user gave takes effect or is refused, and a run records only those in force."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w

from prefdesk.errors import BadFields
from prefdesk.recipes.effective import effective_recipe, unused_keys
from prefdesk.recipes.files import check_recipe, find_recipe, listed_recipes
from prefdesk.recipes.method import METHODS
from prefdesk.runs import steering
from prefdesk.runs.scheduler import queue
from support.policies import pattern, save_reward
from support.supervised import ended_run, opened

# Only that release saved every key, in force or not.
FIRST_RELEASE = Path(__file__).parents[1] / "releases" / "projects" / "0.1.0"
RELEASED = sorted(FIRST_RELEASE.glob("study/runs/*/recipe.toml"))
ONLINE = {"reward": "exact"}
ADDRESS = "http://localhost:1/v1"


@pytest.fixture(autouse=True)
def nothing_starts(monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)


@pytest.fixture
def models(tmp_path):
    """Folders with only the files that say what kind of model each is."""
    unet = {"unet": ["diffusers", "UNet2DModel"], "scheduler": ["diffusers", "DDPMScheduler"]}
    flow = {"text_encoder": [], "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"]}
    files = {
        "text": ("config.json", {"model_type": "llama"}),
        "vlm": ("config.json", {"vision_config": {}}),
        "ddpm": ("model_index.json", unet),
        "flow": ("model_index.json", flow),
        "adapter": (
            "adapter_config.json",
            {"r": 2, "base_model_name_or_path": str(tmp_path / "text")},
        ),
    }
    for name, (file, content) in files.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / file).write_text(json.dumps(content))
    (tmp_path / "ddpm" / "scheduler").mkdir()
    (tmp_path / "ddpm" / "scheduler" / "scheduler_config.json").write_text('{"beta_end": 0.02}')
    return {name: str(tmp_path / name) for name in files}


def saved(project, recipe, **keys):
    with opened(project, project.start_run(recipe, **{"device": "cpu"} | keys)) as run:
        return run.recipe


def refusal(project, recipe, **keys):
    with pytest.raises(BadFields) as error:
        saved(project, recipe, **keys)
    return error.value.problems


@pytest.mark.parametrize(
    ("recipe", "key", "value", "without", "remedy"),
    [
        ("reward", "learning_rate", 0.01, {}, {"tuning": "lora"}),
        ("reward", "epochs", 5, {}, {"tuning": "lora"}),
        ("reward", "lora_rank", 8, {}, {"tuning": "lora"}),
        ("reward", "epochs", 5, {"tuning": "lora", "steps": 3}, {"steps": ""}),
        ("reward", "image_model", "a/b", {"reads": "text"}, {"reads": "image"}),
        ("reward", "detect_filler", False, {"head": "classifier"}, {"head": "units"}),
        ("reward", "filler_model", "a/b", {"detect_filler": False}, {"detect_filler": True}),
        ("dpo", "epochs", 2, {"steps": 3}, {"steps": None}),
        ("judge-tune", "epochs", 2, {"steps": 3}, {"steps": None}),
        ("sft", "beta", 0.5, {}, {"loss": "ipo"}),
        ("kto", "margin", 2, {}, {"loss": "orpo"}),
        ("dpo", "bad_weight", 2, {}, {"loss": "kto"}),
        ("dpo", "audit_pairs", 5, {}, {"audit_every": "2"}),
        ("dpo", "audit_pairs", 5, {"steps": 2, "audit_every": 3}, {"audit_every": 2}),
        ("dpo", "pause_on", ["audit_falls"], {}, {"audit_every": 2}),
        ("dpo", "image_size", 64, {"model": "text"}, {"model": "vlm"}),
        ("grpo", "gamma", 0.9, ONLINE, {"advantage": "ppo"}),
        ("grpo", "clip_high", 0.3, ONLINE | {"updates": "1"}, {"updates": "2"}),
        ("grpo", "ratio", "sequence", ONLINE, {"updates": 2}),
        ("grpo", "keep", 0.6, ONLINE | {"samples": 4}, {"samples": 8}),
        ("grpo", "kl_target", 0.2, ONLINE, {"kl_control": "target"}),
        ("grpo", "pass_mark", 0.9, ONLINE, {"hints": "draft"}),
        ("dpo", "demonstrations", "none", {}, {"loss": "sft"}),
        ("sample", "system_prompt", "Be brief", {"model": "ddpm"}, {"model": "text"}),
        ("grpo", "max_turns", 2, ONLINE, {"environment": "calculator"}),
        ("noisy-checker", "false_positives", 0.1, ONLINE, {"correction": "backward"}),
        ("sample", "candidates", 3, {}, {"search": "best_of_n"} | ONLINE),
        ("sample", "denoising_steps", 3, {"model": "text"}, {"model": "ddpm"}),
        ("sample", "temperature", 0.5, {"model": "ddpm"}, {"model": "text"}),
        ("sample", "concurrent_requests", 2, {}, {"server": ADDRESS}),
        ("sample", "image_size", 64, {"server": ADDRESS}, {"send_images": True}),
        ("sample", "sampler", "eager", {"server": ADDRESS}, {"server": ""}),
        ("sample", "max_prompt_tokens", 64, {"server": ADDRESS}, {"server": ""}),
        ("sample", "environment", "calculator", {"server": ADDRESS}, {"server": ""}),
        ("sample-images", "guidance_scale", 3, {"model": "ddpm"}, {"model": "flow"}),
        ("ddpo", "flow_noise", 0.5, ONLINE | {"model": "ddpm"}, {"model": "flow"}),
        ("diffusion-dpo", "group_size", 2, {}, {"regions": "true"}),
        ("judge", "timeout", 5, {}, {"server": ADDRESS}),
        ("judge", "image_size", 64, {"server": ADDRESS}, {"send_images": True}),
        ("judge", "load_in_4bit", True, {"server": ADDRESS}, {"server": ""}),
        ("judge", "thinking_tokens", 64, {"thinking": "off"}, {"thinking": "auto"}),
        ("judge-tune", "thinking_tokens", 64, {}, {"thinking": "on"}),
        ("control", "signal_margin", 2, {}, {"ranked_signals": "state.0"}),
        ("iql", "film_every", 2, {}, {"env": "Pendulum-v1"}),
    ],
)
def test_a_key_is_refused_until_what_its_message_names_is_set(
    project, models, recipe, key, value, without, remedy
):
    def located(keys):
        return keys | ({"model": models[keys["model"]]} if "model" in keys else {})

    problems = refusal(project, recipe, **located(without), **{key: value})
    assert list(problems) == [key]
    assert f"`{next(iter(remedy))}`" in problems[key]
    assert saved(project, recipe, **located(without | remedy), **{key: value})[key] == value


@pytest.mark.parametrize(("recipe", "keys"), [("sample", {}), ("grpo", ONLINE)])
def test_a_policy_is_prompted_as_it_was_trained_by_default(project, models, recipe, keys):
    trained = {"system_prompt": "Be brief", "thinking": "off"}
    keys = keys | {"model": project.start_run("dpo", model=models["text"], **trained)}
    assert saved(project, recipe, **keys).items() >= trained.items()
    changed = saved(project, recipe, **keys, system_prompt="")
    assert (changed.get("system_prompt"), changed["thinking"]) == (None, "off")


def test_the_rules_name_only_keys_that_exist():
    every_key = {key for method in METHODS.values() for key in method.fields}
    for method in METHODS.values():
        named = {key for rule in method.key_rules for key in rule.keys.split()}
        assert named and named <= every_key


def test_a_key_that_is_switched_off_is_no_error(project):
    assert "sft_weight" not in saved(project, "sft", sft_weight=0, beta="")


@pytest.mark.parametrize("kind", ["cpu", "mps", "cuda"])
@pytest.mark.parametrize("name", listed_recipes())
def test_what_a_built_in_recipe_changes_takes_effect(tmp_path, name, kind):
    source = find_recipe(name, tmp_path)
    own = {key for layer in source.layers[1:] for key in layer | layer.get(kind, {})}
    assert not own & unused_keys(source.values({"device": kind})).keys()


def test_a_saved_recipe_has_only_what_was_in_force_and_runs_again(project):
    recipe = saved(project, "reward")
    assert not recipe.keys() & {"learning_rate", "epochs", "lora_rank", "head_learning_rate"}
    assert check_recipe(recipe).tuning == "head"
    path = project.folder / "runs" / "reward-1" / "recipe.toml"
    assert saved(project, path) == recipe
    tuned = saved(project, "reward", tuning="lora")
    assert saved(project, path, tuning="lora") == tuned
    with opened(project, project.fork("reward-1", tuning="lora")) as clone:
        assert clone.recipe == tuned
    with opened(project, project.fork("reward-3", tuning="head")) as clone:
        assert clone.recipe == recipe
    with pytest.raises(BadFields, match="learning_rate: has no effect unless `tuning` is lora"):
        project.fork("reward-1", learning_rate=0.1)


def test_a_recipe_file_is_held_to_its_keys_unless_they_are_overruled(project, tmp_path, cli):
    path = tmp_path / "mine.toml"
    path.write_text('method = "reward"\nlora_rank = 8\n[cuda]\nepochs = 2\n')
    assert refusal(project, path) == {
        "lora_rank": f"has no effect unless `tuning` is lora (it is set in {path})"
    }
    path.write_text(tomli_w.dumps(saved(project, "reward") | {"learning_rate": 0.1}))
    assert list(refusal(project, path)) == ["learning_rate"]

    path.write_text('method = "dpo"\nepochs = 2\n')
    stderr = cli("run", project.folder, path, "--set", "steps=3").stderr
    assert stderr.startswith("The recipe's `epochs` is not used: it has no effect beside `steps`")
    assert "epochs" not in project.run("mine-1")["recipe"]


def test_a_projects_defaults_hold_for_the_recipes_that_use_them(project):
    (project.folder / "recipes").mkdir()
    (project.folder / "recipes" / "offline.toml").write_text("beta = 0.3")
    assert saved(project, "dpo")["beta"] == 0.3
    assert "beta" not in saved(project, "sft")
    (project.folder / "recipes" / "sft.toml").write_text("beta = 0.3")
    assert "sft.toml" in refusal(project, "sft")["beta"]


@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.parent.name)
def test_a_recipe_that_lists_every_key_runs_from_anywhere(project, tmp_path, released):
    save_reward(project, pattern("a"))
    listed = tomllib.loads(released.read_text())
    expected = effective_recipe(listed, project.folder)
    assert expected.keys() < listed.keys()
    assert saved(project, shutil.copy(released, tmp_path)).items() >= expected.items()


def test_an_earlier_run_whose_keys_were_ignored_runs_again_and_says_so(project, models):
    ended_run(project, "old", "sft", model=models["adapter"], steps=2)
    path = project.folder / "runs" / "old" / "recipe.toml"
    ignored = {"lora_rank": 32, "epochs": 4.0, "beta": 0.1}
    path.write_text(tomli_w.dumps(tomllib.loads(path.read_text()) | ignored))
    again, clone = project.run(project.start_run(path)), project.run(project.fork("old"))
    for run in (again, clone):
        assert {key: run["recipe"].get(key) for key in ignored} == {
            "lora_rank": 2,
            "epochs": None,
            "beta": None,
        }
    assert sorted(event["text"].split("`")[1] for event in again["events"]) == [
        "epochs",
        "lora_rank",
    ]


@pytest.mark.parametrize(
    ("first", "second", "model"),
    [("sft", "kto", "text"), ("judge-tune", "dpo", "text"), ("diffusion-dpo",) * 2 + ("ddpm",)],
)
def test_a_run_from_a_queued_runs_adapter_has_its_rank(project, models, first, second, model):
    project.start_run(first, name="first", model=models[model], lora_rank=2)
    assert (
        "cannot differ from 2" in refusal(project, second, model="first", lora_rank=8)["lora_rank"]
    )
    assert saved(project, second, name="second", model="first")["lora_rank"] == 2
    assert saved(project, second, model="second", lora_rank="2")["lora_rank"] == 2


def test_a_run_from_an_adapters_folder_has_its_rank(project, models):
    assert saved(project, "dpo", model=models["adapter"])["lora_rank"] == 2
    assert list(refusal(project, "dpo", model=models["adapter"], lora_rank=32)) == ["lora_rank"]
    assert "is an adapter" in refusal(project, "judge-tune", model=models["adapter"])["model"]


def test_a_copy_of_a_lora_rewards_full_list_runs(project, tmp_path):
    path = tmp_path / "copy.toml"
    path.write_text(tomli_w.dumps(saved(project, "reward", tuning="lora", steps=9) | {"epochs": 3}))
    assert "epochs" not in saved(project, path)


def test_a_live_change_that_would_do_nothing_is_refused(project):
    terms = pattern("a", name="a"), pattern("b", name="b")
    ended_run(project, state="paused", reward=save_reward(project, *terms, combine="priority"))
    with pytest.raises(BadFields, match="count only by their sign"):
        project.change_run("grpo-1", {"weight.a": 2})
    assert steering.change_run(project.folder, "grpo-1", {"weight.a": 0, "weight.b": 1})
