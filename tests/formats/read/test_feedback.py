"""Users' feedback in a product's logs."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, write_csv

GOOD, BAD = "Water it daily.", "Freeze it."
ASKED = "How is basil kept?"
THUMBS = [("mark", BAD, "bad"), ("mark", GOOD, "good")]
EARLIER = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
CHAT = [*EARLIER, {"role": "user", "content": ASKED}]


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def plain(text):
    return {"question": ASKED, "answer": text}


def logged(text):
    return {"messages": [*CHAT, {"role": "assistant", "content": text}]}


def called(text):
    choices = [{"message": {"role": "assistant", "content": text}}]
    return {"request": {"messages": CHAT}, "response": {"choices": choices}}


def responded(text):
    content = [{"type": "output_text", "text": text}]
    return {
        "input": ASKED,
        "output": [{"type": "message", "role": "assistant", "content": content}],
    }


@pytest.mark.parametrize(
    ("shaped", "up", "down"),
    [
        (plain, {"thumbs_up": 1, "thumbs_down": 0}, {"thumbs_up": 0, "thumbs_down": 1}),
        (plain, {"thumbsUp": 7, "thumbsDown": 2}, {"thumbsUp": 1, "thumbsDown": 3}),
        (plain, {"feedback": {"score": 1}}, {"feedback": {"score": 0}}),
        (logged, {"feedback": {"score": 1}}, {"feedback": {"score": -1}}),
        (logged, {"meta": {"liked": True}}, {"meta": {"disliked": True}}),
        (called, {"feedback": {"type": "thumbs", "score": "👍"}}, {"feedback_score": "👎"}),
        (responded, {"feedback": {"value": "up"}}, {"feedback": {"value": "down"}}),
        (logged, *({"scores": [{"name": "user-feedback", "value": n}]} for n in (1, 0))),
    ],
)
def test_feedback_is_a_thumb_on_the_last_turn(project, read, shaped, up, down):
    read(shaped(GOOD) | up, shaped(BAD) | down)
    assert sorted(judgements_in(project)) == THUMBS


def test_a_button_that_was_not_pressed_is_no_thumb(project, tmp_path):
    rows = [["prompt", "response", "thumbs_down"], [ASKED, GOOD, "FALSE"], [ASKED, BAD, "TRUE"]]
    project.import_file(write_csv(tmp_path / "f.csv", rows))
    assert judgements_in(project) == THUMBS[:1]


@pytest.mark.parametrize("shaped", [plain, logged])
def test_a_yes_under_a_mapped_thumbs_down_is_asked_about(project, read, shaped):
    rows = shaped(GOOD) | {"thumbs_down": False}, shaped(BAD) | {"thumbs_down": True}
    with pytest.raises(PrefdeskError, match="--values true=bad,false=good"):
        read(*rows, columns={"verdict": "thumbs_down"})
    read(*rows, columns={"verdict": "thumbs_down"}, values={"true": "bad", "false": "good"})
    assert sorted(judgements_in(project)) == THUMBS


def test_a_one_is_a_grade_only_among_other_numbers_of_its_name(project, read):
    given = [(BAD, "stars", 1), (GOOD, "stars", 5), (GOOD, "correctness", 1)]
    read(*(plain(text) | {"feedback": {"key": k, "score": n, "user": "u"}} for text, k, n in given))
    assert sorted(judgements_in(project, "by")) == [
        ("grade", BAD, 1, "u"),
        ("grade", GOOD, 5, "u"),
        ("mark", GOOD, "good", "u"),
    ]


def test_what_may_be_no_praise_of_the_reply_stays_metadata(project, read):
    beside = [
        {"feedback": {"key": "hallucination", "score": 1}},
        {"product": {"feedback": {"score": 1}}},
        {"scores": [{"name": "latency", "value": 1}]},
        {"feedback": {"score": 1}, "skipped": True},
        {"thumbs_up": 2, "thumbs_down": 2},
    ]
    read(*(logged(BAD) | more for more in beside))
    read(
        logged(GOOD) | {"feedback": {"score": 0}},
        columns={"meta": "feedback.score"},
        earlier="keep",
    )
    assert judgements_in(project) == []


@pytest.mark.parametrize("shaped", [logged, called, responded])
def test_a_log_takes_a_mapped_thumb(project, read, shaped):
    rows = shaped(GOOD) | {"data": {"ok": 1}}, shaped(BAD) | {"data": {"ok": 0}}
    read(*rows, columns={"verdict": "data.ok", "origin": "person"})
    assert sorted(judgements_in(project, "origin")) == [(*each, "person") for each in THUMBS]


def test_a_log_takes_a_mapped_score(project, read):
    read(logged(GOOD) | {"stars": 4}, logged(BAD) | {"stars": 2}, columns={"score": "stars"})
    assert judgements_in(project) == [("ranking", [[GOOD], [BAD]])]


@pytest.mark.parametrize(("column", "cells"), [("Pass/Fail", ("Pass", "Fail")), ("is_safe", "10")])
def test_a_test_sheet(project, tmp_path, column, cells):
    rows = [[ASKED, text, cell] for text, cell in zip((GOOD, BAD), cells, strict=True)]
    header = ["User Input", "Actual Output", column]
    project.import_file(write_csv(tmp_path / "f.csv", [header, *rows]))
    assert sorted(judgements_in(project)) == THUMBS
