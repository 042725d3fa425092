"""The prompts on which two subjects differ, and their way to annotators and back."""

import pytest

from prefdesk.domain.judgement import Preference
from prefdesk.domain.splits.split import task_split
from prefdesk.errors import PrefdeskError
from support.data import write_lines
from support.evaluations import RIGHT, WRONG, evaluate_here, known_models, questions


def evaluate(project, **keys):
    with known_models() as (address, _):
        run = evaluate_here(project, "half", "right", server=address, reward="exact", **keys)
    return run["name"]


def test_differing_pairs_are_sent_once_and_peoples_answers_come_back(project, store, cli):
    project.add(questions(split="test"))
    name = evaluate(project)
    command = "evaluation", project.folder, name, "--differing", "half", "right"
    prompts = cli(*command, "--json").json["prompts"]
    assert [each["difference"] for each in prompts] == [-1] * 5 + [-0.5] * 5
    assert {(x["a"]["reply"]["text"], x["b"]["reply"]["text"]) for x in prompts} == {(WRONG, RIGHT)}
    assert cli(*command, "--send", 4, "--json").json == {"sent": 4, "withheld": 0}
    assert project.send_differing(name, "right", "half")["sent"] == 6
    assert project.send_differing(name, "half", "right")["sent"] == 0
    for number, task_data in enumerate(list(store.all_task_data())[:5]):
        assert task_split(task_data.task) == "test" and len(task_data.requests) == 1
        ids = {side.reply: side.id for side in task_data.trajectories}
        vote = {"choice": "a" if number else "b", "origin": "person" if number < 4 else "model"}
        fields = {"id": f"vote {number}", "a": ids[RIGHT], "b": ids[WRONG], "by": "ann"}
        store.add_label(task_data.task.id, Preference.parse(fields | vote))
    verdict = project.differing_prompts(name, "half", "right")["annotators"]
    assert verdict.items() >= {"sent": 10, "judged": 4, "win_rate": 0.25, "agreement": 0.75}.items()
    assert "preferred half in 25%" in cli(*command).stdout
    with pytest.raises(PrefdeskError, match="no subject 'hal'"):
        project.differing_prompts(name, "hal", "right")

    project.erase({"source": "odd"})
    assert len(project.differing_prompts(name, "half", "right")["prompts"]) == 5
    files = (path for path in (project.folder / "runs").rglob("*") if path.is_file())
    assert not any(b"Question 3" in path.read_bytes() for path in files)


def test_a_files_prompts_are_sent_as_test_tasks_and_never_where_they_would_be_trained_on(
    project, store, tmp_path
):
    lines = questions(40)
    project.add([lines[0] | {"split": "train"}, lines[1] | {"split": "audit"}])
    project.add(lines[2] | {"split": "test"})
    name = evaluate(project, file=write_lines(tmp_path / "train.jsonl", lines), samples=2)
    assert project.send_differing(name, "half", "right") == {"sent": 38, "withheld": 2}
    splits = [(task_split(x.task), len(x.trajectories)) for x in store.all_task_data()]
    assert splits == [("train", 0), ("audit", 0)] + [("test", 2)] * 38
    # They were picked by the result, so they are no part of a later test.
    assert project.evaluation(evaluate(project))["prompts"] == 1
