import time

import pytest

from prefdesk.errors import PrefdeskError
from prefdesk.rewards.questions import Question, choice_of
from prefdesk.rewards.server import ServerJudge, read_option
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
        ("<think>Yes?</think>\nno", "Yes No", 1),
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
