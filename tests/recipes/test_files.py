import pytest

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.files import check_recipe, find_recipe, listed_recipes
from prefdesk.recipes.method import METHODS
from prefdesk.runs.scheduler.preflight import check_run
from prefdesk.runs.scheduler.reward_choice import policy_for
from prefdesk.runs.state.status import Status
from prefdesk.system import hardware

REWARD = Status("r", "reward", "done", report={"saved": {"head": "hash"}})


@pytest.mark.parametrize("device", ["cpu", "mps", "cuda:1"])
@pytest.mark.parametrize("name", listed_recipes())
def test_every_recipe_is_complete_on_every_device(tmp_path, name, device):
    source = find_recipe(name, tmp_path)
    changes = {"device": device} | ({"reward": "r"} if METHODS[source.method].needs_reward else {})
    recipe = check_recipe(source.values(changes))
    assert {"model", "steps", "seed", "device"} <= type(recipe).model_fields.keys()
    assert source.about("title") and source.about("description")


def test_default_models_follow_the_device_found(tmp_path, monkeypatch):
    source = find_recipe("grpo", tmp_path)
    card = hardware.Device("cuda:0", "a card")
    monkeypatch.setattr(hardware, "devices", lambda: (card, hardware.CPU))
    assert source.values({})["model"] == "Qwen/Qwen3-1.7B"
    assert source.values({"device": "cpu"})["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert hardware.candidates("auto") == ["cuda:0"] and hardware.candidates("cuda:1") == []


@pytest.mark.parametrize("name", ["sample", "dpo", "grpo", "judge"])
def test_thinking_is_off_for_the_default_model_alone(tmp_path, name):
    source = find_recipe(name, tmp_path)
    assert source.values({"device": "mps"})["thinking"] == "off"
    assert source.values({"device": "mps", "thinking": "on"})["thinking"] == "on"
    assert source.values({"device": "mps", "model": "lab/thinker"})["thinking"] == "auto"
    (own := tmp_path / "own.toml").write_text(f'method = "{name}"\nmodel = "a/b"\nthinking = "on"')
    assert find_recipe(own, tmp_path).values({"model": "lab/thinker"})["thinking"] == "on"


def test_cuda_visible_devices_is_honoured():
    cards = [("GPU-aa", "first"), ("GPU-bb", "second")]
    assert hardware.visible_cards(cards, None) == cards
    assert hardware.visible_cards(cards, "1,GPU-a") == cards[::-1]
    assert hardware.visible_cards(cards, "") == hardware.visible_cards(cards, "-1,0") == []


def test_changes_beat_the_file_which_beats_the_projects_defaults(tmp_path):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes" / "reward.toml").write_text("seed = 1\nsteps = 1\nmargin = 1.5")
    from_notepad = 'method = "reward"\r\nseed = 2\r\nsteps = 2'.encode("utf-8-sig")
    (tmp_path / "mine.toml").write_bytes(from_notepad)
    recipe = check_run(
        find_recipe(tmp_path / "mine.toml", tmp_path), {"seed": "3"}, "n", [], tmp_path
    )
    assert (recipe.margin, recipe.steps, recipe.seed) == (1.5, 2, 3)


def test_a_policy_takes_the_newest_usable_reward(tmp_path):
    statuses = [REWARD, Status("later", "reward", "failed")]
    assert check_run(find_recipe("grpo", tmp_path), {}, "n", statuses, tmp_path).reward == "r"


def test_every_problem_is_named_by_its_key(tmp_path):
    changes = {"steps": "0", "learning_rate": "fast", "kl_wieght": 1, "reward": "x", "model": " "}
    with pytest.raises(BadFields) as refusal:
        check_run(find_recipe("grpo", tmp_path), changes, "R", [REWARD], tmp_path)
    problems = refusal.value.problems
    assert problems.keys() == {*changes, "name"}
    assert "did you mean 'kl_weight'?" in problems["kl_wieght"]
    assert problems["learning_rate"] == "should be a valid number, not 'fast'"


def test_another_method_is_refused_and_not_passed_over(tmp_path):
    source = find_recipe("grpo", tmp_path)
    with pytest.raises(BadFields, match="method: comes with the recipe"):
        check_run(source, {"method": "dpo"}, "n", [REWARD], tmp_path)
    assert check_run(source, {"method": "online"}, "n", [REWARD], tmp_path)


def test_a_wrong_origin_lists_the_right_ones(tmp_path):
    with pytest.raises(BadFields, match="origins: should be 'person', 'model', 'script' or"):
        check_run(find_recipe("reward", tmp_path), {"origins": "human"}, "n", [], tmp_path)


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "NUL", "x" * 65, "end."])
def test_a_name_must_be_a_plain_folder_name(tmp_path, name):
    with pytest.raises(BadFields, match="name: names a folder"):
        check_run(find_recipe("reward", tmp_path), {}, name, [], tmp_path)


def test_unknown_and_broken_recipes(tmp_path):
    with pytest.raises(PrefdeskError, match="choose from sample, reward, grpo"):
        find_recipe("magic", tmp_path)
    for text, cause in (
        ("steps = 1", "'method' is missing"),
        ("a = \n", "TOML.*line 1"),
        ("method = 'reward'\n[mps]\nstepz = 1", "did you mean 'steps'"),
    ):
        (tmp_path / "r.toml").write_text(text)
        with pytest.raises(PrefdeskError, match=rf"r\.toml: .*{cause}"):
            find_recipe(tmp_path / "r.toml", tmp_path)


def test_a_projects_own_recipe_keeps_a_name_that_a_built_in_one_has_too(tmp_path):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes" / "control.toml").write_text('method = "grpo"\nkl_weight = 0.5')
    assert find_recipe("control", tmp_path).values({})["kl_weight"] == 0.5
    assert check_recipe(find_recipe("heron", tmp_path).values({})).method == "control"


@pytest.mark.parametrize(
    ("reads", "expected"),
    [
        ("text", ("grpo", {"reward": "r"})),
        ("multimodal", ("grpo", {"reward": "r", "model": "base"})),
        ("image", ("ddpo", {"reward": "r"})),
        ("episode", ("iql", {"reward": "r"})),
        ("clip", None),
    ],
)
def test_a_reward_run_is_offered_the_policy_that_it_can_score(reads, expected):
    status = Status("r", "reward", "done", report={"reads": reads, "backbone": "base"})
    assert policy_for(status) == expected


def test_a_recipe_built_on_one_for_images_generates_images(tmp_path):
    (tmp_path / "mine.toml").write_text('method = "sample-images"', encoding="utf-8")
    mine = find_recipe(tmp_path / "mine.toml", tmp_path)
    assert mine.generates_images and "generates" not in mine.values({})
    assert find_recipe("ddpo", tmp_path).generates_images
    assert not find_recipe("sample", tmp_path).generates_images


@pytest.mark.parametrize("key", ["lora_target_modules", "judges"])
def test_a_list_of_commas_alone_is_refused(tmp_path, key):
    def listed(text):
        changes = {"device": "cpu", key: text}
        return getattr(check_run(find_recipe("dpo", tmp_path), changes, "a", [], tmp_path), key)

    for text in (",", " , ,", "[,]"):
        with pytest.raises(BadFields) as raised:
            listed(text)
        assert "commas but no names" in raised.value.problems[key]
    assert listed("") == listed("none") == listed("[]") == ()
    assert listed("q_proj,") == ("q_proj",)
