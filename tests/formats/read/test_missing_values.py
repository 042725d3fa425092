"""Texts such as `nan`, which stand for a missing value."""

import pytest

from prefdesk import PrefdeskError
from support.data import write_lines
from support.imports import judgements_in, winners, words, write_csv

GOOD, BAD = "Water it daily.", "Freeze it."
RIGHT = [(GOOD, BAD)]


@pytest.fixture
def read(project, tmp_path):
    return lambda *rows, **how: project.import_file(write_lines(tmp_path / "f", rows), **how)


def replies(project):
    return sorted(words(each) for task in project.tasks() for each in task["trajectories"])


def pair(prompt, chosen=GOOD, rejected=BAD):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def said(text):
    return [{"role": "assistant", "content": text}]


def test_a_missing_reply_goes_with_its_labels_and_its_only_rival(project, read):
    report = read(
        pair("P"),
        pair("Q", chosen="nan"),
        pair("R", rejected="<NA>"),
        pair("S", said("nan"), said(BAD)),
        {"prompt": "T", "completion": "nan", "label": True},
    )
    assert winners(project) == RIGHT and replies(project) == [BAD, GOOD]
    assert report["left_out"]["replies that are missing, with their labels"] == 4
    assert "--values nan=text" in str(report["notes"])


@pytest.mark.parametrize(
    "rows",
    [
        [["prompt", "response", "score"], ["Q", GOOD, 4], ["Q", "nan", 5], ["Q", BAD, 1]],
        [["prompt", "responses", "scores"], ["Q", f"[{GOOD!r}, nan, {BAD!r}]", "[4, 5, 1]"]],
        [
            ["prompt", *(f"{name}_{n}" for n in (1, 2, 3) for name in ("response", "rank"))],
            ["Q", GOOD, 2, "nan", 1, BAD, 3],
        ],
    ],
)
def test_the_other_replies_keep_their_order(project, tmp_path, rows):
    project.import_file(write_csv(tmp_path / "f.csv", rows))
    assert winners(project) == RIGHT and replies(project) == [BAD, GOOD]


def test_a_missing_value_is_no_part_of_a_prompt_and_no_name(project, read):
    blank = dict.fromkeys(("input", "system", "context", "reference", "annotator"), "nan")
    read({"instruction": "Q", "chosen": GOOD, "rejected": BAD} | blank)
    (task,) = project.tasks()
    assert task["prompt"] == "Q" and not task.get("reference")
    assert judgements_in(project, "by") == [("preference", GOOD, BAD, "a", None)]
    with pytest.raises(PrefdeskError, match=r"prompt is missing.*'prompt' holds 'nan'"):
        read(pair("nan"))


@pytest.mark.parametrize(("meaning", "kept"), [("text", [("NaN", BAD)]), ("missing", [])])
def test_what_a_model_may_have_said_is_asked_about(project, read, meaning, kept):
    rows = pair("P"), pair("What is 0/0?", chosen="NaN")
    with pytest.raises(PrefdeskError, match=r"--values nan=missing.*--values nan=text"):
        read(*rows, skip_bad=True)
    read(*rows, values={"nan": meaning})
    assert winners(project) == kept + RIGHT


def test_an_everyday_word_stays_a_reply_and_is_pointed_out(project, read):
    assert "--values none=missing" in str(read(pair("Q", rejected="None"))["notes"])
    assert winners(project) == [(GOOD, "None")]


def test_real_text_is_no_vote_and_the_exchange_format_is_taken_at_its_word(project, read):
    read({"prompt": "Q", "completion": "nan", "label": "nan"}, values={"nan": "text"})
    read({"prompt": "R", "trajectories": [{"text": "nan"}]}, earlier="keep")
    assert replies(project) == ["nan", "nan"] and not judgements_in(project)
