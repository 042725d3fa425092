"""The fields that `show` names: which they are, how they read, and finding words in them."""

import pytest

from prefdesk.domain.task import Task, Trajectory
from prefdesk.labeling.evidence.fields import WITHHELD, shown_fields
from prefdesk.labeling.evidence.markdown import as_markdown
from prefdesk.labeling.evidence.matching import find_words

TEXTS = [
    "The bridge opened on 3 May 1932. J. R. Okoro designed its two towers.\nThe toll is low.",
    "The old ferry closed when the bridge opened. 大桥于一九三二年通车。渡轮随后停运。",
]


def fields(meta, show, **details):
    sides = [
        Trajectory("t", {"text": "a"}, ({"model": "Lynx-7b", "meta": {"score": 9}},)),
        Trajectory("t", {"text": "b"}, ({"model": "base"},)),
    ]
    return shown_fields(Task("Q", details=({"meta": meta} | details,)), sides, show)


def test_only_the_tasks_named_fields_show_in_the_order_given():
    meta = {"a": 0, "b": {"c": False, "d": 2}, "b.d": 3, "empty": [], "other": "x"}
    shown = fields(meta, ["reference", "b.c", "b.d", "a", "empty", "score", "a.b"], reference="R")
    assert list(shown.items()) == [("reference", "R"), ("b.c", False), ("b.d", 3), ("a", 0)]
    assert fields(meta, [], reference="R") == {}


def test_models_and_votes_inside_a_field_are_withheld():
    info = {
        "text": "lynx-7b camped at the base.",
        "left": "base",
        "runs": [{"humanVotes": [1, 2], "model_a": "Other", "lynx-7b": 0.9}],
    }
    runs = [{"humanVotes": WITHHELD, "model_a": WITHHELD, WITHHELD: WITHHELD}]
    shown = {"text": f"{WITHHELD} camped at the base.", "left": WITHHELD, "runs": runs}
    assert fields({"info": info}, ["info"]) == {"info": shown}
    assert fields({"car": {"model": "Coupé"}}, ["car.model"]) == {"car.model": "Coupé"}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (["red", 2, None], "- red\n- 2\n- null"),
        ([["Owls", "Owls\n\nThey hoot.", "They hunt."]], "**[1] Owls**\nThey hoot. They hunt."),
        ([["Owls", ["They hoot.", "They hunt."]]], "**[1] Owls**\nThey hoot. They hunt."),
        ([["a", "b"], [1, 2]], "**[1]** a, b\n\n**[2]** 1, 2"),
        ([{"url": "u", "text": "Hoot.", "title": "Owls"}], "**[1] Owls**\nHoot.\n**url:** u"),
        ({"tags": ["a", "b"], "size": {"w": 1}}, "**tags:** a, b\n\n**size**\n**w:** 1"),
    ],
)
def test_lists_and_objects_read_as_prose(value, text):
    assert as_markdown(value) == text


@pytest.mark.parametrize(
    ("words", "exact", "found"),
    [
        ("**Bridge,  opened**", True, ["bridge opened"] * 2),
        ("通车", True, ["通车"]),
        ("It was opened on May 3, 1932", False, ["The bridge opened on 3 May 1932."]),
        ("The tower's design is by Okoro", False, ["J. R. Okoro designed its two towers."]),
        ("渡轮停运", False, ["渡轮随后停运。"]),
        ("193", False, []),
        ("The moon is made of cheese", False, []),
        (" … ", False, []),
    ],
)
def test_words_are_found_as_they_stand_or_by_the_closest_sentence(words, exact, found):
    result = find_words(words, TEXTS)
    assert result.exact == exact
    assert [TEXTS[each.text][each.start : each.end] for each in result.matches] == found


def test_the_command_sets_the_fields_and_warns_of_doubtful_ones(project, cli):
    project.add([{"prompt": "Q", "meta": {"passages": ["p"], "winner": "a"}}])
    warned = cli("settings", project.folder, "--set", "show=passages, winner,pasages").stderr
    assert project.settings()["show"] == ["passages", "winner", "pasages"]
    assert "“winner” may tell" in warned and "did you mean 'passages'" in warned
    assert len(warned.splitlines()) == 2


def test_short_passages_are_numbered_too():
    assert as_markdown(["It opened.", "It closed"]) == "**[1]** It opened.\n\n**[2]** It closed"
