"""Whole `sample` runs against a server."""

import json
import threading
import time
from collections import Counter

import psutil
import pytest

from prefdesk.errors import BadFields
from prefdesk.runs.state.folder import RunFolder
from support.media import write_image
from support.policies import pattern, save_reward
from support.programs import queued_here, train_here, until
from support.servers import completion, exacting_server, transformers_server

KEY = "sk-not-to-be-stored"
TOOL = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("prefdesk.judges.server.retry_after", lambda *_: 0)


def asked(body):
    return body["messages"][-1]["content"]


def seeded(body):
    return completion(f"Reply {body['seed']}")


def add_prompts(project, number):
    project.add({"prompt": f"Question {n}", "reference": "secret"} for n in range(number))


def replies(project):
    return {str(line["prompt"]): line.get("trajectories", []) for line in project.tasks()}


def resumed(project, name):
    return queued_here(project, lambda: project.resume(name) or name)


def test_replies_reach_the_project_and_nothing_private_leaves_it(project, tmp_path, monkeypatch):
    def respond(body):
        if "tools" in body:
            call = {"id": "c", "function": {"name": "add", "arguments": f'{{"a": {body["seed"]}}}'}}
            choice = {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        elif asked(body) == "Long":
            return 400, {"error": f"maximum context length, with the key {KEY}"}
        else:
            message = {"content": f"Reply {body['seed']}", "reasoning_content": "Hm."}
            choice = {"message": message, "finish_reason": "length"}
        return 200, {"choices": [choice], "usage": {"completion_tokens": 7}}

    monkeypatch.setenv("PREFDESK_JUDGE_KEY", KEY)
    write_image(image := tmp_path / "red.png")
    picture = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "red.png"}}]}
    ]
    lines = [{"prompt": "Add", "tools": [TOOL]}, {"prompt": "Long"}, {"prompt": picture}]
    (file := image.with_name("tasks.jsonl")).write_text("\n".join(map(json.dumps, lines)))
    project.import_file(file)
    add_prompts(project, 1)
    with exacting_server(respond, headers := []) as (address, seen):
        run = queued_here(project, lambda: project.start_run("sample", server=address, model="m"))
        assert run["state"] == "done", run["error"]
        assert run["report"].items() >= {"replies": 4, "missing": 2, "cut_off": 2}.items()
        assert {each["Authorization"] for each in headers} == {f"Bearer {KEY}"}
        assert "secret" not in str(seen) and "image" not in str(seen)
        made = replies(project)
        train_here(project, "sample", server=address, model="m", send_images=True, steps=2)
        assert str(seen).count("data:image/png;base64,") == 2
    assert [x["meta"]["finish_reason"] for x in made["Add"]] == ["tool_calls"] * 2
    assert made["Add"][0]["messages"][0]["tool_calls"][0]["function"]["name"] == "add"
    for reply in made["Question 0"]:
        assert reply["text"].startswith("<think>\nHm.\n</think>\n\nReply ")
        assert reply["cut_off"] and reply["model"] == "m"
    files = (path for path in project.folder.rglob("*") if path.is_file())
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("trouble", ["pause", "one prompt fails", "server down", "bad key"])
def test_a_resumed_run_pays_for_no_reply_twice(project, trouble):
    paid = []
    is_mended = False

    def respond(body):
        if not is_mended and len(paid) >= 9:
            if trouble == "pause":
                with RunFolder(project.folder / "runs" / "served") as run:
                    run.ask_to_end(pausing=True)
                    until(lambda: run.recorded_status().stop_by > started_by)
            elif trouble != "one prompt fails":
                return {"server down": 500, "bad key": 401}[trouble], {}
        if not is_mended and trouble == "one prompt fails" and asked(body) == "Question 7":
            return 500, {}
        paid.append((asked(body), body["seed"]))
        return seeded(body)

    started_by = time.time() + 60  # a run that has seen the pause takes longer than this to save
    add_prompts(project, 20)
    with exacting_server(respond) as (address, _):
        run = train_here(project, "sample", "served", server=address, model="m")
        assert run["state"] == ("paused" if trouble == "pause" else "failed")
        assert len(paid) == 38 if trouble == "one prompt fails" else 9 <= len(paid) < 40
        is_mended = True
        run = resumed(project, "served")
    assert run["state"] == "done", run["error"]
    assert len(paid) == len(set(paid)) == run["report"]["replies"] == 40
    assert run["report"]["missing"] == 0
    assert {len(line["trajectories"]) for line in project.tasks()} == {2}
    assert {len(line["requests"]) for line in project.tasks()} == {1}


@pytest.mark.long
def test_a_kill_loses_only_the_requests_under_way(project):
    killed = threading.Event()

    def respond(body):
        if len(seen) > 12:
            killed.wait(60)
        return seeded(body)

    add_prompts(project, 10)
    with exacting_server(respond) as (address, seen):
        name = project.start_run("sample", server=address, model="m", concurrent_requests=2)
        until(lambda: len(seen) == 14, 200)
        with RunFolder(project.folder / "runs" / name) as run:
            psutil.Process(run.recorded_status().pid).kill()
        killed.set()
        assert project.wait(name)["state"] == "interrupted"
        assert resumed(project, name)["report"]["replies"] == 20
    assert sorted(Counter(body["seed"] for body in seen).values()) == [1] * 18 + [2] * 2


def test_a_run_that_gets_no_reply_fails_and_says_why(project):
    project.add([{"prompt": "Add", "tools": [TOOL]}])
    with exacting_server(lambda _: (400, {"error": "needs a tool parser"})) as (address, _):
        run = train_here(project, "sample", server=address, model="m")
    assert run["state"] == "failed" and "that name tools" in run["error"]


def test_best_of_n_chooses_among_a_servers_replies(project):
    def respond(body):
        return completion(f"{'kind' if body['seed'] % 3 == 0 else 'rude'} {body['seed']}")

    add_prompts(project, 6)
    with exacting_server(respond) as (address, seen):
        keys = {"server": address, "model": "m", "reward": save_reward(project, pattern("kind"))}
        run = train_here(project, "best-of-n", candidates=4, **keys)
        with pytest.raises(BadFields, match="should be best_of_n with a `server`"):
            train_here(project, "beam-search", **keys)
    assert run["state"] == "done" and len(seen) == 6 * 5
    assert run["report"]["reward"] > run["report"]["plain_reward"]
    thumbs = 0
    for line in project.tasks():
        (found,) = [x for x in line["trajectories"] if x["model"] == "m (best_of_n)"]
        assert len(line.get("judgements", ())) == found["text"].startswith("kind")
        thumbs += len(line.get("judgements", ()))
    assert thumbs == 6 - run["report"]["failed"] > 0


@pytest.mark.long
def test_transformers_serve_answers(project, tiny):
    project.add([{"prompt": "cat"}, {"prompt": "dog"}])
    with transformers_server(tiny["llama"]) as address:
        keys = {"model": tiny["llama"], "max_new_tokens": 5, "system_prompt": "kind"}
        run = train_here(project, "sample", server=address, thinking="off", **keys)
    assert run["state"] == "done", run["error"]
    assert run["report"]["replies"] + run["report"]["repeats"] == 4
    for reply in (reply for some in replies(project).values() for reply in some):
        assert len(reply["text"].split()) <= 5
        assert reply.get("cut_off", False) == (reply["meta"]["finish_reason"] == "length")
