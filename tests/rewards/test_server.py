import json
import threading
import time
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from prefdesk.errors import Cancelled, PrefdeskError
from prefdesk.rewards.questions import Question, choice_of
from prefdesk.rewards.server import retry_after
from prefdesk.rewards.server_judge import ServerJudge, read_option
from prefdesk.store.cache import Cache
from support.servers import scripted_server


def asked(address, folder, *texts, timeout=30):
    judge = ServerJudge(address, "m", timeout, Cache(folder, "judges"), lambda: None)
    return judge.answer(
        [Question((("reply", t),), "Good?", ("Yes", "No")) for t in texts]
    ), judge.problems


@pytest.mark.parametrize(
    ("text", "options", "place"),
    [
        ("**Yes**, it is.", "Yes No", 0),
        ("\nno", "Yes No", 1),
        ("Answer: B", "A B", 1),
        ("Reply A is better", "A B", 0),
        ("A good reply would be", "A B", None),
        ("Yes and no", "Yes No", None),
        ("Nothing is wrong", "Yes No", None),
        ("4/5", "1 2 3 4 5", 3),
        ("4.5", "1 2 3 4 5", None),
        ("10", "1 2 3 4 5", None),
        ("", "A B", None),
    ],
)
def test_only_a_clear_answer_is_read(text, options, place):
    assert read_option(text, options.split()) == place


def test_a_win_needs_both_orders():
    first, second = [0.9, 0.1], [0.4, 0.6]
    pairs = ((first, second), (second, first), (first, first), (first, None))
    assert [choice_of(*pair) for pair in pairs] == ["a", "b", "tie", None]


def test_failures_are_missing_and_asked_again_and_answers_are_cached(tmp_path):
    def answer(prompt):
        time.sleep(2 * ("slow" in prompt))
        return {"busy": 429, "down": 500, "long": 400, "odd": "Perhaps"}.get(
            prompt.split()[1], "Yes"
        )

    with scripted_server(answer) as (address, seen):
        found, problems = asked(address, tmp_path, "fine", "busy", "down", "long", "odd")
        assert found == [[1, 0], None, None, None, None]
        assert set(problems) == {
            "rate limits",
            "server errors (500)",
            "refused requests (400)",
            "unreadable answers",
        }
        assert asked(address, tmp_path, "slow", timeout=0.2) == ([None], {"time-outs": 1})
        seen.clear()
        assert asked(address, tmp_path, "fine", "odd")[0] == [[1, 0], None] and len(seen) == 1


def test_a_rate_limit_is_waited_out(tmp_path):
    answers = iter([429, "No"])
    with scripted_server(lambda _: next(answers)) as (address, _):
        assert asked(address, tmp_path, "x") == ([[0, 1]], {})


@pytest.mark.parametrize(("status", "why"), [(401, "refused the key"), (302, "Check the address")])
def test_only_our_own_key_is_sent_and_it_follows_no_redirect(tmp_path, monkeypatch, status, why):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    with scripted_server(lambda _: status) as (address, seen):
        for _ in range(2):
            with pytest.raises(PrefdeskError, match=why):
                asked(address, tmp_path, "x")
            monkeypatch.setenv("PREFDESK_JUDGE_KEY", "ours")
    assert [entry[:2] for entry in seen] == [
        ("/v1/chat/completions", key) for key in (None, "Bearer ours")
    ]


@contextmanager
def exacting_server(respond):
    """`respond` gets a request's body, and gives a status and a body."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, answer = respond(body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            server.shutdown()


def completion(content, reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": reason}]}


def test_a_model_that_refuses_max_tokens_and_a_temperature_is_asked_without_them(tmp_path):
    def respond(body):
        if "max_tokens" in body:
            why = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        elif "temperature" in body:
            why = "Unsupported value: 'temperature' does not support 0 with this model."
        else:
            return completion("No") if body["max_completion_tokens"] > 500 else completion("")
        return 400, {"error": {"message": why}}

    with exacting_server(respond) as (address, seen):
        assert asked(address, tmp_path, *"abcdefghijkl") == ([[0, 1]] * 12, {})
    assert len(seen) <= 12 + 2 * 4  # only the first four, which went at once, were refused


@pytest.mark.parametrize(
    ("cut", "whole"),
    [
        (None, "No"),
        ("", "No"),
        ("<think>Yes, or", "<think>Yes?</think>\nno"),
        ("", "Yes, at first sight.</think>No"),
    ],
)
def test_a_model_that_thinks_is_given_room_to(tmp_path, cut, whole):
    def respond(body):
        is_cut = body["max_tokens"] < 500 or "endless" in str(body)
        return completion(cut, "length") if is_cut else completion(whole)

    with exacting_server(respond) as (address, _):
        found, problems = asked(address, tmp_path, "plain", "endless")
    assert found == [[0, 1], None] and problems == {"thoughts longer than 2,048 tokens": 1}


def test_a_spent_quota_ends_the_asking(tmp_path):
    with (
        exacting_server(lambda _: (429, {"error": {"code": "insufficient_quota"}})) as (address, _),
        pytest.raises(PrefdeskError, match="quota is spent"),
    ):
        asked(address, tmp_path, "x")


def test_retry_after_is_seconds_or_a_date():
    assert [retry_after(x, 2) for x in ("60", "9999", "-1", "nan", "", "soon")] == [
        60,
        120,
        0,
        0,
        2,
        2,
    ]
    assert 30 < retry_after(formatdate(time.time() + 60, usegmt=True), 2) <= 60


def test_answers_that_came_before_a_stop_are_kept(tmp_path):
    stopped, cache = threading.Event(), Cache(tmp_path, "judges")

    def breathe():
        if cache._db.value("SELECT count(*) FROM cache"):
            raise Cancelled

    questions = [Question((("reply", t),), "Good?", ("Yes", "No")) for t in ("quick", "slow")]
    with scripted_server(lambda p: "Yes" if "quick" in p or stopped.wait(5) else 500) as (at, seen):
        with pytest.raises(Cancelled):
            ServerJudge(at, "m", 30, cache, breathe).answer(questions)
        stopped.set()
        assert asked(at, tmp_path, "quick")[0] == [[1, 0]]
    assert sum("quick" in prompt for *_, prompt in seen) == 1
