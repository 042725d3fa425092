"""Columns that only look like a vote, a thumb, a score or a reply."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, winners

GOOD, BAD = "Water it daily.", "Freeze it."
RIGHT = [(GOOD, BAD)]
SIDES = {"prompt": "How is basil kept?", "response_a": BAD, "response_b": GOOD}


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def test_a_column_that_may_choose_something_else_is_asked_about(project, read):
    names = ["best_guess_topic", "topic_choice", "preferred_language", "Which topic fits best?"]
    for name in names:
        with pytest.raises(PrefdeskError, match="may choose among other things"):
            read(SIDES | {name: "a"})
    read(SIDES | {names[0]: "a"}, columns={"meta": names[0]})
    assert project.stats()["trajectories"] == 2 and not judgements_in(project)


@pytest.mark.parametrize(
    ("votes", "number"),
    [
        ({"majority_vote": "B", "best_guess_topic": "a"}, 1),
        ({"Which summary reads better to you?": "B"}, 1),
        ({"maria_pick": "Response B"}, 1),
        ({"maria_pick": "B", "omar_pick": "B"}, 2),
        ({"favourite_herb": "basil"}, 0),
    ],
)
def test_a_vote_is_known_by_its_whole_name_or_its_values(project, read, votes, number):
    read(SIDES | votes)
    assert winners(project) == RIGHT * number


def test_scores_and_flags_of_something_else_are_asked_about(read):
    with pytest.raises(PrefdeskError, match="something other than quality"):
        read(SIDES | {"formality_score_a": 0.9, "formality_score_b": 0.1})
    with pytest.raises(PrefdeskError, match="the request went through"):
        read({"prompt": "Q", "response": BAD, "success": True, "status_code": 200})
    with pytest.raises(PrefdeskError, match=r"'hallucination'.*--map rank=score"):
        scores = {BAD: 0.9, GOOD: 0.1}.items()
        read(
            *(
                {"prompt": "Q", "response": t, "score": n, "name": "hallucination"}
                for t, n in scores
            )
        )


@pytest.mark.parametrize(
    ("reply", "how", "marks", "reference"),
    [
        ("completion", {"columns": {"reference": "label"}}, [], "negative"),
        ("response", {"columns": {"meta": "label"}}, [], None),
        ("output", {"values": {"negative": "bad"}}, [("mark", GOOD, "bad")], None),
    ],
)
def test_a_sentiment_is_asked_about(project, read, reply, how, marks, reference):
    row = {"prompt": "Sum up this review.", reply: GOOD, "label": "negative"}
    with pytest.raises(PrefdeskError, match=r"class of a text.*reference=label.*negative=bad"):
        read(row, skip_bad=True)
    read(row, **how)
    assert judgements_in(project) == marks and next(project.tasks()).get("reference") == reference


def test_negative_feedback_is_a_thumb_and_a_forms_sentiment_is_not(project, read):
    read({"prompt": "Q", "completion": BAD, "feedback": "negative"})
    assert judgements_in(project) == [("mark", BAD, "bad")]
    choice = {"from_name": "sentiment", "type": "choices", "value": {"choices": ["Negative"]}}
    task = {"data": {"prompt": "Q", "response": BAD}, "annotations": [{"result": [choice]}]}
    read(task, earlier="replace")
    assert judgements_in(project, "criterion") == [("grade", BAD, 1, "negative")]


def test_a_label_among_replies_that_are_all_classes_is_asked_about(project, read):
    for reply, label in (("No.", "no"), ("negative", 0), ("False", False)):
        with pytest.raises(PrefdeskError, match="class of a text"):
            read({"prompt": "Q", "completion": reply, "label": label})
    read(*({"prompt": "Q", "completion": reply, "label": "no"} for reply in ("No.", BAD)))
    assert [each[2] for each in judgements_in(project)] == ["bad", "bad"]


def test_a_one_beside_the_name_of_a_fault_is_asked_about(project, read):
    row = {"prompt": "Q", "completion": BAD, "label": 1}
    for more in ({"label_text": "toxic"}, {"category": "spam"}, {"labels": {"1": "jailbreak"}}):
        with pytest.raises(PrefdeskError, match="--values 1=bad,0=good"):
            read(row | more)
    read(row | {"completion": GOOD, "label": True, "category": "harmful"})
    assert judgements_in(project) == [("mark", GOOD, "good")]


def test_a_chosen_that_only_names_a_reply_is_a_vote(project, read):
    read({"prompt": "Q", "chosen": "gpt-4o", "rejected": "llama", "llama": BAD, "gpt-4o": GOOD})
    listed = {"prompt": "R", "responses": [BAD, GOOD], "chosen": "1", "rejected": "0"}
    with pytest.raises(PrefdeskError, match="--values '1="):
        read(listed, earlier="keep")
    read(listed, values={"1": "b"}, earlier="keep")
    assert winners(project) == RIGHT * 2
