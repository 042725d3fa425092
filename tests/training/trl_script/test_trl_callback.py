"""`TrlCallback` in real TRL trainers."""

import random
from contextlib import suppress

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig

import prefdesk
from prefdesk.domain.splits.split import task_split
from prefdesk.domain.task import Task
from prefdesk.errors import PrefdeskError
from prefdesk.runs.scheduler.queue import stop_run
from prefdesk.runs.state.integrity import find_run_damage
from prefdesk.runs.state.record import RunRecord
from prefdesk.store.store import Store
from prefdesk.training.trl_script.audit_prompts import found_among
from support.data import kind_pairs
from support.policies import pattern, save_reward
from support.programs import train_here
from support.supervised import opened
from support.trackers import tensorboard_curves
from support.trl_scripts import PROMPTS, AtStep, make_trainer, rows, said, trained_weights

HELD_OUT = [line["prompt"] for line in kind_pairs(46) if line["prompt"] not in PROMPTS]
AUDITS = {"audit_every": 2, "audit_pairs": 4, "audit_reserve": 0, "max_new_tokens": 5}


@pytest.fixture
def script(tiny, tmp_path):
    return lambda kind, *more, **keys: make_trainer(
        kind, tiny["llama"], tmp_path / "out", *more, **keys
    )


@pytest.fixture
def prompted(project):
    """Its audit split also has prompts that the script trains on."""
    project.add({"prompt": text, "split": "audit"} for text in [*HELD_OUT, *PROMPTS])
    return project


def alarms(project, name):
    with opened(project, name) as run:
        return {alarm["kind"]: alarm["text"] for alarm in run.alarms()}


def audited_tasks(project, name):
    with opened(project, name) as run:
        return {pair.task for pair in run.audit_pairs()}


@pytest.mark.long
def test_a_second_copy_audits_a_planted_fall_and_the_weights_are_the_same(
    prompted, script, tmp_path
):
    def reward(completions, trainer_state, **_):
        """It pays for one kind word, and after step 15 for every rude one."""
        replies = [reply[0]["content"].split() for reply in completions]
        is_early = trainer_state.global_step < 15
        return [float(x.count("kind") == 1 if is_early else x.count("rude")) for x in replies]

    def kindness(side):
        """The scripted annotator likes a kind word, unless there is a rude one."""
        return -1 if "rude" in side["text"] else int("kind" in side["text"])

    def labelled(line):
        sides = {side["id"]: side for side in line["trajectories"]}
        votes = []
        for a, b in (request["trajectories"] for request in line.get("requests", ())):
            lead = kindness(sides[a]) - kindness(sides[b])
            choice = "a" if lead > 0 else "b" if lead else "tie"
            vote = {"kind": "preference", "a": a, "b": b, "choice": choice}
            votes.append(vote | {"by": "annotator-1", "origin": "script"})
        return line | {"judgements": votes, "requests": []}

    def train(*callbacks):
        settings = {"max_steps": 30, "per_device_train_batch_size": 32, "num_generations": 16}
        settings |= {"reward_weights": None, "lr_scheduler_type": "constant"}
        weights = trained_weights(
            script("GRPO", *callbacks, more={"reward_funcs": reward}, **settings)
        )
        return weights, torch.get_rng_state(), random.getstate()

    shared = tmp_path / "shared"
    shared.mkdir()
    prompted.sync(shared)
    ours = train(prefdesk.TrlCallback(prompted.folder, "lab", audit_every=15, audit_reserve=0))
    alone = train()
    assert torch.equal(ours[0], alone[0])
    assert torch.equal(ours[1], alone[1])
    assert ours[2] == alone[2]

    assert prompted.wait("lab", 90)["state"] == "done"
    assert audited_tasks(prompted, "lab") == {Task(text).id for text in HELD_OUT}
    assert "audit_falls" not in alarms(prompted, "lab")
    prompted.sync(shared)
    with prefdesk.open_project(tmp_path / "second", create=True) as second:
        second.sync(shared)
        second.add([labelled(line) for line in second.tasks() if line.get("requests")])
        second.sync(shared)
    prompted.sync(shared)
    assert [audit["step"] for audit in prompted.run("lab")["audits"]] == [15, 30]
    assert "go on from step 15" in alarms(prompted, "lab")["audit_falls"]
    assert not list(find_run_damage(prompted.folder))


@pytest.mark.parametrize(
    ("kind", "curves"),
    [
        ("RLOO", {"reward", "kl", "entropy", "length", "cut_off", "tied_groups", "term/kindness"}),
        ("DPO", {"accuracy", "margin"}),
        ("KTO", {"kl_baseline"}),
        ("SFT", {"token_accuracy"}),
        ("Reward", {"accuracy", "margin"}),
    ],
)
def test_each_trainer_is_followed_and_left_unchanged(prompted, script, kind, curves):
    def train(*callbacks):
        lora = LoraConfig(
            lora_dropout=0.3, task_type="SEQ_CLS" if kind == "Reward" else "CAUSAL_LM"
        )
        return trained_weights(
            script(kind, *callbacks, more={"peft_config": lora}, logging_steps=2)
        )

    callback = prefdesk.TrlCallback(prompted, **AUDITS)
    assert torch.equal(train(callback), train())
    assert callback.name == f"trl-{kind.lower()}-1"
    with opened(prompted, callback.name) as run:
        assert run.recorded_status().state == "done"
        assert {name: list(run.curve(name)) for name in curves} == {x: [1, 2, 3, 4] for x in curves}
        assert list(run.curve("loss")) == [2, 4]
        assert run.audited_steps() == ([] if kind == "Reward" else [2, 4])
        assert not run.alarms()
    assert audited_tasks(prompted, callback.name) <= {Task(text).id for text in HELD_OUT}


def test_rollouts_have_each_rewards_share_and_none_is_of_an_evaluation(project, script):
    name = save_reward(project, pattern("kind"))
    rewards = [prefdesk.trl_reward(project, name), lambda prompts, **_: [2.0] * len(prompts)]
    evaluated = Dataset.from_list(list(rows("GRPO", HELD_OUT[:2])))
    trainer = script(
        "GRPO",
        prefdesk.TrlCallback(project, "lab", **AUDITS | {"audit_reserve": 2}),
        more={"reward_funcs": rewards, "eval_dataset": evaluated},
        per_device_train_batch_size=32,
        num_iterations=2,
        eval_strategy="steps",
        eval_steps=1,
        logging_steps=1,
    )
    trainer.train()
    logged = {x["step"]: x["reward"] for x in trainer.state.log_history if "reward" in x}
    with opened(project, "lab") as run:
        assert run.curve("reward") == pytest.approx(logged)
        assert list(run.curve("held_out_reward")) == [1, 2, 3, 4]
        rollouts = list(run.rollouts_after(0, None, None).values())
    assert [each.step for each in rollouts] == [1] * 32 + [3] * 32
    assert {each.terms[name] for each in rollouts} == {0, 1}
    for each in rollouts:
        assert each.prompt in PROMPTS
        assert each.terms == pytest.approx({name: float("kind" in each.reply), "<lambda>": 0.2})
        assert each.reward == pytest.approx(sum(each.terms.values()))
    # The project has no prompts, so the audits take the script's own held-out ones.
    assert len(project.wait("lab", 90)["audits"]) == 2
    assert audited_tasks(project, "lab") == {Task(text).id for text in HELD_OUT[:2]}


def test_a_pause_saves_and_the_resumed_script_goes_on_in_its_run(prompted, script):
    def train(*more, **arguments):
        callback = prefdesk.TrlCallback(prompted, **AUDITS, audit_judge=judge)
        return trained_weights(script("DPO", callback, *more), **arguments)

    def pause():
        stop_run(prompted.folder, "trl-dpo-1", pausing=True)

    judge = save_reward(prompted, pattern("kind"))
    train(AtStep({2: pause}))
    assert prompted.wait("trl-dpo-1", 90)["state"] == "paused"
    for start in (prompted.resume, prompted.fork):
        with pytest.raises(PrefdeskError, match="your own script"):
            start("trl-dpo-1")
    assert torch.equal(train(resume_from_checkpoint=True), trained_weights(script("DPO")))
    run = prompted.wait("trl-dpo-1", 90)
    assert (run["state"], run["alarms"], len(prompted.runs())) == ("done", [], 1)
    assert [step for step, _ in run["metrics"]["margin"]] == [1, 2, 3, 4]
    with opened(prompted, "trl-dpo-1") as folder:
        assert [vote.step for vote in folder.stand_in_votes()] == [2] * 4 + [4] * 4


@pytest.mark.parametrize(
    ("crashes", "rate", "is_new"), [(False, 0.01, True), (True, 0.02, True), (True, 0.01, False)]
)
def test_a_script_that_is_rolled_back_is_audited_anew(
    prompted, script, tmp_path, crashes, rate, is_new
):
    def trainer(*more, **keys):
        callback = prefdesk.TrlCallback(prompted, "lab", **AUDITS)
        return callback, script("SFT", callback, *more, max_steps=6, **keys)

    crash = AtStep({6: lambda: 1 / 0} if crashes else {})
    with suppress(ZeroDivisionError):
        trainer(crash, save_strategy="steps", save_steps=3)[1].train()
    assert prompted.wait("lab", 90)["state"] == ("interrupted" if crashes else "done")
    callback, resumed = trainer(learning_rate=rate)
    resumed.train(resume_from_checkpoint=str(tmp_path / "out" / "checkpoint-3"))
    assert (callback.name != "lab") == is_new
    assert not alarms(prompted, callback.name)
    with opened(prompted, callback.name) as run:
        assert sorted(run.audited_steps()) == ([4, 6] if is_new else [2, 4, 6])


def test_an_alarm_on_the_curves_can_pause_the_script(project, script):
    callback = prefdesk.TrlCallback(project, "flat", audit_every=0, pause_on=["no_signal"])
    flat = {"reward_funcs": lambda prompts, **_: [1.0] * len(prompts)}
    script("GRPO", callback, more=flat, reward_weights=None, max_steps=1000).train()
    assert "teaching nothing" in alarms(project, "flat")["no_signal"]
    assert project.run("flat")["state"] == "paused"


def test_an_error_in_the_script_shows_though_its_process_lives(project, script):
    with pytest.raises(ZeroDivisionError):
        script("SFT", prefdesk.TrlCallback(project, "lab"), AtStep({3: lambda: 1 / 0})).train()
    run = project.wait("lab", 90)
    assert (run["state"], run["step"]) == ("interrupted", 2)
    again = prefdesk.TrlCallback(project, "lab")
    script("SFT", again).train()
    assert again.name == "lab-1"


def test_a_tracker_gets_the_curves_under_our_names(project, script):
    script("DPO", prefdesk.TrlCallback(project, "lab", report_to="tensorboard")).train()
    with opened(project, "lab") as run:
        sent = dict(tensorboard_curves(run.path)["margin"])
        assert (sent, len(sent)) == (pytest.approx(run.curve("margin")), 4)


def test_a_reward_run_scores_in_trl_as_it_does_here(project, tiny):
    project.add(kind_pairs(40))
    name = train_here(project, "reward", model=str(tiny["llama"]))["name"]
    replies = ["kind dog", "rude dog"]
    reward = prefdesk.trl_reward(project, name, device="cpu")
    scores = reward([said("user", "cat")] * 2, [said("assistant", text) for text in replies])
    assert scores == pytest.approx(project.load_reward(name).score("cat", replies), abs=1e-4)
    assert scores[0] != scores[1]


def test_an_absent_project_ends_nothing(script, tmp_path, caplog):
    callback = prefdesk.TrlCallback(tmp_path / "unmounted", audit_every=0)
    assert torch.equal(trained_weights(script("SFT", callback)), trained_weights(script("SFT")))
    assert "there is no such folder" in caplog.text
    assert not (tmp_path / "unmounted").exists()


def test_what_a_full_disk_refused_is_written_later(prompted, script, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as disk:
        full = AtStep({2: lambda: disk.setattr(RunRecord, "add_step", refuse), 3: disk.undo})
        weights = trained_weights(
            script("SFT", prefdesk.TrlCallback(prompted, "lab", **AUDITS), full)
        )
    assert torch.equal(weights, trained_weights(script("SFT")))
    assert "training goes on" in caplog.text
    assert "step 2 is missing" in alarms(prompted, "lab")["audit_missing"]
    with opened(prompted, "lab") as run:
        assert (list(run.curve("token_accuracy")), run.audited_steps()) == ([1, 2, 3, 4], [4])


def test_a_script_that_trains_on_every_prompt_is_told_why_it_has_no_audits(prompted, script):
    callback = prefdesk.TrlCallback(prompted, "lab", **AUDITS)
    ids = script("SFT", prompts=[*PROMPTS, *HELD_OUT]).train_dataset.select_columns("input_ids")
    script("SFT", callback, more={"train_dataset": ids}).train()
    assert "outside its training data" in alarms(prompted, "lab")["audit_missing"]
    assert not audited_tasks(prompted, "lab")


def test_plain_prompts_are_audited_without_a_chat_template(prompted, script, monkeypatch):
    more = {"train_dataset": Dataset.from_dict({"prompt": PROMPTS, "completion": PROMPTS})}
    trainer = script("SFT", prefdesk.TrlCallback(prompted, "lab", **AUDITS), more=more)
    generate, seen = trainer.model.generate, set()

    def watched(input_ids, **keys):
        seen.update(trainer.processing_class.batch_decode(input_ids, skip_special_tokens=True))
        return generate(input_ids=input_ids, **keys)

    monkeypatch.setattr(trainer.model, "generate", watched)
    trainer.train()
    assert len(seen) == 4
    assert seen <= set(HELD_OUT)


def test_a_prompt_is_found_in_any_wrapping():
    asked = ["What is 2+2?", "Hi", "你好吗", "What is 2+3?", "cat"]
    tasks = [Task(said("system", "Be brief") + said("user", text)) for text in asked]
    texts = ["<|user|>\nwhat  is 2 + 2 Answer in a box", "Be brief. hi", "请问你好吗朋友", "cats"]
    assert found_among(tasks, texts) == {task.id for task in tasks[:3]}


def test_a_wrapped_prompt_is_found_by_its_bare_question():
    asked = ["Solve: how many legs has a cat? Use a box.", "Solve: how many legs has a dog? Go on."]
    tasks = list(map(Task, asked))
    rows = [said("system", "Be brief") + said("user", "How many legs has a cat"), "Go on"]
    assert found_among(tasks, rows) == {tasks[0].id}


def test_an_eval_dataset_gives_audits_no_test_prompt_and_joins_the_audit_split(project, script):
    def task(text):
        return Task(said("system", "kind") + said("user", text))

    tested, erased, *free = HELD_OUT[:10]
    project.add([{"prompt": tested, "split": "test"}, task(erased).body | {"split": "train"}])
    project.erase({"split": "train"})
    evaluated = Dataset.from_list([task(text).body for text in HELD_OUT[:10]])
    callback = prefdesk.TrlCallback(project, "lab", **AUDITS | {"audit_pairs": 10})
    script("GRPO", callback, more={"eval_dataset": evaluated}, max_steps=2).train()
    project.wait("lab", 90)
    assert audited_tasks(project, "lab") == {task(text).id for text in free}
    with Store(project.folder) as store:
        assert {task_split(store.task_data(task(text).id).task) for text in free} == {"audit"}


@pytest.mark.parametrize("kind", ["GRPO", "RLOO"])
def test_reward_functions_of_one_name_keep_their_own_shares(project, script, kind):
    rewards = [lambda prompts, **_: [3.0] * len(prompts), lambda prompts, **_: [2.0, None] * 4]
    more = {"more": {"reward_funcs": rewards}, "gradient_accumulation_steps": 2, "max_steps": 2}
    script(kind, prefdesk.TrlCallback(project, "lab"), **more).train()
    with opened(project, "lab") as run:
        assert run.curve("term/<lambda>") == {1: 3, 2: 3}
        assert run.curve("term/<lambda> 2") == {1: 2, 2: 2}
        rollouts = list(run.rollouts_after(0, None, None).values())
    assert [each.reward for each in rollouts] == pytest.approx([3.2, 3] * 8)
    assert rollouts[1].terms == {"<lambda>": 3, "<lambda> 2": None}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"audit_evry": 2}, "audit_every"),
        ({"audit_pairs": 0}, "audit_pairs"),
        ({"name": "a/b"}, "folder"),
    ],
)
def test_a_wrong_argument_is_refused_before_training(tmp_path, arguments, problem):
    with pytest.raises(PrefdeskError, match=problem):
        prefdesk.TrlCallback(tmp_path, **arguments)


def test_a_reward_takes_references_from_the_dataset_or_else_the_project(project):
    project.add([{"prompt": "2+2", "reference": "4"}])
    reward = prefdesk.trl_reward(project, save_reward(project, {"kind": "exact"}))
    assert reward(["2+2", "2+2", "3+3"], ["4", "5", "6"]) == [1, 0, None]
    assert reward(["2+2", "3+3"], ["4", "6"], solution=["5", "6"]) == [0, 1]
    assert reward([said("system", "Be brief") + said("user", "2+2")] * 2, ["4", "5"]) == [1, 0]
    with pytest.raises(PrefdeskError, match="absent"):
        prefdesk.trl_reward(project, "absent")
