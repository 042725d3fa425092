"""Evaluating served and local models: the figures, equal treatment, files, resuming, refusals."""

import re
import shutil

import pytest
from PIL import Image

import prefdesk
from prefdesk.errors import PrefdeskError
from prefdesk.runs.evaluation.queueing import evaluation_request
from prefdesk.runs.evaluation.record import EvaluationRecord
from prefdesk.runs.housekeeping import rename_run
from prefdesk.runs.scheduler.queue import resume_run
from prefdesk.runs.state.folder import RunFolder
from prefdesk.store.media import load_image
from support.data import kind_pairs, write_lines
from support.evaluations import evaluate_here, known_models, questions
from support.policies import TRAIN_PROMPTS, pattern, save_reward
from support.programs import queued_here, train_here
from support.servers import completion, exacting_server


def by_name(rows):
    return {row["name"]: row for row in rows}


def replies_of(project, name):
    with RunFolder(project.folder / "runs" / name) as run:
        record = EvaluationRecord(run)
        return {k: x for p in record.prompts() for k, x in record.replies(p.task.id).items()}


def test_the_figures_of_known_replies(project, cli):
    project.add([*questions(split="test"), {"prompt": "Question 99", "split": "test"}])
    project.add([{"prompt": "Question 50", "reference": "7", "split": "train"}])
    with known_models() as (address, seen):
        keys = {"server": address, "reward": "exact", "max_new_tokens": 9, "system_prompt": "Hi"}
        name = evaluate_here(project, "half", "right", "patchy", **keys)["name"]
    result = cli("evaluation", project.folder, name, "--json").json
    assert result == project.evaluation(name)
    assert (result["prompts"], result["left_out"]) == (10, {"without a reference": 1})
    half, right, patchy = result["subjects"]
    assert (half["reward"], half["pass_at_1"], half["pass_at_k"]) == (0.25, 0.25, 0.5)
    assert half["pass_at"]["2"] == pytest.approx(5 / 12)  # one of six pairs of replies fails
    assert right["pass_at_1"] == 1 and right["interval"] == pytest.approx([0.722, 1], abs=1e-3)
    # As zeros, the refused replies would make it 70%.
    assert (patchy["pass_at_1"], patchy["cut_off"], patchy["missing"]) == (7 / 8, 1 / 8, 8)
    differences = [(x["a"], x["b"], x["difference"], x["prompts"]) for x in result["differences"]]
    assert differences == [
        ("half", "right", -0.75, 10),
        ("half", "patchy", 0.25 - 7 / 8, 8),
        ("right", "patchy", 1 / 8, 8),
    ]
    assert {k: x["differences"][0]["difference"] for k, x in result["sources"].items()} == {
        "even": -0.5,
        "odd": -1,
    }

    def asked(model):
        return sorted(str(body | {"model": ""}) for body in seen if body["model"] == model)

    assert asked("half") == asked("right") and len(set(asked("half"))) == 40
    system, user = seen[0]["messages"]
    assert system["content"] == "Hi" and "The answer is" in user["content"]
    shown = cli("evaluation", project.folder, name)
    assert shown.stdout.startswith("half minus patchy is -62.5 points of pass@1 (95% interval -")
    assert re.search(r"half minus right +-75.0 .* behind", shown.stdout)
    assert re.search(r"right minus patchy +\+12.5 .* no clear difference", shown.stdout)
    assert "8 of patchy" in shown.stderr and "patchy gave no reply" in shown.stderr
    assert "on which both subjects have a score" in shown.stderr
    assert "End your reply with" in shown.stdout


def test_a_reward_that_only_orders_replies_has_no_pass_rate_unless_it_is_given_a_mark(project):
    project.add(questions(4, split="test", reference="The answer is 7"))
    with known_models() as (address, _):
        plain, marked = (
            evaluate_here(project, "right", "half", server=address, reward="bleu", **keys)["report"]
            for keys in ({}, {"pass_mark": 0.99})
        )
    right, half = plain["subjects"]
    assert plain["metric"] == "reward" and half["pass_at_1"] is half["pass_at_k"] is None
    assert half["interval"] == half["reward_interval"]
    assert plain["differences"][0]["difference"] == pytest.approx(right["reward"] - half["reward"])
    assert [subject["pass_at_1"] for subject in marked["subjects"]] == [1, 0.25]


def test_a_reward_that_ranks_within_a_group_ranks_the_subjects_together(project):
    project.add(questions(4, split="test"))
    reward = save_reward(project, {"kind": "exact"}, combine="priority")
    with known_models() as (address, _):
        run = evaluate_here(project, "right", "half", server=address, reward=reward)
    # Each subject's replies would get a half among themselves.
    assert run["report"]["differences"][0]["reward_difference"] == pytest.approx(3 / 7)


@pytest.fixture(scope="module")
def trained_once(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("PREFDESK_HOME", str(folder / "home"))
        patched.setenv("PREFDESK_BACKUPS", "off")
        with prefdesk.open_project(folder / "study", create=True) as project:
            project.add(kind_pairs(30))
            project.add(x | {"split": "test"} for x in kind_pairs(60)[30:])
            keys = {"model": tiny["llama"], "max_new_tokens": 6, "system_prompt": "now"}
            keys |= {"reward": save_reward(project, pattern("kind")), "learning_rate": 0.03}
            keys |= {"steps": 6, "prompts_per_step": 4, "audit_every": 0, "checkpoints": 1}
            for seed in (1, 2):
                train_here(project, "grpo", f"seed-{seed}", seed=seed, **keys)
            train_here(project, "sft", "other", model=tiny["llama"], steps=1, audit_every=0)
    return folder / "study"


@pytest.fixture
def trained(trained_once, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFDESK_BACKUPS", "off")
    with prefdesk.open_project(shutil.copytree(trained_once, tmp_path / "study")) as project:
        yield project


def test_the_command_compares_seeds_a_checkpoint_and_the_starting_model(trained, tiny, cli):
    save_reward(trained, pattern("rude"))  # the runs keep the one that they were trained with
    subjects = ["seed-1", "seed-2", "seed-1@3", tiny["llama"], "seed-1@0"]
    result = cli("evaluate", trained.folder, *subjects, "--set", "device=cpu", "--json").json
    rates = {name: row["pass_at_1"] for name, row in by_name(result["subjects"]).items()}
    assert list(rates) == subjects and len(set(rates.values())) == 4
    assert result["settings"].items() >= {"max_new_tokens": 6, "system_prompt": "now"}.items()
    replies = replies_of(trained, result["run"])
    assert max(len(reply.ids) for reply in replies.values()) == 6
    folder, start = ([x.text for k, x in replies.items() if k.subject == n] for n in (3, 4))
    assert folder == start
    assert rates["seed-1@0"] == pytest.approx(sum("kind" in text for text in start) / len(start))
    gain = next(x for x in result["differences"] if (x["a"], x["b"]) == ("seed-1", "seed-1@0"))
    assert 0 < gain["interval"][0] < gain["difference"] < gain["interval"][1]
    (group,) = result["groups"]
    assert group["members"] == ["seed-1", "seed-2"]
    mean_gain = (rates["seed-1"] + rates["seed-2"]) / 2 - rates["seed-1@0"]
    assert result["group_differences"][-1]["difference"] == pytest.approx(mean_gain)

    rename_run(trained.folder, "seed-1", "first")
    assert trained.run(result["run"])["recipe"]["subjects"][::2] == ["first", "first@3", "first@0"]
    trained.delete_run("seed-2")
    assert trained.evaluation(result["run"]) == result


def test_a_files_prompts_stay_outside_and_those_that_were_trained_on_are_told(trained, tmp_path):
    trained.add({"prompt": "bird bird bird bird", "split": "train"})  # after the runs
    prompts = [TRAIN_PROMPTS[0].upper(), TRAIN_PROMPTS[1], "bird bird bird bird", "cat", "cat"]
    file = tmp_path / "mine.csv"
    file.write_text("\n".join(["question", *prompts]), encoding="utf-8")
    before = trained.stats()
    name = evaluate_here(trained, "seed-1", "seed-1@0", file=file, temperature=0)["name"]
    result = trained.evaluation(name)
    assert trained.stats() == before and (result["prompts"], result["k"]) == (4, 1)
    assert [subject["trained_on"] for subject in result["subjects"]] == [2, 0]
    assert result["not_trained_on"]["prompts"] == 2
    again = evaluate_here(trained, "seed-1", "seed-1@0", file=file, temperature=0, seed=5)["name"]
    texts = [[x.text for x in replies_of(trained, each).values()] for each in (name, again)]
    assert texts[0] == texts[1]


@pytest.mark.long
def test_a_script_evaluates_a_run_that_is_still_queued_against_its_reward_model(trained, tiny):
    train_here(trained, "reward", "liked", model=tiny["bert"])
    keys = {"model": tiny["llama"], "steps": 1, "max_new_tokens": 4, "audit_every": 0}
    name = trained.start_run("grpo", device="cpu", environment="calculator", reward="liked", **keys)
    result = trained.evaluate(name, f"{name}@0", device="cpu", steps=2, samples=2)
    assert result["metric"] == "reward" and result["trained_against_reward"]
    assert [subject["pass_at_1"] for subject in result["subjects"]] == [None, None]
    assert all(reply.messages for reply in replies_of(trained, result["run"]).values())


def test_a_source_can_be_chosen_and_a_misspelt_one_fails(project):
    project.add(questions(6, split="test"))
    with known_models() as (address, _):
        odd, misspelt = (
            evaluate_here(project, "half", server=address, reward="exact", sources=sources)
            for sources in ("odd", "odd,evan")
        )
    assert (odd["report"]["prompts"], odd["report"]["subjects"][0]["pass_at_1"]) == (3, 0)
    assert "'evan'" in misspelt["error"] and "even" in misspelt["error"]


def test_a_stopped_evaluation_goes_on_where_it_was(trained, monkeypatch):
    keys = {"steps": 6, "samples": 2, "prompts_per_batch": 2}
    whole = evaluate_here(trained, "seed-1", "seed-1@0", **keys)
    add_replies, batches = EvaluationRecord.add_replies, []

    def add_and_stop(record, replies):
        add_replies(record, replies)
        batches.append(replies)
        if len(batches) == 4:
            record.run.ask_to_end(pausing=False)

    monkeypatch.setattr(EvaluationRecord, "add_replies", add_and_stop)
    monkeypatch.setattr("prefdesk.training.engine.job._POLL_SECONDS", 0)
    name = evaluate_here(trained, "seed-1", "seed-1@0", **keys)["name"]
    with pytest.raises(PrefdeskError, match="no result yet: its state is stopped"):
        trained.evaluation(name)
    resumed = queued_here(trained, lambda: resume_run(trained.folder, name) or name)
    assert len(batches) == 6 and resumed["report"] == whole["report"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sead-1"], "no run is named 'sead-1'"),
        (["seed-1@4"], "has no checkpoint at step 4"),
        (["seed-1@last"], "number of a step"),
        (["./nowhere"], "there is no folder"),
        (["seed-1", "other"], "system_prompt: the runs differ (seed-1 has now, other has none)"),
        (["seed-1", "--reward", "exakt"], "exact"),
        (["seed-1", "--samples", "0"], "samples"),
        (["seed-1", "--set", "model=other"], "list the models as its subjects"),
        (["seed-1", "--set", "server=http://127.0.0.1:9/v1"], "every subject is a run or a folder"),
        (["seed-1", "--set", "temperature=0", "--set", "top_k=5"], "top_k: has no effect"),
        (["seed-1", "--file", "absent.jsonl"], "absent.jsonl"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_before_it_is_queued(trained, cli, arguments, message):
    assert message in cli("evaluate", trained.folder, *arguments, status=1).output
    assert len(trained.runs()) == 3


def test_a_setting_that_the_runs_differ_in_can_be_given(trained):
    source, changes, _ = evaluation_request(
        trained.folder, ["seed-1", "other"], {"system_prompt": ""}
    )
    values = source.values(changes)
    assert (values["system_prompt"], values["reward"]) == ("", "mine")
    assert values["max_new_tokens"] is None  # as one of them left it to suit the task


def test_the_pictures_of_a_files_prompts_reach_the_model_and_then_the_annotators(project, tmp_path):
    Image.new("RGB", (4, 4), "red").save(tmp_path / "red.png")
    content = [
        {"type": "text", "text": "?"},
        {"type": "image_url", "image_url": {"url": "red.png"}},
    ]
    line = {"prompt": [{"role": "user", "content": content}], "reference": "sees"}
    keys = {"file": write_lines(tmp_path / "seen.jsonl", [line]), "reward": "exact", "samples": 1}
    with exacting_server(lambda body: completion(body["model"])) as (address, seen):
        refused = evaluate_here(project, "sees", "blind", server=address, **keys)
        run = evaluate_here(project, "sees", "blind", server=address, send_images=True, **keys)
    assert "only prompts with pictures" in refused["error"]
    assert len(seen) == 2 and "data:image/" in str(seen[0])
    assert not list(project.folder.glob("media/*.png"))
    assert project.send_differing(run["name"], "sees", "blind")["sent"] == 1
    (stored,) = project.folder.glob("media/*.png")
    assert load_image(stored).getpixel((0, 0)) == (255, 0, 0)
    assert not list(project.folder.glob(f"runs/{run['name']}/media/*.png"))
