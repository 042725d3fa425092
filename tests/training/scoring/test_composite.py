import json
import math

import pytest
import tomli_w
import torch

import prefdesk
from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.recipe import RewardTerms
from prefdesk.rewards.terms.base import TERMS, RuleTerm
from prefdesk.training.scoring import ReplyGroup, ScoringContext
from prefdesk.training.scoring.composite import CompositeReward
from support.data import WORDS, kind_pairs, pair, write_lines
from support.media import write_image
from support.programs import train_here
from support.servers import likes_kind, scripted_server

CODE = """
from pathlib import Path
Path(__file__).with_suffix(".ran").touch()

def reward(prompts, completions, completion_ids, level, **kwargs):
    print("chatter")
    assert len(prompts) == len(completions) == len(completion_ids) == len(level)
    return [level[0] * text.count("kind") / (1 - ("dog" in text)) for text in completions]
"""


def save(project, *terms, **keys):
    (project.folder / "rewards").mkdir(exist_ok=True)
    (project.folder / "rewards" / "mine.toml").write_text(tomli_w.dumps({"terms": terms} | keys))


@pytest.fixture
def scored(store):
    def score(term, *replies, reference=None):
        task = Task("cat", details=({"reference": reference},) if reference else ())
        reward = CompositeReward(
            RewardTerms.parse({"terms": [term]}), ScoringContext(store, torch.device("cpu"))
        )
        return reward.score(
            ReplyGroup(task, [Trajectory.given(task.id, reply) for reply in replies])
        )

    return score


def test_a_new_term_is_one_class_and_one_entry(scored, monkeypatch):
    class LetterTerm(RuleTerm):
        letter: str

        def measure(self, task, side):
            return side.reply.count(self.letter)

    monkeypatch.setattr(TERMS, "_parts", dict(TERMS))
    TERMS.register("letter", LetterTerm)
    assert scored({"kind": "letter", "letter": "a", "weight": 2}, "banana", "no").totals == [6, 0]
    assert all(callable(term.scorer.load()) for term in TERMS.values())


def test_code_runs_only_once_the_user_has_chosen_it(project, cli, tmp_path, tiny):
    project.add(kind_pairs(5))
    save(project, {"kind": "python", "file": "own.py"}, {"kind": "length", "max": 1, "weight": 0.5})
    (code := project.folder / "rewards" / "own.py").write_text(CODE)
    file = write_lines(tmp_path / "f", [pair("Q", "kind", "kind dog") | {"meta": {"level": 3}}])
    assert "prefdesk trust" in cli("score", project.folder, "mine", file, status=1).stderr
    with pytest.raises(prefdesk.PrefdeskError, match="not chosen"):
        project.start_run("grpo", reward="mine", model=tiny["llama"])
    assert not code.with_suffix(".ran").exists()
    cli("trust", code)
    assert json.loads(cli("score", project.folder, "mine", file).stdout) == {
        "scores": {"x": 3.5, "y": None},
        "terms": {"python": {"x": 3, "y": None}, "length": {"x": 1, "y": 0}},
        "problems": ["python raised ZeroDivisionError: division by zero"],
    }


def test_a_function_gets_the_references_column_under_its_old_name(project, store, cli, tmp_path):
    (code := tmp_path / "own.py").write_text(
        "def reward(completions, reference, reward_model, extra_info, data_source, answer, **_):\n"
        "    assert reference[0] == reward_model[0]['ground_truth'] == {'target': 6}\n"
        "    return [extra_info[0]['index'] + len(data_source[0]) + answer[0]]\n"
    )
    cli("trust", code)
    verl = {"prompt": "Make 6", "data_source": "sums", "extra_info": {"index": 10}}
    project.add(verl | {"reward_model": {"style": "rule", "ground_truth": {"target": 6}}})
    project.add({"question": "Make 6", "answer": 100})
    terms = RewardTerms.parse({"terms": [{"kind": "python", "file": str(code)}]})
    reward = CompositeReward(terms, ScoringContext(store, torch.device("cpu")))
    (task_data,) = store.all_task_data()
    assert reward.score(
        ReplyGroup(task_data.task, [Trajectory.given(task_data.task.id, "6")])
    ).totals == [114]


@pytest.mark.long
def test_a_policy_learns_from_a_recipe_whose_term_sometimes_raises(project, cli, tiny, tmp_path):
    project.add(line | {"meta": {"level": 1}} for line in kind_pairs(30))
    (code := tmp_path / "own.py").write_text(CODE)
    cli("trust", code)
    save(
        project,
        {"kind": "python", "file": str(code), "shaping": "par"},
        {"kind": "pattern", "pattern": "kind"},
    )
    keys = {"model": tiny["llama"], "steps": 25, "max_new_tokens": 5, "learning_rate": 5e-3}
    run = train_here(project, "grpo", reward="mine", **keys)
    report, patterns = run["report"], [value for _, value in run["metrics"]["term/pattern"]]
    assert report["reward_last"] > report["reward_first"] + 0.3 and sum(patterns[-5:]) > sum(
        patterns[:5]
    )
    assert report["missing"] and "ZeroDivisionError" in str(run["alarms"])
    assert (project.folder / "runs" / run["name"] / "reward.toml").is_file()


def test_a_run_whose_replies_never_get_a_reward_fails(project, tiny):
    project.add(kind_pairs(8))
    save(project, {"kind": "exact"})
    run = train_here(project, "grpo", reward="mine", model=tiny["llama"], max_new_tokens=3)
    assert (
        run["error"]
        == "No reply has got a reward: exact gave no score: the task lacks a reference."
    )


def test_a_rubric_is_graded_by_its_checks_and_a_judge(project, scored):
    criteria = [
        {"id": "k", "text": "Polite?", "weight": 3},
        {"id": "s", "text": "", "check": {"kind": "length", "max": 1}},
    ]
    project.add({"rubric": "r", "criteria": criteria})
    with pytest.raises(prefdesk.PrefdeskError, match="Nothing grades 'Polite"):
        scored({"kind": "rubric", "rubric": "r"}, "kind")
    with scripted_server(lambda p: "?" if "odd" in p else likes_kind(p)) as (address, _):
        judge = {"model": "m", "server": address}
        totals = scored(
            {"kind": "rubric", "rubric": "r"} | judge, "kind", "so kind", "no", "odd"
        ).totals
        assert totals == [1, 0.75, 0.25, None]
        assert scored({"kind": "judge", "criterion": "Polite?"} | judge, "kind", "no").totals == [
            1,
            0,
        ]


@pytest.mark.parametrize("send_images", [False, True])
def test_a_terms_server_gets_pictures_only_with_send_images(project, store, tmp_path, send_images):
    shown = [{"type": "image_url", "image_url": {"url": write_image(tmp_path / "a.png")}}]
    project.add(pair([{"role": "user", "content": shown}]))
    (task_data,) = store.all_task_data()
    with scripted_server(lambda _: "Yes") as (address, seen):
        term = {"kind": "judge", "criterion": "Polite?", "model": "m", "server": address}
        terms = RewardTerms.parse({"terms": [term | {"send_images": send_images}]})
        reward = CompositeReward(terms, ScoringContext(store, torch.device("cpu")))
        reward.score(ReplyGroup(task_data.task, task_data.trajectories))
    assert ("data:image" in str(seen)) == send_images
    assert ("send_images" in str(reward.problems)) != send_images


def test_a_judges_missing_scores_say_why(store):
    with scripted_server(lambda _: 400) as (address, _):
        term = {"kind": "judge", "criterion": "Polite?", "model": "m", "server": address}
        setting = ScoringContext(store, torch.device("cpu"))
        reward = CompositeReward(RewardTerms.parse({"terms": [term]}), setting)
        reward.score(ReplyGroup(Task("cat"), [Trajectory.given("", "kind")]))
    assert list(reward.problems) == ["judge gave no score, after refused requests (400)"]


def test_reference_measures(scored, tiny):
    same, other = scored(
        {"kind": "embedding", "model": tiny["bert"]}, "red cat", "dog", reference="red cat"
    ).totals
    assert same == pytest.approx(1) and other < 0.999
    term = {"kind": "log_prob", "model": tiny["llama"]}
    words = [*WORDS, "user", "assistant", "system", ":"]
    probabilities = [math.exp(scored(term, "dog runs", reference=w).totals[0]) for w in words]
    assert 0.3 < sum(probabilities) < 1
    assert scored(term, "dog").totals == [None]


def test_clip_and_delta_pay_nothing_for_more_steps(project, scored, tiny):
    project.add(kind_pairs(60))
    term = {"kind": "run", "run": train_here(project, "reward", model=tiny["bert"])["name"]}
    found = scored(term | {"shaping": "clip"}, "kind", "kind\nkind\nkind", "kind\nrude")
    assert found.totals[0] == found.totals[1] == 0 > found.totals[2]
    assert [region.span for region, _ in found.steps[term["run"]][2]] == [(0, 4), (5, 9)]
