"""The control loop, as real runs in small environments."""

import base64
import io
import random
import subprocess
import sys

import numpy
import pytest
from PIL import Image
from stable_baselines3 import PPO, SAC

from prefdesk.domain.task import Task
from prefdesk.errors import BadFields, PrefdeskError
from prefdesk.media.clips import open_clip
from prefdesk.runs.scheduler import queue
from prefdesk.runs.state.folder import RunFolder, made_file
from prefdesk.training.control.agent import Agent
from prefdesk.training.control.ensemble import Ensemble, StepTarget
from prefdesk.training.engine.job import Job
from support.clip_judge import answer_waiting, judging
from support.control import (
    ENVS_FILE,
    GOAL,
    QUICK,
    SHARED,
    control,
    env_address,
    random_episodes,
    ranked,
)
from support.programs import queued_here, train_here, until
from support.servers import scripted_server
from support.supervised import label_audits


def weights(project, run, kind=SAC):
    policy = kind.load(project.folder / "runs" / run["name"] / "model" / "policy.zip").policy
    return numpy.concatenate([w.detach().numpy().ravel() for w in policy.parameters()])


def values(run, metric):
    return [value for _, value in run["metrics"][metric]]


@pytest.mark.long
def test_labels_that_arrive_while_it_runs_teach_the_policy(project):
    keys = QUICK | {"env": env_address(), "steps": 16, "env_steps": 60, "device": "cpu"}
    keys |= {"labels": 96, "pairs_per_step": 12, "film_every": 0}
    with judging(project.folder):
        run = project.wait(project.start_run("control", **keys | {"learning_rate": 3e-3}))
    report = run["report"]
    assert run["state"] == "done", run["error"]
    assert report["asked"] == 96 and report["origins"] == {"script": 96}
    assert values(run, "labels")[0] < 96 and values(run, "correlation")[-1] > 0.8
    # The best that any policy can do is about 17.
    assert report["true_return"] > 14 and abs(report["random_return"]) < 5
    assert project.stats()["requests"] == 96
    steps, returns = zip(*run["metrics"]["held_out_return"], strict=True)
    assert steps == (0, 4, 8, 12, 16) and returns[-1] > returns[0] + 5


@pytest.mark.parametrize(("sign", "algorithm"), [(1, "ppo"), (-1, "sac")])
@pytest.mark.long
def test_it_follows_the_labels_and_not_the_environment(project, tmp_path, sign, algorithm):
    project.add(ranked(random_episodes(tmp_path), sign))
    steps = {"ppo": 400, "sac": 100}[algorithm]
    keys = {"steps": 4, "env_steps": steps, "labels": 0, "learning_rate": 3e-3, "film_every": 0}
    run = control(project, algorithm=algorithm, **keys)
    assert sign * run["report"]["true_return"] > 12
    assert sign * values(run, "correlation")[-1] > 0.8


@pytest.mark.long
def test_the_environments_reward_never_reaches_the_weights(project, tmp_path):
    project.add(ranked(random_episodes(tmp_path, 8)))
    usual, other = (control(project, labels=0, env_options=f"pay={pay}") for pay in (1, -1000))
    assert numpy.array_equal(weights(project, usual), weights(project, other))
    assert other["report"]["true_return"] == pytest.approx(
        -1000 * usual["report"]["true_return"], 1e-4
    )


def test_without_labels_it_waits_for_nobody_and_asks_no_more_than_twice_a_steps_pairs(
    project, store
):
    run = control(project, steps=4)
    assert run["report"]["asked"] == run["report"]["waiting"] == 8 and not run["report"]["learned"]
    assert "wait on the Label page" in run["alarms"][0]["text"]
    assert "reward" not in run["metrics"]
    assert len({norm for _, norm in run["metrics"]["grad_norm"] if norm > 0}) == 4
    clip = open_clip(store.media, store.task_data(Task(GOAL).id).trajectories[0])
    assert len(clip.times) == 10 and clip.frame(0).size == (32, 16)
    # The picture is of the state beside it.
    red = numpy.asarray(clip.frame(7))[8, :, 1] < 100
    assert red.argmax() == round(14 + 14 * clip.signals["State"][1][7, 0])

    assert answer_waiting(store, random.Random(0)) == 8
    later = queued_here(project, lambda: project.fork(run["name"], steps=5))
    assert later["report"]["train_judgements"] == 8 and later["report"]["asked"] == 4


@pytest.mark.long
def test_a_clip_that_is_in_two_unsent_pairs_counts_against_the_budget_twice(project):
    few_clips = {"episode_steps": 10, "env_steps": 30, "pairs_per_step": 2, "steps": 8}
    run = control(project, "heron", ranked_signals="info.place", labels=10, **few_clips)
    pairs = {frozenset((judgement["a"], judgement["b"])) for judgement in project.judgements()}
    assert len(frozenset.union(*pairs)) < 2 * len(pairs), "no clip was used twice"
    assert run["report"]["asked"] == len(pairs) <= 10


@pytest.mark.parametrize(
    ("recipe", "keys"), [("control", {}), ("heron", {"ranked_signals": "info.place"})]
)
def test_no_pair_is_asked_twice_in_either_order(project, store, recipe, keys):
    three_clips = {"episode_steps": 10, "memory_steps": 30, "env_steps": 10, "pairs_per_step": 12}
    run = control(project, recipe, film_every=0, **three_clips | keys)
    task_data = store.task_data(Task(GOAL).id)
    assert len(task_data.requests) + len(task_data.judgements) == run["report"]["asked"] > 1


def test_a_refit_relabels_all_of_the_replay_buffer(project, monkeypatch):
    seen, learn = [], Agent.learn

    def watched(agent, *arguments):
        buffer = agent.model.replay_buffer
        seen.append((buffer.observations[:160, 0, 0].copy(), buffer.rewards[:160, 0].copy()))
        return learn(agent, *arguments)

    monkeypatch.setattr(Agent, "learn", watched)
    control(project, "heron", ranked_signals="info.place", steps=3)
    (places, first), _, (same_places, last) = seen
    assert numpy.array_equal(places, same_places) and (first != last).all()
    assert numpy.corrcoef(places, last)[0, 1] > 0.8


def test_a_stop_waits_only_for_the_step_that_it_came_in(project, monkeypatch):
    learn = Agent.learn

    def stopped_meanwhile(agent, steps, rate, heartbeat):
        found, job = learn(agent, steps, rate, heartbeat), heartbeat.__self__
        job.folder.ask_to_end(pausing=False)
        job._polled_at = 0
        heartbeat()
        job._polled_at = float("inf")  # as if each look came too soon after the last
        return found

    monkeypatch.setattr(Agent, "learn", stopped_meanwhile)
    assert control(project, state="stopped", steps=4, labels=0, film_every=0)["step"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_first_labels_do_not_outweigh_all_that_follow(seed):
    rng, ensemble = numpy.random.default_rng(seed), Ensemble(1, (), 3, seed, error_rate=0.1)
    factors = numpy.repeat([1, -1], 50).astype("f4")

    def higher_wins(name, target):
        rows = (0.5 * factors + rng.normal(0, 0.2, 100)).astype("f4")[:, None]
        return StepTarget(name, rows, factors, target)

    slip, later = higher_wins("slip", 0.0), [higher_wins(str(n), 1.0) for n in range(9)]
    ensemble.fit([slip], lambda: None)
    ensemble.fit([slip, *later], lambda: None)
    assert all(ensemble.log_odds(term).min() > 0 for term in later)


def test_heron_signs_its_labels_as_a_rules_and_asks_nobody(project):
    run = control(project, "heron", ranked_signals="steps, -abs(state.0), action.0")
    judgements = list(project.judgements())
    assert len(judgements) == run["report"]["train_judgements"] == 8
    assert {(each["by"], each["origin"]) for each in judgements} == {("HERON rule", "script")}
    assert "Decided by -abs(state.0)" in {each["note"] for each in judgements}
    assert "Decided by steps" not in {each["note"] for each in judgements}  # all are as long
    assert project.stats()["requests"] == 0


def test_a_model_judge_sees_frames_and_the_goal_and_leaves_its_doubts_to_people(project, tiny_vlms):
    keys = {"judge": tiny_vlms["smol"], "frames": 2, "steps": 3, "frame_size": 16}
    run = control(project, "control-judge", **keys)
    judgements = list(project.judgements())
    assert {(each["by"], each["origin"]) for each in judgements} <= {(tiny_vlms["smol"], "model")}
    assert len(judgements) + project.stats()["requests"] == run["report"]["asked"] == 12
    assert ("missing" in [alarm["kind"] for alarm in run["alarms"]]) == (len(judgements) < 3)


def test_a_served_judges_labels_reach_the_reward(project):
    def further_right(parts):
        assert GOAL in parts[0]["text"]
        urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
        frames = [Image.open(io.BytesIO(base64.b64decode(u.partition(",")[2]))) for u in urls]
        a, b = (int(numpy.asarray(frame)[8, :, 1].argmin()) for frame in frames)
        return "A" if a >= b else "B"

    with scripted_server(further_right) as (address, _):
        run = control(project, "control-judge", judge="eyes", judge_server=address, frames=1)
    assert run["report"]["origins"].keys() == {"model"} and values(run, "correlation")[-1] > 0.5


@pytest.mark.parametrize("env", ["Cliff", "Cockpit", "Blind"])
def test_other_kinds_of_state_action_and_picture(project, store, env):
    run = control(project, "heron", env, ranked_signals="info.place")
    assert run["report"]["algorithm"] == ("sac" if env == "Blind" else "ppo")
    assert run["report"]["train_judgements"] == 8 and not run["alarms"]
    assert run["report"]["wrapped"] == (env != "Blind")
    sides = store.task_data(Task(GOAL).id).trajectories
    assert all(("video" in side.body) == (env != "Blind") for side in sides)


@pytest.mark.long
def test_preferring_clips_that_last_teaches_it_not_to_fall(project):
    keys = {"ranked_signals": "steps", "steps": 5, "env_steps": 400, "pairs_per_step": 8}
    run = control(project, "heron", "Cliff", learning_rate=3e-3, film_every=0, **keys)
    lengths = values(run, "episode_steps")
    assert lengths[0] < 19 and lengths[-1] > 19.5


def test_an_environment_that_does_not_repeat_itself_is_named(project):
    assert "replay" in [alarm["kind"] for alarm in control(project, env="Fickle")["alarms"]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"env": "Broken"}, "raised RuntimeError: the motor is on fire"),
        ({"env": "Boundless"}, "actions without bounds"),
        ({"env": "Wild"}, "infinite or NaN"),
        ({"env": "Slidr"}, "did you mean 'Slider'"),
        ({"env": "Cliff", "algorithm": "sac"}, "SAC needs continuous actions"),
        ({"env_options": "gravity=1"}, "unexpected keyword argument 'gravity'"),
        ({"ranked_signals": "state.1"}, "no state.1: the last is state.0"),
        ({"ranked_signals": "info.speed"}, "no number 'speed'"),
    ],
)
def test_what_cannot_work_says_why(project, keys, cause):
    assert cause in control(project, state="failed", **keys)["error"]


def test_a_misspelt_id_gets_a_suggestion(project):
    error = train_here(project, "control", env="Pendulm-v1")["error"]
    assert "did you mean 'Pendulum-v1'" in error


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"env": str(ENVS_FILE)}, "env: .*trust"),
        ({"model": "gpt2"}, "model: should be like mlp-256x256"),
        ({"ranked_signals": "height"}, "ranked_signals: has 'height'"),
        ({"ranked_signals": "steps", "origins": "person"}, "add that to `origins`"),
        ({"judge": "a/b", "origins": "model"}, "judge: needs a `goal`"),
        ({"reward": "none-such"}, "not a reward run"),
    ],
)
def test_what_can_be_seen_at_once_is_refused_at_once(project, keys, cause):
    with pytest.raises(BadFields, match=cause):
        project.start_run("control", **keys)


@pytest.mark.long
def test_rollouts_audits_a_pause_and_an_export(project, store, tmp_path, monkeypatch):
    log = Job.log

    def pausing(job, step, *rest):
        log(job, step, *rest)
        if step == 2 and not job.resumed_step:
            job.folder.ask_to_end(pausing=True)
            job._polled_at = 0

    monkeypatch.setattr(Job, "log", pausing)
    keys = {"steps": 4, "audit_every": 2, "audit_pairs": 3, "labels": 10, "film_every": 1}
    run = control(project, "heron", state="paused", ranked_signals="state.0", **keys)
    name, folder = run["name"], project.folder / "runs" / run["name"]
    assert run["checkpoints"][-1] == 2
    run = queued_here(project, lambda: project.resume(name) or name)
    assert run["state"] == "done" and run["report"]["asked"] == 10
    assert [step for step, _ in run["metrics"]["labels"]] == [1, 2, 3, 4]

    assert answer_waiting(store, random.Random(0), purposes=["audit"]) == 6
    audits = project.run(name)["audits"]
    assert [(audit["step"], audit["by"]["script"]["pairs"]) for audit in audits] == [(2, 3), (4, 3)]

    with RunFolder(folder) as record:
        (rollout,) = record.rollouts(3)
    assert len(rollout.curve) == 20 and made_file(folder, rollout.media["video"]).is_file()
    fork = queued_here(project, lambda: project.fork(name, steps=5, labels=0, audit_every=0))
    assert fork["report"]["train_judgements"] == 16  # a fork may learn from its parent's audits
    project.export_model(name, tmp_path / "out", step=2)
    with pytest.raises(PrefdeskError, match="nothing to merge"):
        project.export_model(name, tmp_path / "other", merged=True)
    project.delete_run(name)
    before = project.stats()["trajectories"]
    assert project.send_rollouts(fork["name"], step=3) == 1
    assert project.stats()["trajectories"] == before + 1

    card = (tmp_path / "out" / "README.md").read_text(encoding="utf-8")
    assert str(ENVS_FILE.parent) not in card and "10 labels by a script" in card
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["README.md", "policy.zip"]
    code = card.partition("```python\n")[2].partition("```")[0]
    script = f"state = [0.0]\n{code}assert action.shape == (1,)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "out", check=True)


def test_audits_that_look_worse_get_more_clips_after_the_run(project, store):
    run = control(project, labels=0, steps=2, audit_every=1, audit_pairs=2)
    label_audits(project, run["name"], {1: 1, 2: 0})
    assert [audit["pairs"] for audit in project.run(run["name"])["audits"]] == [3, 3]
    assert answer_waiting(store, random.Random(0), purposes=["audit"]) == 2


def test_its_own_audits_labels_are_not_learned_from(project, store, monkeypatch):
    log = Job.log

    def judged(job, step, *rest):
        if step == 2:
            queue.ensure_worker(project.folder)
            until(lambda: not job.folder.unsent())
            assert answer_waiting(store, random.Random(0), purposes=["audit"]) == 2
        log(job, step, *rest)

    monkeypatch.setattr(Job, "log", judged)
    run = control(project, labels=0, steps=3, audit_every=1, audit_pairs=2)
    assert run["report"]["left_out"] == {"verdicts of its own audits": 2}
    assert not run["report"]["learned"]


@pytest.mark.long
def test_iql_does_better_than_the_episodes_that_it_learns_from(project, tmp_path):
    project.add(ranked(random_episodes(tmp_path, 40)))
    keys = SHARED | {
        "env": env_address(),
        "episode_steps": 20,
        "updates": 250,
        "learning_rate": 3e-3,
    }
    cloned, learned = (train_here(project, "iql", beta=beta, **keys) for beta in (0, 10))
    assert abs(cloned["report"]["true_return"]) < 8 and learned["report"]["true_return"] > 12
    assert learned["report"]["episodes"] == 40 and learned["report"]["env_steps"] == 800
    assert all(norm > 0 for _, norm in learned["metrics"]["grad_norm"])
    start, *_, last = learned["metrics"]["true_return"]
    assert start == cloned["metrics"]["true_return"][0] and start[0] == 0 and start[1] < last[1]


@pytest.mark.long
def test_iql_takes_a_reward_run_discrete_actions_and_no_environment(project, tmp_path):
    project.add(ranked(random_episodes(tmp_path, 40, discrete=True), -1))
    assert train_here(project, "reward", "steps")["report"]["reads"] == "episode"
    run = train_here(project, "iql", reward="steps", updates=1000, beta=10, **SHARED)
    assert run["state"] == "done" and "true_return" not in run["report"]
    policy = PPO.load(project.folder / "runs" / run["name"] / "model" / "policy.zip")
    assert policy.predict(numpy.array([[0.0], [0.5]]), deterministic=True)[0].tolist() == [0, 0]
    with pytest.raises(
        BadFields, match="reads episode, and this needs a reward run that reads text"
    ):
        project.start_run("grpo", reward="steps")
    online = control(project, env="Cliff", reward="steps")
    assert online["report"]["asked"] == 0 and values(online, "correlation")[-1] < -0.8


def test_iql_says_what_it_lacks(project, tmp_path):
    assert "no episodes" in train_here(project, "iql")["error"]
    project.add(ranked(random_episodes(tmp_path, 3)))
    assert "Too few labels: these episodes have 3" in train_here(project, "iql")["error"]
    assert "did you mean 'Go right'" in train_here(project, "iql", goal="Go rigt")["error"]
    assert "and Pendulum-v1 has 3 and 1" in train_here(project, "iql", env="Pendulum-v1")["error"]
