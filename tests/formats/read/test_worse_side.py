"""Files whose votes name the worse reply."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import winners

GOOD, BAD = "Water it daily.", "Freeze it."
RIGHT = [(GOOD, BAD)]
SIDES = {"response_a": GOOD, "response_b": BAD}
MODELS = {"model_a": "small", "model_b": "large"}


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def voted(prompt, *, for_the_worse):
    return {"prompt": prompt, **SIDES, "winner": "AB"[for_the_worse]}


def by_model(prompt, *, for_the_worse):
    return {"prompt": prompt, **SIDES, **MODELS, "winner": ("small", "large")[for_the_worse]}


def battle(prompt, *, for_the_worse):
    asked = {"role": "user", "content": prompt}
    chats = {
        f"conversation_{side}": [asked, {"role": "assistant", "content": text}]
        for side, text in zip("ab", (GOOD, BAD), strict=True)
    }
    return chats | MODELS | {"winner": ("model_a", "model_b")[for_the_worse]}


def paired(prompt, *, for_the_worse):
    chosen, rejected = (BAD, GOOD) if for_the_worse else (GOOD, BAD)
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def annotated(prompt, question, pick, **data):
    value = {"choices": [pick]}
    result = [{"from_name": question, "to_name": "prompt", "type": "choices", "value": value}]
    data |= {"prompt": prompt} | SIDES
    return {"id": 1, "data": data, "annotations": [{"completed_by": 1, "result": result}]}


@pytest.mark.parametrize(
    ("shaped", "column", "worse", "better"),
    [
        (voted, "winner_is_worse", True, False),
        (voted, "choice_type", "worst", "best"),
        (voted, "label_type", "Pick the worse one", "Pick the better one"),
        (by_model, "selectedIsWorse", "yes", ""),
        (battle, "winner_is_loser", 1, 0),
        (paired, "chosen_is_worse", True, None),
    ],
)
def test_a_column_that_says_so_turns_its_own_rows(project, read, shaped, column, worse, better):
    rows = [
        shaped("Basil?", for_the_worse=False) | {column: better},
        shaped("Mint?", for_the_worse=True) | {column: worse},
    ]
    with pytest.raises(PrefdeskError, match=f"may name the worse reply.*--map swapped={column}"):
        read(*rows, skip_bad=True)
    read(*rows, columns={"swapped": column})
    assert winners(project) == RIGHT * 2


def test_a_flag_in_a_tools_record_turns_its_vote_once(project, read):
    row = annotated("Basil?", "choice", "Response B", winner_is_worse=True)
    read(row, columns={"swapped": "data.winner_is_worse"})
    assert winners(project) == RIGHT


def test_a_flag_that_is_only_metadata_turns_nothing(project, read):
    row = voted("Basil?", for_the_worse=False) | {"winner_is_worse": True, "task": "worst case"}
    read(row, columns={"meta": "winner_is_worse"})
    assert winners(project) == RIGHT


@pytest.mark.parametrize("question", ["loser", "losing_response", "weaker", "dispreferred"])
def test_a_tools_question_for_the_loser(project, read, question):
    read(annotated("Basil?", question, "Response B"))
    assert winners(project) == RIGHT


@pytest.mark.parametrize("question", ["Which do you prefer least?", "liked_least", "disliked"])
def test_a_tools_question_for_the_least_liked_is_asked_about(project, read, question):
    row = annotated("Basil?", question, "Response B")
    with pytest.raises(PrefdeskError, match="may ask for the worse reply"):
        read(row)
    read(row, values={question: "bad"})
    assert winners(project) == RIGHT


def test_a_flag_for_the_side_that_lost(project, read):
    turned = {"response_a": BAD, "response_b": GOOD, "a_is_worse": True}
    read({"prompt": "Basil?", "a_is_worse": False} | SIDES, {"prompt": "Mint?"} | turned)
    assert winners(project) == RIGHT * 2


@pytest.mark.parametrize(
    ("good", "bad"), [("response", "worse_response"), ("right_answer", "hallucinated_answer")]
)
def test_a_reply_that_is_named_as_the_worse_is_suggested_as_rejected(read, good, bad):
    with pytest.raises(PrefdeskError, match=f"--map chosen={good} --map rejected={bad}$"):
        read({"question": "How is basil kept?", good: GOOD, bad: "Keep it in the freezer."})
