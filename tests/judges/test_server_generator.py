"""Replies from a server: what is sent, and what is kept of each kind of response."""

import json
import threading

import pytest

from prefdesk.domain.generation import GenerationRequest
from prefdesk.domain.task import Task
from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.judges.server_errors import MissingAnswer
from prefdesk.judges.server_generator import ReplyCache, ServerGenerator, ServerSampling
from prefdesk.judges.server_messages import parse_generation, prompt_fields
from prefdesk.store.sqlite.cache import Cache
from support.servers import completion, exacting_server

THOUGHT = "<think>\nHm.\n</think>\n\nFour"
CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}


def requests(*prompts):
    return [GenerationRequest(Task(prompt), seed) for seed, prompt in enumerate(prompts)]


def generated(address, folder, *prompts, kept=None, heartbeat=lambda: None, **keys):
    generator = ServerGenerator(address, "m", ServerSampling(**keys), folder, kept)
    return [reply.text for reply in generator.generate(requests(*prompts), heartbeat)]


def parsed(message, reason):
    return parse_generation({"choices": [{"message": message, "finish_reason": reason}]})


@pytest.mark.parametrize(
    ("message", "stated", "text", "reason"),
    [
        ({"content": " Four"}, "stop", " Four", "stop"),
        ({"content": "\n\nFour", "reasoning_content": "Hm.\n"}, "stop", THOUGHT, "stop"),
        (
            {"content": "Four", "reasoning": "Hm.", "reasoning_content": "Hm."},
            None,
            THOUGHT,
            "stop",
        ),
        ({"content": "<think>Hm.</think>Four"}, "stop", THOUGHT, "stop"),
        ({"content": "Hm.</think>Four"}, "stop", THOUGHT, "stop"),
        ({"content": "[THINK]Hm.[/THINK]Four"}, "length", THOUGHT, "length"),
        (
            {"content": [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"text": "Four"}]},
            "stop",
            THOUGHT,
            "stop",
        ),
        ({"content": "<think>\n\n</think>\n\nFour"}, "stop", "Four", "stop"),
        ({"content": "Use:\n<think>a</think>"}, "stop", "Use:\n<think>a</think>", "stop"),
        ({"content": None, "reasoning": "Hm"}, "length", "<think>\nHm", "thinking_length"),
        ({"content": "<think>Hm"}, "length", "<think>\nHm", "thinking_length"),
        ({"content": "Fo"}, "content_filter", "Fo", "length"),
        ({"content": None, "refusal": "No."}, "stop", "No.", "stop"),
    ],
)
def test_a_thought_is_stored_in_one_form_with_the_finish_reason(message, stated, text, reason):
    reply = parsed(message, stated)
    assert (reply.body, reply.finish_reason) == ({"text": text}, reason)
    assert reply.details == ({"meta": {"finish_reason": stated}} if stated else {})


def test_tool_calls_are_kept_beside_the_thought():
    reply = parsed({"content": "Four", "reasoning": "Hm.", "tool_calls": [CALL]}, "tool_calls")
    assert reply.body["messages"] == [
        {"role": "assistant", "content": THOUGHT, "tool_calls": [CALL]}
    ]
    assert not reply.cut_off


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (None, "stop"),
        ({"content": 4}, "stop"),
        ({"tool_calls": [{"function": {"name": None}}]}, "stop"),
        ({"content": ""}, "content_filter"),
        ({"content": "Fo"}, "abort"),
    ],
)
def test_what_is_no_reply_is_missing(message, reason):
    with pytest.raises(MissingAnswer):
        parsed(message, reason)


def test_a_conversation_is_sent_as_the_api_takes_it():
    picture = {"type": "image_url", "image_url": {"url": "a.png"}}
    bare = {"name": "add", "arguments": {"a": 2}}
    prompt = [
        {"role": "user", "content": "Add", "weight": 0},
        {"role": "assistant", "content": THOUGHT, "thinking": "So", "tool_calls": [bare, CALL]},
        {"role": "tool", "content": [{"type": "text", "text": "2"}, picture], "tool_call_id": "c1"},
        {"role": "tool", "name": "add", "content": "4"},
    ]
    fields = prompt_fields(Task(prompt, [{"name": "add"}]), "Be brief")
    system, user, called, *results, shown = fields["messages"]
    assert system == {"role": "system", "content": "Be brief"}
    assert user == {"role": "user", "content": "Add"}
    first, second = called.pop("tool_calls")
    assert called == {"role": "assistant", "content": "Four"} and second == CALL
    assert json.loads(first["function"]["arguments"]) == {"a": 2}
    assert [(x["tool_call_id"], x["content"]) for x in results] == [("c1", "2"), (first["id"], "4")]
    assert shown == {"role": "user", "content": [picture]}
    assert fields["tools"] == [{"type": "function", "function": {"name": "add"}}]
    own = [{"role": "system", "content": "Mine"}, user]
    assert prompt_fields(Task(own), "Be brief") == {"messages": own}


def test_only_fields_that_change_nothing_are_dropped(tmp_path):
    def respond(body):
        if "max_tokens" in body:
            return 400, {"error": "Use 'max_completion_tokens' instead."}
        for name in body.keys() & {"seed", "temperature", "chat_template_kwargs"}:
            return 400, {"error": f"Unsupported parameter: '{name}'"}
        return completion(THOUGHT)

    with exacting_server(respond) as (address, seen):
        keys = {"max_new_tokens": 9, "top_k": 5, "thinking": "on", "concurrent_requests": 1}
        assert generated(address, tmp_path, "a", "b", **keys) == [THOUGHT] * 2
        assert sum(body["messages"][0]["content"] == "b" for body in seen) == 1
        sent = {"max_completion_tokens": 9, "top_k": 5, "reasoning_effort": "medium"}
        assert seen[-1].items() >= sent.items()
        with pytest.raises(PrefdeskError, match=r"refuses `temperature` = 0\.5"):
            generated(address, tmp_path, "a", temperature=0.5)
        with pytest.raises(PrefdeskError, match="thinks all the same"):
            generated(address, tmp_path, "a", thinking="off")


def test_requests_overlap_and_those_under_way_at_a_stop_are_kept(tmp_path):
    stopped = threading.Event()

    def respond(body):
        assert stopped.wait(30)
        return completion(body["messages"][0]["content"].upper())

    def stop_once_three_are_under_way():
        if len(seen) == 3:
            stopped.set()
            raise Cancelled

    keys = {"kept": ReplyCache(Cache(tmp_path, "replies"), "run"), "concurrent_requests": 3}
    with exacting_server(respond) as (address, seen):
        with pytest.raises(Cancelled):
            generated(address, tmp_path, *"abcde", heartbeat=stop_once_three_are_under_way, **keys)
        assert len(seen) == 3
        assert generated(address, tmp_path, *"abcde", **keys) == [*"ABCDE"] and len(seen) == 5
        generated(address, tmp_path, "a", kept=keys["kept"]._replace(scope="another run"))
        assert len(seen) == 6
