import json
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

from prefdesk.cli.runs import recipes, runs
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.recipes.catalogue import recipe_groups
from prefdesk.recipes.files import find_recipe, listed_recipes
from prefdesk.recipes.method import METHODS, RECIPES, Method
from prefdesk.recipes.plots import further_plots
from prefdesk.runs import steering
from prefdesk.runs.scheduler.queue import resume_run
from prefdesk.runs.state.integrity import find_run_damage
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import result_lines
from support import toy_method
from support.supervised import ended_run, opened


def output(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_every_method_names_a_loop_and_keys_that_exist():
    for method in METHODS.values():
        assert method.in_script or find_spec(method.loop.path.partition(":")[0])
        assert set(method.changeable) <= method.fields.keys()


def test_the_catalogue_keeps_its_order():
    assert {heading: group[0].name for heading, group in recipe_groups().items()} == {
        "Data and rewards": "sample",
        "Policy from labels": "dpo",
        "Policy against a reward": "grpo",
        "Control": "control",
        "Image generators": "diffusion-dpo",
    }


def test_a_registered_method_and_its_named_recipes_are_listed(monkeypatch):
    toy_method.register(monkeypatch)
    RECIPES.register("halving-twice", {"method": "halving", "steps": 2})
    RECIPES.register("gentle-dpo", {"method": "dpo", "title": "Gentle DPO", "beta": 0.5})
    listed = {each["name"]: each for each in json.loads(output(recipes, "--json"))}
    assert listed["halving"] == {
        "name": "halving",
        "method": "halving",
        "group": "Arithmetic",
        "title": "Halving",
        "description": "Halves a number.",
    }
    assert listed["halving-twice"]["title"] == "halving-twice"
    assert listed["gentle-dpo"]["group"] == "Policy from labels"


def test_its_defaults_may_be_a_file_and_a_project_changes_them(monkeypatch, tmp_path):
    defaults = tmp_path / "defaults.toml"
    defaults.write_text("model = 'none'\nstart = 1\n[cuda]\nstart = 64", encoding="utf-8")
    toy_method.register(monkeypatch, defaults=defaults)
    RECIPES.register("rounded", {"method": "halving", "rounded": True})
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes" / "halving.toml").write_text("steps = 5", encoding="utf-8")
    values = find_recipe("rounded", tmp_path).values({"device": "cuda"})
    assert (values["start"], values["steps"], values["rounded"]) == (64, 5, True)


def test_its_keys_are_checked_and_recorded_like_built_in_ones(monkeypatch, project):
    toy_method.register(monkeypatch)
    with pytest.raises(BadFields) as refusal:
        ended_run(project, "wrong", "halving", digits=3, steps=0, strat=1)
    assert refusal.value.problems.keys() == {"digits", "steps", "strat"}
    assert refusal.value.problems["digits"] == "has no effect without `rounded`"
    with opened(project, ended_run(project, "right", "halving", start=2)) as run:
        assert run.recipe["start"] == 2 and "digits" not in run.recipe


@pytest.mark.parametrize(
    ("name", "recipe", "cause"),
    [
        ("mine", {"steps": 1}, "'method' is missing"),
        ("mine", {"method": "dpoo"}, "did you mean 'dpo'"),
        ("mine", {"method": "mine"}, "unknown method 'mine'"),
        ("mine", {"method": "dpo", "cuda": {"betta": 1}}, "did you mean 'beta'"),
        ("reward", {"method": "dpo"}, "already a recipe named 'reward'"),
    ],
)
def test_a_wrong_recipe_is_refused_when_it_is_registered(monkeypatch, name, recipe, cause):
    toy_method.register(monkeypatch)
    before = listed_recipes()
    with pytest.raises(PrefdeskError, match=cause):
        RECIPES.register(name, recipe)
    assert listed_recipes() == before


def test_a_method_cannot_take_a_recipes_name(monkeypatch):
    with pytest.raises(PrefdeskError, match="already a recipe named 'grpo'"):
        toy_method.register(monkeypatch, "grpo")
    assert "grpo" not in METHODS


def test_a_method_needs_no_summary_or_plots_of_its_own():
    method = Method(schema=toy_method.HalvingRecipe, loop=toy_method.HALVING.loop)
    report = {"number": 0.5, "rows": 12_000, "saved": {}, "versions": {}}
    assert method.summary(report).headline == "It reported number 0.5, rows 12,000."
    metrics = ["a", "term/x", "b", "c", "d", "loss"]
    main = method.main_plots(metrics, audited=False)
    assert [spec.title for spec in main] == ["Loss", "a", "b", "c"]
    assert [spec.title for spec in further_plots(metrics, main)] == ["d"]


def test_a_summary_that_fails_still_shows_the_figures(monkeypatch):
    toy_method.register(monkeypatch)
    assert result_lines(Status("h", "halving", "done", report={"other": 2})) == [
        "It reported other 2.",
        "The summary of the method halving failed: 'number'",
    ]


def test_a_run_whose_plugin_is_absent_is_listed_and_says_so(project):
    with pytest.MonkeyPatch.context() as plugin:
        toy_method.register(plugin)
        name = ended_run(project, "halving-1", "halving", state="stopped")
    message = "The method 'halving' is not known here"
    assert output(runs, project.folder) == "halving-1  halving  stopped · no plugin\n"
    assert message in output(runs, project.folder, name)
    assert project.run(name)["recipe"]["start"] == 8
    assert not list(find_run_damage(project.folder))
    for refused in (
        lambda: resume_run(project.folder, name),
        lambda: steering.fork_run(project.folder, name),
        lambda: steering.change_run(project.folder, name, {"start": 1}),
    ):
        with pytest.raises(PrefdeskError, match=message):
            refused()
