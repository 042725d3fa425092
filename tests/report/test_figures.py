import random
import re
import shutil
from pathlib import Path

import pytest

import prefdesk
from prefdesk.labeling.gold import gold_from_answer
from prefdesk.labeling.session import LabelSession
from support.data import everything, kind_pairs, pair
from support.reports import planted_run, written_page
from support.supervised import planted_audits, vote


def voted(number, a="a longer reply", b="short", **choices):
    """A task on which each named person was shown the second reply on the left."""
    common = {"kind": "preference", "a": "x", "b": "y", "origin": "person", "shown": ["y", "x"]}
    judgements = [common | {"by": name, "choice": choice} for name, choice in choices.items()]
    return pair(f"Question {number}", a, b) | {"judgements": judgements}


def test_ties_length_and_side_are_counted_over_the_answers_that_can_show_them(project):
    choices = ["a"] * 6 + ["b"] * 2 + ["tie"] * 3 + ["both_bad"]
    project.add(voted(n, ann=choice) for n, choice in enumerate(choices))
    project.add(voted(n, "same", "size", ann="b") for n in range(20, 24))
    project.add(pair(f"Judged {n}", choice="tie", by="big-model", origin="model") for n in range(5))
    page = written_page(project)
    rows = page.rows("Ties, length and side", "People")
    assert {name: cells[:2] for name, cells in rows.items()} == {
        "A tie": ["16", "18.8%"],
        "Both are bad": ["16", "6.2%"],
        "The longer reply wins": ["8", "75.0%"],
        "The left side wins": ["12", "50.0%"],
    }
    assert page.rows("Ties, length and side", "Models")["A tie"][:2] == ["5", "100.0%"]
    assert page.rows("Labels") == {"Preferences": ["16", "5"]}


def test_agreement_is_that_of_the_quality_command(project, cli):
    rng = random.Random(0)
    truths = [rng.choice("ab") for _ in range(40)]
    project.add(voted(n, ann=x, bo=rng.choice([x, x, x, "tie"])) for n, x in enumerate(truths))
    (found,) = cli("quality", project.folder, "--json").json["origins"]["person"]["agreement"]
    low, high = found["interval"]
    assert written_page(project).rows("Agreement")["Preferences"] == [
        "40 pairs",
        f"{found['agree']:.1%}",
        f"{found['mean_kappa']:.2f}",
        f"{found['alpha']:.2f} ({low:.2f} to {high:.2f})",
    ]


def test_gold_accuracy_leaves_out_whoever_ruled(project, store):
    project.add(voted(n, lead="a", ann="a", bo="a" if n else "b") for n in range(4))
    for task_data in list(store.all_task_data()):
        answer = next(each for each in task_data.judgements if each.by == "lead")
        gold_from_answer(store, task_data.task.id, answer, "lead")
    rows = written_page(project, names=True).rows("Gold accuracy")
    assert {name: cells[:2] for name, cells in rows.items()} == {
        "All": ["8", "87.5%"],
        "ann": ["4", "100.0%"],
        "bo": ["4", "75.0%"],
    }


def test_sources_count_what_is_not_withdrawn(project):
    project.add(voted(n, ann="a") | {"source": "chat", "split": "train"} for n in range(3))
    project.add([pair("Open") | {"source": "code", "split": "test"}])
    project.add([pair("Gone") | {"source": "old"}])
    project.withdraw({"source": "old"})
    page = written_page(project)
    assert page.rows("Data") == {"chat": list("33630"), "code": list("10201")}
    assert page.rows("Exclusions")["Withdrawn"][0] == "1 task"


def test_each_version_of_the_form_has_its_labels_and_what_changed(project, store):
    project.add(kind_pairs(6, labelled=False))
    for guidelines, answers in (
        ("Be fair.\nBe quick.", 2),
        ("Unused", 0),
        ("Be fair.\nRead all.", 3),
    ):
        project.settings(guidelines=guidelines, question=f"Which of {answers}?")
        session = LabelSession(store, "ann", random.Random(0))
        for _ in range(answers):
            session.answer("a_better")
    page = written_page(project)
    rows = page.rows("Form and guidelines", "Versions")
    assert {name: cells[1] for name, cells in rows.items()} == {
        "Version 2": "2",
        "Version 4 (in use)": "3",
    }
    assert page.rows("Form and guidelines", "From version 2 to version 4") == {
        "Question": ["Which of 2?", "Which of 3?"]
    }
    assert [each.text for each in page.root.iter("del")] == ["Be quick."]
    assert [each.text for each in page.root.iter("ins")] == ["Read all."]
    assert "Unused" not in page.text()


def test_a_rubric_has_its_criteria_and_mean_grades(project):
    criteria = [{"id": "clear", "text": "Is clear", "scale": [1, 5], "weight": 2}]
    grade = {"kind": "grade", "rubric": "style", "criterion": "clear", "origin": "person"}
    grades = [grade | {"on": "x", "value": 5}, grade | {"on": "y", "value": 2}]
    project.add([{"rubric": "style", "criteria": criteria}, pair() | {"judgements": grades}])
    rows = written_page(project).rows("Rubrics", "Version 1 of 1 · 2 labels")
    assert rows == {"Is clear": ["1 to 5", "2", "3.50 (2)"]}


def test_a_run_has_its_curves_and_audits_and_a_damaged_one_hides_nothing(project):
    project.add(kind_pairs(30))
    keys = {"model": "/srv/eve smith/base-lm", "audit_server": "http://eve.invalid/v1"}
    with planted_run(project, **keys) as run:
        for step in range(1, 21):
            run.add_step(step, {"reward": step / 10, "kl": float("nan")}, [])
    for lines, wins in zip(planted_audits(project, "grpo-1", [20, 20]), (15, 5), strict=True):
        vote(project, lines, wins)
    with planted_run(project, "broken") as run:
        run.add_step(1, {}, [])
    (project.folder / "runs" / "broken" / "recipe.toml").write_text("[")
    page = written_page(project)
    runs = page.sections["Rewards and runs"]
    assert [each.text for each in runs.iter("figcaption")] == [
        "Win rate against the start",
        "Reward",
    ]
    assert page.facts("Rewards and runs")["Model"] == "base-lm"
    assert "Its files cannot be read" in page.text("Rewards and runs")
    assert not re.search("srv|smith|eve.invalid", page.source)


def test_an_empty_project_and_every_kind_of_label(project, tmp_path):
    assert "The project has no tasks" in written_page(project).text("Data")
    project.import_file(everything(tmp_path))
    rows = written_page(project).rows("Labels")
    total = sum(int(cell) for cells in rows.values() for cell in cells)
    assert total == sum(project.stats()["judgements"].values())


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_what_a_release_stored_has_its_trained_runs(release, tmp_path):
    stored = Path(__file__).parents[1] / "releases" / "projects" / release
    with prefdesk.open_project(shutil.copytree(stored / "study", tmp_path / "study")) as project:
        page = written_page(project)
        runs = project.runs()
    assert page.rows("Rewards and runs").keys() == {run["name"] for run in runs}
    assert "cannot be read" not in page.text()
    accuracy = next(run["report"]["accuracy"] for run in runs if run["method"] == "reward")
    assert f"This reward model{accuracy:.1%}" in page.text("Rewards and runs")
