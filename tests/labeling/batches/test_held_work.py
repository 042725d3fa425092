import pytest

from prefdesk.domain.task import Task
from prefdesk.errors import BadInput
from prefdesk.labeling.batches.changes import change_batch
from prefdesk.labeling.rubric_writing.requests import end_request, request_rubrics, rubrics_to_write
from prefdesk.study.feedback.returns import return_work
from prefdesk.study.teaching.editing import change_rules, let_through
from support.batches import make
from support.feedback import SPAN, answer_with_mark, sitting
from support.teaching import make_team, teach


def test_rubrics_to_write_follow_their_task_s_batch(study):
    (task,) = make(study, "first", 1)
    (other,) = make(study, "second", 1)
    request = request_rubrics(study, "lead", [task, other], ["ann"])

    def owed():
        return [each for _, each in rubrics_to_write(study, "ann")]

    for state, wanted in (("paused", [other]), ("open", [task, other]), ("closed", [other])):
        change_batch(study, "first", "lead", state=state)
        assert owed() == wanted
    end_request(study, "lead", request.id)
    request_rubrics(study, "lead", [task], ["ann"])
    assert owed() == [task]


def test_returned_work_waits_for_a_required_pass_with_its_draft(store):
    make_team(store)
    task, verdict = answer_with_mark(store)
    return_work(store, task, verdict, "lead", "Look again")
    session = sitting(store)
    session.change(session.current.annotation.marked((verdict.b, SPAN), "good"))
    draft = session.current.annotation
    teach(store, next(f"Q{n}" for n in range(2) if Task(f"Q{n}").id != task))
    change_rules(store, "lead", {"mode": "required"})
    session.refresh()
    session.save_drafts()
    later = sitting(store)
    assert session.current is None and later.current is None
    with pytest.raises(BadInput, match="practice"):
        later.open(task, verdict.shown)
    let_through(store, "lead", "ann")
    later.refresh()
    assert later.current.task.id == task
    assert later.current.annotation.region_refs == draft.region_refs
