"""Learning from stored traces: the tokens in the loss, and scores for every step."""

import random
from pathlib import Path

import pytest
import torch

from prefdesk.domain.splits.split import task_split
from prefdesk.domain.steps import steps_of
from prefdesk.domain.task import Task, Trajectory
from prefdesk.rewards.evaluation.first_error import likeliest_first
from prefdesk.training.backbone.chat_template import ChatTemplate
from prefdesk.training.lm import offline
from prefdesk.training.reward_model.encoders.text import TextEncoder
from support import tiny_agent as agent
from support.data import FILLER
from support.policies import TRAIN_PROMPTS, curve, load
from support.programs import train_here
from support.real import public_file

SCHEMA = {"type": "object", "properties": {"thing": {"type": "string", "description": "What."}}}
TOOLS = [
    {"type": "function", "function": {"name": "look_up", "description": "x", "parameters": SCHEMA}}
]


@pytest.fixture
def examples(monkeypatch):
    found, encode = [], offline.encode_labels
    monkeypatch.setattr(offline, "encode_labels", lambda *a: found.append(encode(*a)) or found[-1])
    return found


def message(role, text):
    return {"role": role, "content": text}


def words(ids):
    return " ".join(agent.VOCABULARY[token] for token in ids)


@pytest.mark.parametrize(
    ("name", "is_native"),
    {"qwen2_5": 1, "qwen3": 1, "qwen3_coder": 1, "llama3_1": 1, "gemma3": 0, "smollm2": 0}.items(),
)
def test_a_trace_built_turn_by_turn_is_what_a_real_template_writes(tiny, name, is_native):
    trl = pytest.importorskip("trl")
    tokenizer = load(tiny["llama"]).tokenizer
    tokenizer.chat_template = (
        Path(trl.__file__).with_name("chat_templates").joinpath(f"{name}.jinja").read_text("utf-8")
    )
    # These few words cannot spell JSON, so a call is read back as it was written.
    tokenizer.encode, tokenizer.decode = (lambda text, **_: text,) * 2
    chat_template = ChatTemplate(tokenizer)
    messages = [message("user", "Q?"), agent.call("look_up"), message("tool", "red")]
    user_step, called, result = steps_of(messages, "user")
    ours = (
        chat_template.prompt([user_step], TOOLS)
        + chat_template.turn(called)[0]
        + chat_template.between([result])
    )
    assert chat_template.has_tools == is_native and ours.count("look_up") > 1
    if is_native:
        options = {"tools": TOOLS, "add_generation_prompt": True, "tokenize": False}
        assert ours == tokenizer.apply_chat_template(messages, **options)
    else:
        assert (
            ours == chat_template.prompt([user_step, called, result], TOOLS)
            and "<tool_response>red" in ours
        )


def test_a_cut_prompt_keeps_its_tools(tiny_agent):
    policy = load(tiny_agent)
    policy.tools = [{"function": {"name": name}} for name in agent.TOOLS * 20]
    ids, was_cut = policy.prompt(Task("cat " * 99 + "now"))
    assert was_cut and words(ids).count("look_up") == 20 and len(ids) == 32 + 40


def test_dpo_on_whole_traces_with_their_own_conversations(project, tiny_agent, examples):
    def conversation(question, tool):
        return [
            message("system", "kind"),
            message("user", question),
            *agent.trace(tool, "red"),
            message("user", "now"),
        ]

    sides = {"x": conversation("cat", "look_up"), "y": conversation("dog", None)}
    thumbs = [{"kind": "mark", "on": on, "verdict": v} for on, v in (("x", "good"), ("y", "bad"))]
    line = {"prompt": "rude secret", "judgements": thumbs}
    line["trajectories"] = [{"id": name, "messages": messages} for name, messages in sides.items()]
    project.add([line | {"prompt": TRAIN_PROMPTS[0]}, {"prompt": "another"}])
    run = train_here(project, "dpo", model=tiny_agent, steps=8, learning_rate=3e-3)
    assert run["report"]["train_judgements"] == 2 and curve(run, "margin")[-1] > 0.1
    (example,) = examples[0].train
    call = '<tool_call> {"name": "look_up", "arguments": {"thing": "cat"}} </tool_call> </s>'
    assert words(example.prompt) == "<s> system : kind </s> user :"
    assert [words(side.ids) for side in example.sides] == [
        f"cat </s> assistant : {call} tool : red </s> assistant : red </s>",
        "dog </s> assistant : red </s>",
    ]
    assert [words(side.written) for side in example.sides] == [f"{call} red </s>", "red </s>"]


def test_step_marks_pick_a_turns_tokens(project, tiny_agent, examples):
    messages = [
        agent.call("guess", text="kind cat"),
        message("tool", "blue"),
        message("assistant", "red"),
    ]
    regions = {"step": 2}, {"step": 0, "span": [5, 8]}, {"step": 0, "part": 1}, {"step": 1}
    marks = [{"kind": "mark", "on": "x", "verdict": "bad", "region": region} for region in regions]
    line = {"prompt": TRAIN_PROMPTS[0], "trajectories": [{"id": "x", "messages": messages}]}
    project.add([line | {"judgements": marks}, {"prompt": "another"}])
    run = train_here(project, "region-dpo", model=tiny_agent, steps=1)
    sides = (example.sides[0] for example in examples[0].train)
    assert sorted(words(side.written[n] for n in side.loss_tokens) for side in sides) == [
        '<tool_call> {"name": "guess", "arguments": {"thing": "cat"}} </tool_call>',
        "cat",
        "red </s>",
    ]
    assert sum(run["report"]["left_out"].values()) == 1  # the tool's words are not the policy's


def test_tau_bench_successes_against_failures(project, tiny, examples):
    columns = {"prompt": "info.task.instruction", "reply": "traj", "verdict": "reward"}
    path = public_file("tau-bench-airline/gpt-4o-airline.json.gz")
    project.import_file(path, columns=columns | {"origin": "script"})
    keys = {"max_prompt_tokens": 64, "max_trace_tokens": 16_000, "learning_rate": 5e-3}
    run = train_here(
        project, "dpo", model=tiny["qwen"], steps=6, test_examples=2, batch_size=2, **keys
    )
    assert run["state"] == "done", run["error"]
    (found,), all_task_data = (
        examples,
        {task_data["prompt"]: task_data for task_data in project.tasks()},
    )
    mixed = [
        p
        for p, task_data in all_task_data.items()
        if len({j["verdict"] for j in task_data["judgements"]}) == 2
    ]
    used = {example.task for example in (*found.train, *found.held_out)}
    assert len(mixed) == 17 and used == {Task(p).id for p in mixed if task_split(Task(p)) != "test"}
    assert found.replies_cut == 0 and curve(run, "loss")[0] == pytest.approx(0.6931, abs=1e-3)
    assert all(len(side.written) < len(side.ids) for e in found.train for side in e.sides)
    assert "no text prompts" in train_here(project, "sample", model=tiny["qwen"])["error"]


@pytest.mark.parametrize("model", ["bert", "llama"])
def test_every_step_of_a_long_trace_is_read_once(tiny, model):
    encoder = TextEncoder({"model": tiny[model], "max_tokens": 24}, torch.device("cpu"))
    for size in (2, 6, 7, 8, 30):
        messages = [message("assistant", f"{FILLER[n % 11]} cat now") for n in range(size)]
        item = encoder.encode(Task("dog"), Trajectory("", {"messages": messages}), Path())
        assert item.positions[:, 0].tolist() == [n for n in range(size) for _ in range(3)] + [-1]
        (hidden,), ids = encoder.hidden([item]), []
        for window in item.inputs:
            ids += (window.ids[window.start + n] for n in window.units)
        assert len(hidden) == len(ids)
        assert encoder.tokenizer.decode(ids[:-1]) == " ".join(m["content"] for m in messages)


def test_the_likeliest_first_mistake():
    assert [likeliest_first(x) for x in ([3, -1, -9], [3, 1, -9], [0, 0, 0])] == [1, 2, 0]


def test_a_step_reward_model_finds_the_first_wrong_step(project, tiny):
    rng = random.Random(0)

    def line(number):
        wrong, steps = (
            rng.randrange(12),
            [" ".join(rng.choices(FILLER, k=3)) for _ in range(12)],
        )
        steps[wrong] = "rude rude rude"
        marks = [
            {
                "kind": "mark",
                "on": "x",
                "verdict": "bad" if n == wrong else "good",
                "region": {"step": n},
            }
            for n in range(wrong + 1)
        ]
        sides = [{"id": "x", "messages": [message("assistant", step) for step in steps]}]
        return {"prompt": f"cat {number}", "trajectories": sides, "judgements": marks}

    project.add(map(line, range(200)))
    run = train_here(project, "reward", model=tiny["bert"], tuning="head", max_tokens=24)
    found = run["report"]["first_error"]
    assert found["traces"] > 20 and found["accuracy"] > 0.9 and found["by_position"] < 0.3
