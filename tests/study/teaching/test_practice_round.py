import random

import pytest

from prefdesk.domain.judgement import Preference
from prefdesk.domain.task import Task
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.gold import gold_from_answer
from prefdesk.labeling.progress import tally
from prefdesk.labeling.session import LabelSession
from prefdesk.labeling.teaching.round import PracticeRound
from prefdesk.store.store import Store
from prefdesk.study.teaching.editing import change_rules, let_through, remove_item, teach_item
from prefdesk.study.teaching.practice import PracticeRecord
from prefdesk.study.teaching.syllabus import Syllabus
from prefdesk.sync.exchange import sync
from support.data import pair
from support.erasing import SECRET, erase
from support.teaching import make_team, practise, sides_of, teach
from support.team import add, content


@pytest.fixture(autouse=True)
def team(store):
    make_team(store)


@pytest.fixture
def other(store, tmp_path):
    """A second copy. `other.meet()` syncs both."""
    (tmp_path / "share").mkdir()
    with Store(tmp_path / "other", create=True) as copy:
        copy.meet = lambda: [sync(each, tmp_path / "share") for each in (store, copy, store)]
        copy.meet()
        yield copy


def gate(store, *prompts, **rules):
    taught = [teach(store, prompt) for prompt in prompts]
    change_rules(store, "lead", {"mode": "required"} | rules)
    return taught


def work_of(store, name):
    session = LabelSession(store, name, random.Random(0))
    prompts = []
    while session.current:
        prompts.append(session.current.task.steps[0].text)
        session.answer("a_better")
    return sorted(prompts)


def state(store, name):
    return PracticeRecord(store).standing(name).state


def make_gold(store, prompt):
    a, b = sides_of(store, prompt)
    gold_from_answer(store, Task(prompt).id, Preference(a=a, b=b, choice="a"), "lead")


def test_a_required_round_holds_work_back_until_a_pass_and_makes_no_label(store):
    gate(store, "Q0", "Q1")
    teach(store, "Q2", "example")
    before = content(store)
    assert work_of(store, "ann") == []
    assert practise(store, "ANN", "ab").standing.state == "not passed"
    assert work_of(store, "ann") == []
    assert practise(store, "ann", "aa").standing.state == "passed"
    assert content(store) == before
    assert tally(store, "ann").total == 3
    assert (work_of(store, "ann"), work_of(store, "bo")) == (["Q3", "Q4", "Q5"], [])


def test_a_closed_or_optional_round_holds_nobody_back(store):
    teach(store, "Q0")
    assert PracticeRound(store, "ann").current is None
    assert PracticeRound(store, "lead").current is not None
    assert len(work_of(store, "ann")) == 5
    change_rules(store, "lead", {"mode": "optional"})
    assert PracticeRound(store, "bo").current is not None
    assert len(work_of(store, "bo")) == 5


def test_a_round_without_items_cannot_be_opened_and_locks_nobody_out(store):
    with pytest.raises(BadInput, match="Add a practice item"):
        change_rules(store, "lead", {"mode": "required"})
    (taught,) = gate(store, "Q0")
    remove_item(store, "lead", taught)
    assert work_of(store, "ann") == ["Q1", "Q2", "Q3", "Q4", "Q5"]


def test_tries_run_out_and_a_lead_lets_someone_through(store):
    gate(store, "Q0", tries=2)
    practice = practise(store, "ann", "bb")
    assert (practice.standing.state, practice.current) == ("out of tries", None)
    let_through(store, "lead", " Ann")
    assert LabelSession(store, "ann").current
    let_through(store, "lead", "ann", is_granted=False)
    assert not LabelSession(store, "ann").current
    with pytest.raises(BadInput, match="not on the roster"):
        let_through(store, "lead", "anne")


def test_a_retry_asks_unseen_items_first_and_a_round_goes_on_where_it_was_left(store):
    taught = gate(store, "Q0", "Q1", "Q2", round_size=2)
    practise(store, "ann", "b")
    assert PracticeRound(store, "ann").left == [taught[1]]
    assert practise(store, "ann", "b").left == [taught[2], taught[0]]


def test_a_pass_outlasts_a_higher_mark_and_a_lower_mark_passes_earlier_rounds(store):
    gate(store, "Q0", "Q1", "Q2", pass_mark=66)
    practise(store, "ann", "aab")
    practise(store, "bo", "abb")
    teach(store, "Q3")
    change_rules(store, "lead", {"pass_mark": 100})
    assert (state(store, "ann"), state(store, "bo")) == ("passed", "not passed")
    change_rules(store, "lead", {"pass_mark": 33})
    assert state(store, "bo") == "passed"


def test_removing_the_last_open_item_finishes_the_round(store):
    taught = gate(store, "Q0", "Q1")
    practice = practise(store, "ann", "a")
    remove_item(store, "lead", taught[1])
    with pytest.raises(PrefdeskError, match="not counted"):
        practice.answer(taught[1], Annotation(), 1)
    assert state(store, "ann") == "passed"


def test_the_item_on_show_goes_once_its_answer_is_taught(store):
    session = LabelSession(store, "ann")
    prompt = session.current.task.steps[0].text
    teach(store, prompt, "example")
    assert session.refresh() and session.current.task.steps[0].text != prompt


def test_gold_test_and_unexplained_items_are_refused(store):
    make_gold(store, "Q0")
    add(store, pair("Held out") | {"split": "test"})
    for prompt, why, problem in (
        ("Q0", "w", "gold"),
        ("Held out", "w", "held out"),
        ("Q1", " ", "why"),
    ):
        with pytest.raises(BadInput, match=problem):
            teach(store, prompt, "example", why)
    assert Syllabus(store).items == []


def test_only_items_that_share_the_answer_leave_the_queue(store):
    replies = [{"text": text} for text in "xyz"]
    add(store, {"prompt": "Three", "trajectories": replies, "split": "train"})
    x, y, _ = sides_of(store, "Three")
    right = Preference(a=x, b=y, choice="a")
    teach_item(store, "lead", Task("Three").id, (x, y), [right], "why", "example")
    assert work_of(store, "ann").count("Three") == 2


def test_an_item_made_gold_and_an_example_apart_is_neither_shown_nor_asked(store, other):
    teach(store, "Q0", "example")
    for prompt in ("Q0", "Q1"):
        make_gold(other, prompt)
    other.meet()
    assert Syllabus(store).examples == Syllabus(other).examples == []
    for name in ("ann", "bo"):
        assert work_of(store, name) == ["Q1", "Q2", "Q3", "Q4", "Q5"]


def test_changes_and_rounds_made_apart_all_hold(store, other):
    gate(store, "Q0", "Q1")
    other.meet()
    change_rules(store, "lead", {"pass_mark": 90})
    teach(store, "Q2")
    practise(store, "bo", "b")
    change_rules(other, "lead", {"tries": 1})
    teach(other, "Q3", "example")
    practise(other, "ann", "aa")
    other.meet()
    for record in (PracticeRecord(store), PracticeRecord(other)):
        assert (record.rules.pass_mark, record.rules.tries) == (90, 1)
        assert (len(record.syllabus.practice), len(record.syllabus.examples)) == (3, 1)
        assert [each.state for each in record.standings()] == ["passed", "started"]
    assert Syllabus(store).items == Syllabus(other).items


def test_erasing_a_task_erases_its_explanation_and_keeps_a_pass(store):
    teach(store, "Q0", why=SECRET)
    gate(store, "Q1")
    practise(store, "ann", "aa")
    erase(store, query="Q0")
    assert (len(Syllabus(store).items), state(store, "ann")) == (1, "passed")
    for path in store.folder.glob("project.db*"):
        assert SECRET.encode() not in path.read_bytes()
