"""What is said of a run: its state, its headline and its card."""

import pytest

from prefdesk.domain.task import Task
from prefdesk.recipes.summaries import origin_counts
from prefdesk.runs.export.model_card import model_card
from prefdesk.runs.state.status import Status
from prefdesk.runs.summary import (
    headline_figure,
    listed_state,
    progress_line,
    result_lines,
    state_line,
)
from support.data import kind_pairs
from support.supervised import ended_run, opened, planted_audits, vote

TRAINED = {"reward_first": 0, "reward_last": 9, "window": 4, "steps": 20, "missing": 0}
TRAINED |= {"cut_off": 0, "prompts": 40, "prompts_cut": 0}
HELD_OUT = {"held_out_prompts": 12, "held_out_samples": 24}
HELD_OUT |= {"held_out_reward": 1.5, "held_out_reward_before": 1.0}
HELD_OUT |= {"held_out_reward_gain": 0.5, "held_out_reward_gain_interval": [-0.1, 1.1]}


def test_a_run_that_is_ending_has_no_time_left():
    going = {"state": "running", "step": 3, "steps": 9, "seconds_left": 420}
    assert progress_line(Status("a", **going)) == "running · 3 of 9 · 7 min left"
    assert progress_line(Status("a", **going, stop_by=1)) == "stopping"
    assert progress_line(Status("a", **going, stop_by=1, pausing=True)) == "pausing"


@pytest.mark.parametrize(
    ("method", "report", "line"),
    [
        ("online", TRAINED | HELD_OUT, "held-out reward 1.5"),
        ("online", TRAINED | HELD_OUT | {"held_out_pass_rate": 0.0}, "held-out pass rate 0%"),
        ("online", TRAINED, None),
        ("offline", {"accuracy": 0.75, "held_out_loss": 0.6}, "accuracy 75%"),
        ("offline", {"accuracy": None, "held_out_loss": 0.6}, "held-out loss 0.6"),
        ("control", {"accuracy": 0.9, "true_return": -1234.6}, "return -1,235"),
        ("iql", {"accuracy": 0.9}, None),
    ],
)
def test_a_list_gives_a_held_out_figure_or_none(method, report, line):
    status = Status("a", method, "done", report=report)
    assert state_line(status) == (f"done · {line}" if line else "done")
    assert not line or headline_figure(status).higher_is_better == ("loss" not in line)


def test_a_narrow_list_gives_a_short_figure_or_the_alarm():
    done = {"method": "online", "state": "done", "report": {"held_out_pass_rate": 1.0}}
    assert listed_state(Status("a", **done), narrow=True) == "done · pass rate 100%"
    assert listed_state(Status("a", **done, alarm="Long."), narrow=True) == "done · alarm"


def test_the_headline_is_the_last_audit_or_else_held_out_and_never_from_training(project, cli):
    untested, details = result_lines(Status("a", "online", "done", report=TRAINED))
    assert untested == "This model was not tested on held-out prompts."
    assert "Mean reward in training went from 0.00 to 9.00" in details

    with opened(project, ended_run(project, reward="exact")) as run:
        run.update(step=20, report=TRAINED | HELD_OUT)
    earlier, last = planted_audits(project, "grpo-1", [10, 10])
    vote(project, earlier, 7)
    held_out = (
        "Held-out reward went from 1.00 to 1.50: +0.50 (95% interval -0.10 to +1.10), "
        "which may be noise."
    )
    assert cli("runs", project.folder, "grpo-1").stdout.splitlines()[1] == held_out
    vote(project, last, 6)
    headline, details = cli("runs", project.folder, "grpo-1").stdout.splitlines()[1:3]
    assert headline.startswith("Its win rate against the starting model is 60% (")
    assert headline.endswith("10 blind comparisons by annotators.") and held_out in details


def test_labels_of_one_origin_are_counted_once():
    assert origin_counts({"unknown": 2212}) == "2,212 judgements of unknown origin"


def test_alarms_and_changes_are_listed_by_step(project, cli):
    ended_run(project, state="paused", reward="exact")
    project.change_run("grpo-1", {"kl_weight": 0.5})
    with opened(project, "grpo-1") as run:
        run.add_event(8, "paused", "Paused")
        run.add_alarm("length", 5, "Long.")
    assert cli("runs", project.folder, "grpo-1").stdout.splitlines()[1:4] == [
        "Alarm at step 5: Long.",
        "Step 8: Paused",
        "Next step: Changed kl_weight from 0.04 to 0.5",
    ]


def test_the_list_of_runs_hides_no_alarm(project, cli):
    with opened(project, ended_run(project, reward="exact")) as run:
        run.raise_alarm("length", 5, "Long.")
    assert cli("runs", project.folder).stdout == "grpo-1  online  done · alarm\n"


def test_a_paused_runs_card_counts_its_labels_unless_some_cannot_be_found(project, tmp_path):
    lines = kind_pairs(4, origin="model")
    lines[0]["judgements"][0]["origin"] = "script"
    project.add(lines)
    labels = [(Task(t["prompt"]).id, j["id"]) for t in project.tasks() for j in t["judgements"]]
    seen = [(*each, "train") for each in labels[:3]] + [(*labels[3], "test")]
    with opened(project, ended_run(project, "dpo-1", "dpo", "paused")) as run:
        run.update(versions={"torch": "2.0"})
        cards = []
        for judgements in (seen, [*seen, (labels[0][0], "a consensus", "train")]):
            run.set_judgements(judgements)
            cards.append(model_card(run, tmp_path, "org/base", None, merged=False, step=1))
    assert "at most 3 labels: 2 by a model, 1 by a script. None is known to be a" in cards[0]
    assert "torch 2.0" in cards[0]
    assert "counted only when a run finishes" in cards[1]


def test_a_card_gives_the_audit_of_its_own_step_and_names_no_judge(project, tmp_path):
    ended_run(project, state="paused", reward="exact")
    first, _ = planted_audits(project, "grpo-1", [10, 10])
    vote(project, first, 2, origin="script", by="secret-name")
    with opened(project, "grpo-1") as run:
        judged, waiting = (
            model_card(run, tmp_path, "org/base", None, merged=False, step=step)
            for step in (10, 20)
        )
    assert "starting model is 20% (" in judged and "10 blind comparisons by a script" in judged
    assert "secret-name" not in judged and "audited win rate" not in waiting
