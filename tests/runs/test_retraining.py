"""Settings that were changed after the step that a retrain goes on from."""

import pytest

from prefdesk.runs.scheduler import queue
from support.data import kind_pairs
from support.supervised import changed_after_its_best, opened


@pytest.fixture(autouse=True)
def changed(project, monkeypatch):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    project.add(kind_pairs())
    changed_after_its_best(project)


def settings(project, name="grpo-2"):
    with opened(project, name) as run:
        assert run.reward.runs == {"reward-2"}
        return run.recipe["learning_rate"], run.recipe["kl_weight"], run.reward.terms[0].weight


KEPT, DROPPED = (0.002, 0.5, 3), (0.002, 0.04, 1)


def test_python_shows_them_and_keeps_them_by_default(project):
    assert project.plan_retrain("grpo-1") == {
        "step": 10,
        "later_changes": {"kl_weight": (0.04, 0.5), "weight.reward-1": (1, 3)},
    }
    events = project.run(project.retrain("grpo-1"))["events"]
    assert settings(project) == KEPT
    assert events[-1]["text"].startswith("Kept the changes made after step 10: kl_weight from 0.04")


def test_python_can_drop_them(project):
    project.retrain("grpo-1", keep_changes=False)
    assert settings(project) == DROPPED


@pytest.mark.parametrize(
    ("options", "answer", "expected"),
    [
        ([], None, KEPT),
        (["--drop-changes"], None, DROPPED),
        ([], False, DROPPED),
        (["--keep-changes"], False, KEPT),
    ],
)
def test_the_command_shows_them_and_asks_in_a_terminal(
    project, cli, monkeypatch, options, answer, expected
):
    if answer is not None:
        monkeypatch.setattr("prefdesk.cli.steering._can_ask", lambda: True)
        monkeypatch.setattr("click.confirm", lambda *_, **__: answer)
    stderr = cli("retrain", project.folder, "grpo-1", *options).stderr
    assert "after step 10: kl_weight from 0.04 to 0.5, weight.reward-1 from 1 to 3" in stderr
    assert settings(project) == expected


def test_the_command_asks_in_a_terminal_before_it_stops_a_live_run(project, cli, monkeypatch):
    project.resume("grpo-1")
    monkeypatch.setattr("prefdesk.cli.steering._can_ask", lambda: True)
    command = "retrain", project.folder, "grpo-1", "--keep-changes"
    assert "Stop it, and retrain?" in cli(*command, status=1).stderr  # with no answer
    assert [run["state"] for run in project.runs()] == ["done", "queued"]
    assert "Retraining stops it" in cli(*command, "--yes").stderr
    assert project.run("grpo-1")["state"] == "stopped"
