import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk.recipes.files import find_recipe, listed_recipes
from prefdesk.recipes.method import METHODS
from prefdesk.rewards.recipe import RewardTerms, recipe_path, save_recipe
from prefdesk.system.settings import update_settings
from support.data import kind_pairs
from support.forms import helpers_of, open_form, retype
from support.programs import train_here
from support.supervised import ended_run
from support.wheels import lab_python

LONG = 180_000


def add_rewards(project, *names):
    for name in names:
        terms = RewardTerms.parse({"terms": [{"kind": "json"}]})
        save_recipe(recipe_path(project.folder, name), terms)


def test_the_arrow_keys_reach_every_recipe_with_its_own_fields(
    open_window, project, tiny, press, qtbot
):
    project.add(kind_pairs(20))
    train_here(project, "reward", model=tiny["bert"], steps=1)
    window = open_window(project.folder)
    qtbot.waitUntil(lambda: window.workspace.feed.ready, timeout=LONG)
    form = open_form(window, "sample")
    sources = [find_recipe(name, project.folder) for name in listed_recipes()]
    unseen = {source.about("description"): source for source in sources}
    for _ in sources:
        source = unseen.pop(form.about.text())
        keys = METHODS[source.method].fields.keys()
        assert form.fields.keys() == keys - {"method"} | {"name"}
        wrong = [f.message.text() for f in form.fields.values() if f.editor.property("wrong")]
        lacks = {"rubric-hints": "rubric term", "grounding": "No task has a box"}.get(source.name)
        lacks = "no reward run that reads" if source.method == "ddpo" else lacks
        assert form.confirm.isEnabled() == (not lacks), wrong
        assert all(lacks in why for why in wrong)
        press("Down")
    form.recipe_form.more.click()
    QApplication.processEvents()
    assert form.minimumSizeHint().height() <= 660 and form.minimumSizeHint().width() <= 1240


def test_tab_goes_from_the_list_through_the_fields_to_start(open_window, project, press):
    form = open_form(open_window(project.folder), "ipo")
    stops = []
    while QApplication.focusWidget() is not form.confirm and len(stops) < 50:
        press("Tab")
        stops.append(QApplication.focusWidget())
    assert stops[:2] == [form.fields["name"].editor, form.fields["model"].editor]
    assert (
        stops.index(form.fields["loss"].editor)
        < stops.index(form.recipe_form.more)
        == len(stops) - 4
    )
    assert stops[-3] is form.grid.add
    form.grid.add.click()
    (added,) = form.grid.rows
    assert QApplication.focusWidget() is added.values
    press("Tab", "Tab")
    assert QApplication.focusWidget() is form.grid.add


def test_what_sets_a_recipe_apart_is_in_sight_and_the_choices_stay(open_window, project, press):
    add_rewards(project, "first", "second")
    form = open_form(open_window(project.folder), "grpo", steps=7, name="mine")
    QTest.keyClick(form.fields["reward"].editor, Qt.Key.Key_Down)
    assert not form.fields["clip_high"].isVisible()
    retype(form, "updates", 3)
    retype(form, "clip_high", 0.9)
    form.choose("dapo")
    clip = form.fields["clip_high"]
    assert (clip.isVisibleTo(form), clip.value(), clip.usual.text()) == (
        True,
        "0.28",
        "usually 0.2",
    )
    assert not form.fields["clip_low"].isVisibleTo(form)
    assert [form.fields[key].value() for key in ("name", "steps", "reward")] == [
        "mine",
        "7",
        "second",
    ]
    retype(form, "learning_rate", 0.123)
    form.choose("dpo")
    assert form.fields["steps"].value() == ""
    form.choose("ppo")
    assert [form.fields[key].value() for key in ("steps", "learning_rate")] == ["7", "0.123"]
    assert form.fields["learning_rate"].isVisibleTo(form)
    form.choose("sample-images")
    assert not form.fields["model"].usual.text()


def test_a_tick_box_is_checked_like_any_key_and_reaches_the_run(open_window, project, qtbot):
    form = open_form(open_window(project.folder), "region-dpo")
    regions, shard = form.fields["regions"], form.fields["shard"]
    assert (regions.editor.isChecked(), regions.usual.text()) == (True, "usually off")
    shard.editor.click()
    assert "several processes" in shard.message.text() and not form.confirm.isEnabled()
    shard.editor.click()
    regions.editor.click()
    form.confirm.click()
    qtbot.waitUntil(lambda: bool(project.runs()), timeout=LONG)
    assert project.run("region-dpo-1")["recipe"]["regions"] is False


def test_a_key_without_effect_is_disabled_with_the_reason_and_not_sent(open_window, project, qtbot):
    (project.folder / "recipes").mkdir()
    (project.folder / "recipes" / "dpo.toml").write_text("bad_weight = 2")
    form = open_form(open_window(project.folder), "dpo", epochs=4)
    epochs = form.fields["epochs"]
    assert epochs.editor.isEnabled() and not form.fields["bad_weight"].editor.isEnabled()
    retype(form, "steps", 3)
    assert not epochs.editor.isEnabled()
    assert epochs.message.text() == "Has no effect beside Steps: leave that empty."
    QTest.keyClick(form.fields["steps"].editor, Qt.Key.Key_Backspace)
    assert epochs.editor.isEnabled() and epochs.value() == "4"
    retype(form, "steps", 3)
    form.confirm.click()
    qtbot.waitUntil(lambda: bool(project.runs()), timeout=LONG)
    assert not project.run("dpo-1")["recipe"].keys() & {"epochs", "bad_weight"}


def test_the_form_shows_the_rank_of_the_adapter_that_a_run_starts_from(open_window, project):
    ended_run(project, "small", "sft", lora_rank=2)
    form = open_form(open_window(project.folder), "kto", lora_rank=32, model="small")
    rank = form.fields["lora_rank"]
    assert (rank.value(), rank.editor.isEnabled(), form.confirm.isEnabled()) == ("2", False, True)
    retype(form, "model", "some/other")
    assert (rank.value(), rank.editor.isEnabled()) == ("32", True)


@pytest.mark.long
def test_the_memory_estimate_advises_and_ends_with_the_form(open_window, project, tiny, qtbot):
    window = open_window(project.folder)
    form = open_form(window, "dpo", model=tiny["llama"])
    estimate = form.estimate
    assert "Estimating" in estimate.text() and form.confirm.isEnabled()
    qtbot.waitUntil(lambda: "GB free" in estimate.text(), timeout=LONG)
    assert "may not fit" not in estimate.text()
    retype(form, "max_prompt_tokens", 10**11)
    assert "GB free" not in estimate.text()
    qtbot.waitUntil(lambda: "It may not fit" in estimate.text(), timeout=LONG)
    assert form.confirm.isEnabled()
    retype(form, "model", "no/such-model")
    qtbot.waitUntil(lambda: estimate.text() == "", timeout=LONG)
    (inference,) = helpers_of(project)
    form.reject()
    assert not psutil.pid_exists(inference.pid)

    form = open_form(window, "dpo", model=tiny["llama"])
    qtbot.waitUntil(lambda: bool(helpers_of(project)), timeout=LONG)
    window.close()
    qtbot.waitUntil(lambda: not helpers_of(project), timeout=LONG)


def test_with_a_broken_torch_the_form_says_nothing_of_memory(open_window, project, tmp_path, qtbot):
    python, site = lab_python(tmp_path / "lab")
    (site / "torch.py").write_text("raise ImportError")
    update_settings(training_python=python)
    form = open_form(open_window(project.folder), "dpo")
    assert form.estimate.text()
    qtbot.waitUntil(lambda: form.estimate.text() == "", timeout=LONG)
    assert form.confirm.isEnabled()
