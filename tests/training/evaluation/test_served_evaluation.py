"""How subjects are asked, what a failing server does, and the other ways to queue an evaluation."""

import pytest

from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.judges import server
from prefdesk.rewards.terms.answer_instructions import ANSWER_INSTRUCTION
from prefdesk.runs.scheduler import queue
from support.data import write_lines
from support.evaluations import RIGHT, evaluate_here, known_models, questions
from support.policies import pattern, save_reward
from support.programs import queued_here
from support.servers import completion, exacting_server
from support.supervised import ended_run


@pytest.mark.parametrize(
    ("recipe", "trained_with", "keys", "is_added"),
    [
        ("sft", {}, {"reward": "math"}, False),
        ("sft", {}, {"reward": "math", "answer_format": "auto"}, True),
        ("grpo", {"reward": "mine"}, {"reward": "math"}, False),
        ("grpo", {"reward": "math"}, {"reward": "mine"}, True),
        ("grpo", {"reward": "math"}, {}, True),
        ("grpo", {"reward": "math", "answer_format": "off"}, {}, False),
    ],
)
def test_prompts_get_the_sentence_that_they_got_in_training_whatever_scores_them_now(
    project, tiny, recipe, trained_with, keys, is_added
):
    project.add(questions(2, split="test"))
    save_reward(project, pattern("kind"))
    ended_run(project, "policy", recipe, model=tiny["llama"], max_new_tokens=2, **trained_with)
    with known_models() as (address, seen):
        run = evaluate_here(project, "policy@0", "right", server=address, samples=1, **keys)
    assert [ANSWER_INSTRUCTION in str(body) for body in seen] == [is_added] * 2
    assert run["report"]["settings"]["answer_instructions"] == [ANSWER_INSTRUCTION] * is_added


def test_replies_that_may_still_come_are_asked_for_again_before_they_count_as_missing(
    project, monkeypatch
):
    monkeypatch.setattr(server, "retry_after", lambda *_: 0)
    project.add(questions(14, split="test"))
    failing = set(range(14))

    def respond(body):
        number = int(body["messages"][-1]["content"].split()[1])
        return (500, {}) if number in failing else completion(RIGHT)

    def resume():
        seen.clear()
        return queued_here(project, lambda: queue.resume_run(project.folder, name) or name)

    with exacting_server(respond) as (address, seen):
        down = evaluate_here(project, "one", "two", server=address, reward="exact", samples=1)
        name = down["name"]
        assert "failed on 12 replies" in down["error"]
        assert {body["model"] for body in seen} == {"one"}
        failing = {0, 1}
        assert "failed on 4 replies" in resume()["error"]
        failing = {0}
        subjects = resume()["report"]["subjects"]
    assert [(each["prompts"], each["missing"]) for each in subjects] == [(13, 1)] * 2
    assert {body["messages"][0]["content"].split()[1] for body in seen} == {"0", "1"}


def test_a_clone_asks_the_same_prompts_of_a_file_that_is_gone(project, tmp_path):
    file = write_lines(tmp_path / "mine.jsonl", [*questions(6), {"prompt": "Question 99"}])
    with known_models() as (address, _):
        first = evaluate_here(project, "half", server=address, reward="exact", file=file, steps=4)
        file.unlink()
        clone = queued_here(project, lambda: project.fork(first["name"], samples=2))["report"]
    assert (clone["k"], clone["prompts"], clone["left_out"]) == (2, 4, {"without a reference": 1})
    assert clone["subjects"][0]["pass_at_1"] == first["report"]["subjects"][0]["pass_at_1"]
    for key, value in (("steps", 6), ("file", "other.jsonl")):
        with pytest.raises(BadFields, match=f"{key}: cannot change in a clone"):
            project.fork(first["name"], **{key: value})
    assert len(project.runs()) == 2


def test_run_takes_the_subjects_settings_as_evaluate_does(
    project, tiny, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(queue, "ensure_worker", lambda _: None)
    project.add(questions(2, split="test"))
    keys = {"model": tiny["llama"], "reward": "math", "system_prompt": "now", "max_new_tokens": 7}
    ended_run(project, "policy", **keys)
    file = write_lines(tmp_path / "mine.jsonl", questions(3))
    command = "run", project.folder, "evaluate", "--set", "subjects=policy@0"
    made = cli(*command, "--set", f"file={file}", "--json").json
    assert made["recipe"].items() >= (keys | {"model": "", "file": "mine.jsonl"}).items()
    saved = project.folder / "runs" / made["name"] / "recipe.toml"
    with pytest.raises(BadFields, match="file: is not read from a recipe"):
        project.start_run(saved)
    assert project.run(project.start_run(saved, file=file))["recipe"] == made["recipe"]
    with pytest.raises(BadFields, match="no run is named 'polcy'"):
        project.start_run("evaluate", subjects="polcy")
    with pytest.raises(PrefdeskError, match="takes no evaluations"):
        project.sweep("evaluate", {"seed": [0, 1]}, subjects="policy@0", reward="math")
