import json

import pytest

from prefdesk.domain.study.rubric_review import TrialGrade
from prefdesk.domain.task import Task
from prefdesk.labeling.rubric_writing.session import WritingSession
from support.data import kind_pairs, pair
from support.programs import train_here

TASK = Task("Q0").id


@pytest.fixture
def run(cli, project):
    cli("team", project.folder, "--lead", "lea", "--add", "ann", "--share", "lea=0")
    return lambda name, *more, **how: cli(name, project.folder, *more, **how)


def rubric_file(path, *texts, **more):
    criteria = [{"id": f"c{n}", "text": text} for n, text in enumerate(texts, 1)]
    text = json.dumps({"criteria": criteria} | more, indent=1).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    return path


def test_rubrics_are_asked_for_submitted_and_reviewed(run, project, store, tmp_path):
    project.add([pair(f"Q{n}") for n in range(4)])
    first = run("ask-rubrics", "--filter", "query=Q0", "--by", "lea", "--json").json
    assert (first["tasks"], run("ask-rubrics", "--by", "lea", "--json").json["tasks"]) == (1, 3)
    run("ask-rubrics", "--end", first["request"][:6], "--by", "lea")
    file = rubric_file(tmp_path / "r.json", "Is <b>kind")
    sent = run("submit-rubric", file, "--task", TASK, "--by", "lea", "--origin", "model", "--json")
    (submission,) = sent.json["submissions"]
    assert submission["state"] == "waiting" and "+1  Is <b>kind" in run("rubrics").stdout
    edited = rubric_file(tmp_path / "e.json", "Is kind")
    run("review-rubric", "accept", submission["id"][:8], "--edited", edited, "--by", "lea")
    run("submit-rubric", rubric_file(file, "Is brief", rubric="Tone"), "--by", "ann")
    assert store.project_settings().rubrics == ()
    run("review-rubric", "accept", "--all", "--by", "lea")
    assert [r.criteria[0].text for r in store.rubrics()] == ["Is kind", "Is brief"]
    assert store.project_settings().rubrics == ("Tone",)
    listed = run("rubrics", "--state", "accepted", "--json").json
    assert [len(listed["submissions"]), *(r["tasks"] for r in listed["requests"])] == [2, 3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ask-rubrics", "--by", "ann"), "Only a lead"),
        (("ask-rubrics", "--by", "lea", "--person", "cy"), "'cy' is not on the roster"),
        (("ask-rubrics", "--by", "lea", "--writers", 2), "only 1 can"),
        (("ask-rubrics", "--by", "lea", "--limit", 10_001), "10,000"),
        (("review-rubric", "accept", "abc", "--by", "lea"), "No submission"),
        (("submit-rubric", "empty.json"), "'criteria'"),
        (("submit-rubric", "cut.json"), "not JSON"),
        (("submit-rubric", "good.json", "--task", "nope"), "not in this project"),
    ],
)
def test_bad_input_is_refused_by_its_cause(run, project, tmp_path, monkeypatch, arguments, cause):
    project.add([pair()])
    monkeypatch.chdir(tmp_path)
    rubric_file(tmp_path / "empty.json", rubric="r")
    rubric_file(tmp_path / "good.json", "Is kind")
    (tmp_path / "cut.json").write_text("{")
    assert cause in run(*arguments, status=1).stderr
    assert run("rubrics", "--json").json == {"submissions": [], "requests": []}


@pytest.mark.long
def test_a_reward_is_trained_on_accepted_task_rubrics(run, project, store, tiny):
    project.add(kind_pairs(60, labelled=False))
    for task_data in list(store.all_task_data()):
        session = WritingSession(store, "ann", {})
        session.write(task_data.task.id)
        session.edit(session.draft.fields | {"criteria": [{"id": "c1", "text": "Is kind"}]}, "")
        values = {side.id: int("kind" in side.body["text"]) for side in task_data.trajectories}
        session.grade([TrialGrade(on=on, criterion="c1", value=v) for on, v in values.items()])
        session.submit()
    run("review-rubric", "accept", "--all", "--by", "lea")
    keys = {"signals": "grades", "versions": "task rubrics"}
    trained = train_here(project, "reward", model=tiny["bert"], **keys)
    kind, rude = project.load_reward(trained["name"]).score("cat dog", ["red kind", "red rude"])
    assert kind > rude
