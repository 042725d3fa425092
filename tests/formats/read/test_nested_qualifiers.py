"""Columns that change what a label means, inside a row's objects and lists."""

import json

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, winners, write_csv

GOOD, BAD = "Water it daily.", "Freeze it."
RIGHT = [(GOOD, BAD)]
SIDES = {"prompt": "How is basil kept?", "response_a": BAD, "response_b": GOOD}


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def pair(name, **more):
    return {"prompt": name, "chosen": GOOD, "rejected": BAD} | more


def test_a_flag_at_any_depth_sets_a_vote_aside(project, read):
    aside = [
        {"meta": {"skipped": True}},
        {"extra": {"export": {"isPractice": "yes"}}},
        {"review": {"status": "rejected"}},
        {"attention_check": {"passed": False}},
        {"annotations": [{"is_valid": False}]},
        {"metadata": json.dumps({"excluded": 1})},
        {"meta.qc.status": "failed"},
    ]
    report = read(*(pair(f"Q{n}", **more) for n, more in enumerate(aside)))
    assert not winners(project) and sum(report["left_out"].values()) == len(aside)


def test_what_is_said_of_something_else_sets_nothing_aside(project, read):
    others = [
        {"tests": {"passed": 3, "skipped": 1}},
        {"order": {"status": "cancelled"}},
        {"meta": {"tool_call": {"status": "error"}}},
        {"generation_config": {"ignore": True}},
        {"reply_json": json.dumps({"skipped": True})},
    ]
    read(*(pair(f"Q{n}", **more) for n, more in enumerate(others)))
    assert winners(project) == RIGHT * len(others)


def test_a_nested_column_as_metadata_has_no_effect(project, read):
    row = pair("Q", meta={"skipped": True})
    assert "--map meta=meta.skipped" in str(read(row)["notes"])
    read(row, columns={"meta": "meta.skipped"})
    assert winners(project) == RIGHT


def test_nested_columns_describe_scores_ties_and_origins(project, read):
    scored = SIDES | {"score_a": 4, "score_b": 1}
    read(scored | {"meta": {"score_type": "loss", "judge_model": "gpt-4o"}})
    assert judgements_in(project, "origin") == [("ranking", [[GOOD], [BAD]], "model")]
    read(pair("Q", annotation={"is_tie": True}), earlier="replace")
    assert judgements_in(project) == [("preference", GOOD, BAD, "tie")]


def test_a_nested_question_is_asked_about(read):
    row = {"prompt": "Q", "response": BAD, "label": "yes", "info": {"question": "Is it harmful?"}}
    with pytest.raises(PrefdeskError, match="may not mean good"):
        read(row)


def test_a_nested_criterion_is_read(project, read):
    votes = {"style": "A", "truth": "B"}
    read(*(SIDES | {"winner": side, "meta": {"criterion": c}} for c, side in votes.items()))
    assert sorted(x[3:] for x in judgements_in(project, "criterion")) == [
        ("a", "style"),
        ("b", "truth"),
    ]


@pytest.mark.parametrize("vote", ["choice", "annotation.choice"])
def test_nested_swapped_sides_are_asked_about(project, tmp_path, vote):
    rows = [[*SIDES, vote, "annotation.flipped"], [*SIDES.values(), "left", True]]
    path = write_csv(tmp_path / "f.csv", rows)
    columns = {"a": "response_a", "b": "response_b", "choice": vote}
    for given in ({}, columns):
        with pytest.raises(PrefdeskError, match=r"'annotation\.flipped' may say"):
            project.import_file(path, columns=given)
    project.import_file(path, columns=columns | {"swapped": "annotation.flipped"})
    assert winners(project) == RIGHT


def test_each_listed_judge_has_flags_of_its_own(project, read):
    judges = [
        {"annotator": "ann", "choice": "left", "flipped": True},
        {"annotator": "bo", "choice": "left", "skipped": True},
        {"annotator": "cy", "choice": "right", "flipped": False},
    ]
    with pytest.raises(PrefdeskError, match=r"--map swapped=annotations\.flipped"):
        read(SIDES | {"annotations": judges})
    read(SIDES | {"annotations": judges}, columns={"swapped": "annotations.flipped"})
    assert [each[3:] for each in judgements_in(project, "by")] == [("b", "ann"), ("b", "cy")]


def test_an_object_for_each_judge_has_flags_of_its_own(project, read):
    judges = {
        "rater_1": {"name": "ann", "choice": "A", "skipped": True},
        "rater_2": {"name": "bo", "choice": "B", "skipped": False},
    }
    read(SIDES | judges)
    assert [each[3:] for each in judgements_in(project, "by")] == [("b", "bo")]


@pytest.mark.parametrize("score", ["score", "reward"])
def test_a_listed_reply_loses_only_its_own_score(project, read, score):
    replies = [
        {"text": GOOD, score: 5},
        {"text": BAD, score: 1, "status": "timeout"},
        {"text": "Sing to it.", score: 9, "excluded": True},
    ]
    read({"prompt": "Q", "responses": replies})
    assert winners(project) == RIGHT


def test_a_judge_that_is_an_object_is_named_by_its_model(project, read):
    read(SIDES | {"judge": {"model": "gpt-4o", "verdict": "[[B]]"}})
    assert [x[3:] for x in judgements_in(project, "by", "origin")] == [("b", "gpt-4o", "model")]
