import pytest

from prefdesk import PrefdeskError
from support.data import everything, pair, read_lines

ASK = {"role": "user", "content": "Sky?"}
BLUE, RED = ({"role": "assistant", "content": text} for text in ("Blue.", "Red."))


def preferred(project):
    (task,) = project.tasks()
    (judgement,) = task["judgements"]
    sides = {t["id"]: t.get("text", t.get("messages")) for t in task["trajectories"]}
    assert (judgement["choice"], judgement["origin"]) == ("a", "unknown")
    return task["prompt"], sides[judgement["a"]], sides[judgement["b"]]


@pytest.mark.parametrize(
    ("row", "wanted"),
    [
        ({"prompt": "It is", "chosen": " blue", "rejected": " red"}, ("It is", " blue", " red")),
        ({"chosen": "It is blue", "rejected": "It is black"}, ("It is", " blue", " black")),
        (
            {"chosen": "Human: Hi\n\nAssistant: I am", "rejected": "Human: Hi\n\nAssistant: I go"},
            ("Human: Hi\n\nAssistant:", " I am", " I go"),
        ),
        ({"prompt": [ASK], "chosen": [BLUE], "rejected": [RED]}, ([ASK], [BLUE], [RED])),
        ({"chosen": [ASK, BLUE], "rejected": [ASK, RED]}, ([ASK], [BLUE], [RED])),
        ({"prompt": "Sky?", "chosen": [ASK, BLUE], "rejected": [ASK, RED]}, ([ASK], [BLUE], [RED])),
        (
            {"chosen": [ASK, RED, ASK, BLUE], "rejected": [ASK, RED, ASK, RED]},
            ([ASK, RED, ASK], [BLUE], [RED]),
        ),
        ({"chosen": [ASK, BLUE], "rejected": [ASK, BLUE]}, ([ASK], [BLUE], [BLUE])),
    ],
)
def test_each_kind_of_preference_row(project, row, wanted):
    project.add(row)
    assert preferred(project) == wanted


def test_prompt_only_rows(project):
    project.add([{"prompt": "The sky is"}, {"prompt": [ASK]}])
    assert [task["prompt"] for task in project.tasks()] == ["The sky is", [ASK]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "P", "chosen": "a"}, "'rejected' is missing"),
        ({"prompt": "P", "chosen": 1, "rejected": "b"}, "chosen: should be text"),
        ({"chosen": "yes", "rejected": "no"}, "share no opening"),
        ({"prompt": None, "chosen": "The cat", "rejected": "The dog"}, "'prompt' is null"),
        ({"question": "Who?", "chosen": "The cat", "rejected": "The dog"}, "--map prompt=question"),
    ],
)
def test_bad_rows(project, row, cause):
    with pytest.raises(PrefdeskError, match=cause):
        project.add(row)


def test_export_puts_the_winner_first_and_says_what_it_dropped(project, tmp_path):
    project.add([pair(choice="b", strength=2), pair(choice="tie"), pair("bare")])
    report = project.export(tmp_path / "out", "trl-preference")
    assert read_lines(tmp_path / "out") == [{"prompt": "Q", "chosen": "two", "rejected": "one"}]
    assert report["left_out"] == {
        "strengths of 'much better' pairs": 1,
        "ties and both-bad pairs": 1,
        "tasks without judgements": 1,
    }


def test_one_chat_makes_every_row_messages_with_arguments_as_objects(project, tmp_path):
    call = {"type": "function", "function": {"name": "f", "arguments": '{"n": 1}'}}
    calling = {"role": "assistant", "tool_calls": [call]}
    project.add([pair(choice="a"), {"prompt": [ASK], "chosen": [calling], "rejected": [RED]}])
    project.import_file(everything(tmp_path))
    report = project.export(tmp_path / "out", "trl-preference")
    plain, chat = read_lines(tmp_path / "out")
    assert plain["prompt"] == [{"role": "user", "content": "Q"}]
    assert plain["chosen"] == [{"role": "assistant", "content": "one"}]
    assert chat["chosen"][0]["tool_calls"][0]["function"]["arguments"] == {"n": 1}
    assert report["left_out"]["pairs with images, clips or episodes"] == 3
    assert report["left_out"]["mark judgements"] == 6
