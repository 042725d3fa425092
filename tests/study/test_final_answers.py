import pytest

from prefdesk.domain.task import Task
from prefdesk.labeling.feedback.final_answers import AnswerIsFinal
from prefdesk.store.queries.shown_rulings import note_shown_rulings
from prefdesk.study.feedback.returns import return_work
from prefdesk.study.teaching.editing import change_rules
from support.feedback import SPAN, overrule, sitting, standing
from support.teaching import make_team, practise, sides_of, teach

TASK = Task("Q0").id


@pytest.fixture
def session(store):
    """Ann's, in which she has answered the only item."""
    make_team(store, 1)
    session = sitting(store)
    session.answer("a_better")
    return session


def show_ruling(store):
    note_shown_rulings(store, "ann", {"key": TASK}, {"key": overrule(store, TASK)})


def show_example(store):
    teach(store, "Q0", "example")


def show_practice(store):
    teach(store, "Q0")
    change_rules(store, "lead", {"mode": "optional"})
    practise(store, "ann", "a")


@pytest.mark.parametrize("show", [show_ruling, show_example, show_practice])
def test_an_answer_is_final_once_the_right_one_was_shown(store, session, show):
    given = standing(store, TASK)
    show(store)
    with pytest.raises(AnswerIsFinal):
        session.undo()
    session.open(TASK, sides_of(store, "Q0"))
    marked = session.current.annotation.marked((session.current.ids[0], SPAN), "bad")
    with pytest.raises(AnswerIsFinal):
        session.change(marked)
    for name in ("b_better", "skip"):
        with pytest.raises(AnswerIsFinal):
            session.answer(name)
    session.edit_draft(marked)
    session.commit_draft()
    assert standing(store, TASK) == given


def test_what_was_not_shown_gives_nothing_away_by_a_refusal(store, session):
    overrule(store, TASK)
    teach(store, "Q0")
    session.go(-1)
    session.answer("tie")
    assert [j.choice for j in standing(store, TASK)] == ["tie"]


def test_returned_work_is_answered_once_more(store, session):
    show_ruling(store)
    return_work(store, TASK, standing(store, TASK)[0], "lead", "Look again")
    session.refresh()
    session.answer("tie")
    session.go(-1)
    with pytest.raises(AnswerIsFinal):
        session.answer("b_better")
    assert [j.choice for j in standing(store, TASK)] == ["tie"]


def test_a_taught_item_that_was_not_answered_can_only_be_skipped(store, session):
    show_example(store)
    other = sitting(store, "bo")
    other.open(TASK, sides_of(store, "Q0"))
    with pytest.raises(AnswerIsFinal):
        other.answer("a_better")
    other.answer("skip")
    assert [j.kind for j in standing(store, TASK, "bo")] == ["skip"]
