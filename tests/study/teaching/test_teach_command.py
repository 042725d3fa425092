from functools import partial

import pytest

from prefdesk.domain.judgement import Preference
from prefdesk.domain.task import Task
from prefdesk.labeling.writer import stamp
from support.teaching import make_team, practise, sides_of
from support.team import add


@pytest.fixture
def teach(cli, store):
    make_team(store)
    return partial(cli, "teach", store.folder, "--annotator", "lead")


def test_a_round_is_set_up_and_followed(teach, store):
    teach("--practice", Task("Q0").id, "--sides", "2,1", "--answer", "b_better", "--why", "B is")
    teach("--mode", "required", "--pass-mark", 90, "--tries", 1)
    practise(store, "ann", "b")
    practise(store, "bo", "a")
    found = teach("--json").json
    (item,) = found["items"]
    assert (item["answer"], item["first_scores"]) == ("B better", [1, 0])
    assert tuple(item["shown"]) == sides_of(store, "Q0")[::-1]
    states = [(person["state"], person["may_label"]) for person in found["people"]]
    assert states == [("passed", True), ("out of tries", False)]
    assert "bo   let through, best 0% in 1 round" in teach("--let-through", "bo").output
    assert teach("--remove", Task("Q0").id, "--json").json["items"] == []


def test_an_example_takes_the_leads_answer_with_the_letters_of_its_note(teach, store):
    a, b = sides_of(store, "Q1")
    own = Preference(a=b, b=a, choice="b", shown=(b, a), note="B is right", **stamp("lead", None))
    store.add_label(Task("Q1").id, own)
    (item,) = teach("--example", Task("Q1").id, "--json").json["items"]
    assert (item["shown"], item["answer"], item["why"]) == ([b, a], "B better", "B is right")


def test_a_ranking_and_bad_input(teach, store):
    add(store, {"prompt": "R", "trajectories": [{"text": t} for t in "xyz"], "split": "train"})
    example = partial(teach, "--example", Task("R").id, "--why", "w")
    assert "--sides" in example("--answer", "tie", status=1).output
    assert "from 1 to 3" in example("--sides", "1,4", status=1).output
    assert "--answer" in example("--sides", "1,2", status=1).output
    assert "each side once" in example("--sides", "1,2,3", "--answer", "A>B", status=1).output
    assert "no task" in teach("--practice", "nothing", status=1).output
    assert "Ranked B > A = C" in example("--sides", "1,2,3", "--answer", "b > a=c").output
