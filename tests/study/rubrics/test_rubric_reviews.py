import random
from contextlib import ExitStack

import pytest

from prefdesk.domain.roster import Member
from prefdesk.domain.rubric import Criterion, Rubric
from prefdesk.domain.study.batch import BatchMade, BatchTask, batch_id
from prefdesk.domain.study.rubric_review import TrialGrade
from prefdesk.domain.task import Task
from prefdesk.errors import BadInput
from prefdesk.judges.drafting import draft_questions, task_questions
from prefdesk.labeling.members import change_members
from prefdesk.labeling.rubric_writing.requests import end_request, request_rubrics, rubrics_to_write
from prefdesk.labeling.rubric_writing.session import WritingSession
from prefdesk.labeling.rubric_writing.trial import RubricTrial
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.labeling.session import LabelSession
from prefdesk.store.integrity import find_damage
from prefdesk.store.store import Store
from prefdesk.study.feedback.news import unread_news
from prefdesk.study.rubrics.merging import merged_criteria
from prefdesk.study.rubrics.reviewing import accept, decline, save_version, withdraw_submission
from prefdesk.study.rubrics.submissions import as_accepted, submitted_rubrics, version_authors
from prefdesk.study.rubrics.submitting import submit_criterion
from prefdesk.study.teaching.editing import change_rules
from prefdesk.sync.exchange import sync
from prefdesk.targets.labels import LabelFilter, all_labels
from support.data import pair
from support.erasing import SECRET, erase
from support.teaching import make_team, practise, teach
from support.team import add

TASKS = [Task(f"Q{n}").id for n in range(12)]
TASK = TASKS[3]


@pytest.fixture
def copies(tmp_path):
    """Those of lea, ann and bo, and a function that syncs them. max is a lead too."""
    (tmp_path / "share").mkdir()
    with ExitStack() as opened:
        stores = [opened.enter_context(Store(tmp_path / n, create=True)) for n in "lab"]
        add(stores[0], *(pair(f"Q{n}") for n in range(12)))
        leads = [Member(name=name, role="lead", share=0) for name in ("lea", "max")]
        change_members(stores[0], [*leads, Member(name="ann"), Member(name="bo")])

        def meet():
            for store in stores * 2:
                sync(store, tmp_path / "share")

        meet()
        yield *stores, meet


def write(store, author, *criteria, task=TASK, grades=()):
    """Each criterion is a text or its fields. `grades` has the first one's, for "one" and "two"."""
    session = WritingSession(store, author, {})
    session.write(task)
    fields = [{"text": c} if isinstance(c, str) else c for c in criteria]
    fields = [{"id": f"c{n}"} | c for n, c in enumerate(fields, 1)]
    session.edit(session.draft.fields | {"criteria": fields}, "")
    sides = store.task_data(task).trajectories
    given = zip(sides, grades, strict=False)
    session.grade([TrialGrade(on=side.id, criterion="c1", value=value) for side, value in given])
    session.submit()
    return submitted_rubrics(store, task)[-1]


def in_use(store, task=TASK):
    return [c.text for rubric in rubrics_for(store, ())(task) for c in rubric.criteria]


def states(store):
    return [(each.event.by, each.state) for each in submitted_rubrics(store)]


def targets(store):
    labels = all_labels(store, store.all_task_data(), LabelFilter(["person"], ["grades"]))
    return sorted(
        (labels.replies[e.label_target.first.side].body["text"], e.label_target.target)
        for e in labels.examples
    )


def test_a_rubric_is_returned_revised_and_accepted_and_only_then_used(copies):
    lea, ann, bo, meet = copies
    first = write(ann, "ann", "Says it as A does", grades=(1, 0))
    meet()
    assert (in_use(bo), lea.rubrics(), targets(lea)) == ([], [], [])
    assert [*unread_news(lea, "lea", is_lead=True).values()] == ["submitted rubric"]
    with pytest.raises(BadInput, match="Only a lead"):
        accept(bo, first, "bo")
    with pytest.raises(BadInput, match="in a comment"):
        decline(lea, first, "lea", "returned", " ")
    decline(lea, first, "lea", "returned", "Name no side")
    meet()
    assert [*unread_news(ann, "Ann", is_lead=False).values()] == ["returned rubric"]
    assert unread_news(bo, "bo", is_lead=False) == {}
    second = write(ann, "ann", "Gives one", grades=(1, 0))
    meet()
    with pytest.raises(BadInput, match="already been revised"):
        accept(lea, first, "lea")
    rubric = accept(lea, second, "lea")
    meet()
    for store in (lea, ann, bo):
        assert states(store) == [("ann", "revised"), ("ann", "accepted")]
        assert (in_use(store), targets(store)) == (["Gives one"], [("one", 1), ("two", 0)])
        assert {j.by for j in store.task_data(TASK).judgements} == {"ann"}
        assert find_damage(store) == []
    assert version_authors(submitted_rubrics(bo)) == {rubric.version: "by ann, accepted by lea"}


def test_a_pilots_trial_grades_stay_out_of_training(copies):
    lea, *_ = copies
    taken = BatchTask(by="lea", task=TASK, subject=batch_id("Pilot"))
    lea.events.add([BatchMade(by="lea", name="Pilot", subject=taken.subject, is_pilot=True), taken])
    accept(lea, write(lea, "ann", "Gives one", grades=(1, 0)), "lea")
    assert (len(lea.task_data(TASK).judgements), targets(lea)) == (2, [])


def test_a_grade_does_not_outlive_the_reviewers_rewording(copies):
    lea, *_ = copies
    submission = write(lea, "ann", "Gives one", grades=(1, 0))
    reworded = (Criterion(id="c1", text="Gives two"),)
    edited = as_accepted(lea, submission).model_copy(update={"criteria": reworded})
    accept(lea, submission, "lea", edited)
    (kept,) = submitted_rubrics(lea)
    assert (in_use(lea), targets(lea)) == (["Gives two"], [])
    assert kept.review.edited and kept.event.rubric.criteria[0].text == "Gives one"


def test_two_offline_edits_both_survive_with_their_own_grades(copies):
    lea, ann, bo, meet = copies
    write(ann, "ann", "Gives one", grades=(1, 0))
    write(bo, "bo", "Is short", "gives one.", grades=(0, 1))
    meet()
    for each in sorted(submitted_rubrics(lea), key=lambda each: each.event.by):
        accept(lea, each, "lea")
    meet()
    assert in_use(ann) == in_use(bo) == ["Gives one", "Is short"]
    asked = {(j.by, bo.criterion(j).text) for j in bo.task_data(TASK).judgements}
    assert asked == {("ann", "Gives one"), ("bo", "Is short")}
    short = {"id": lea.rubrics()[-1].criteria[1].id, "text": "Is short"}
    write(ann, "ann", {"text": "Gives one", "weight": 3}, short)
    write(bo, "bo", "Gives exactly one", short, {"id": "c9", "text": "Is kind"})
    meet()
    for each in submitted_rubrics(lea)[2:]:
        accept(lea, each, "lea")
    criteria = [(c.text, c.points) for c in lea.rubrics()[-1].criteria]
    assert criteria == [("Gives exactly one", 3), ("Is short", 1), ("Is kind", 1)]


def test_what_two_leads_accept_apart_comes_back_to_be_merged(copies):
    lea, other, _, meet = copies
    one, two = write(lea, "ann", "Gives one"), write(lea, "bo", "Is short")
    meet()
    accept(lea, one, "lea")
    accept(other, two, "max")
    meet()
    assert states(lea) == states(other)
    (left_out,) = [each for each in submitted_rubrics(lea) if each.needs_review]
    accept(lea, left_out, "lea")
    meet()
    assert sorted(in_use(other)) == ["Gives one", "Is short"]
    assert states(other) == [("ann", "accepted"), ("bo", "accepted")]


def test_an_imported_version_replaces_a_leads_own_and_asks_for_no_merge(store):
    save_version(store, Rubric(rubric="r", criteria=[Criterion(id="c", text="Old")]), "lea")
    add(store, {"rubric": "r", "criteria": [{"id": "c", "text": "New"}]})
    assert (len(store.rubrics()), states(store)) == (2, [("lea", "accepted")])


def test_a_draft_that_is_submitted_later_does_not_drop_a_single_criterion(copies):
    lea, *_ = copies
    session = WritingSession(lea, "ann", {})
    session.write(TASK)
    session.edit(session.draft.fields, "begun")
    session.keep()
    submit_criterion(lea, "ann", TASK, Criterion(id="x", text="Is short"))
    write(lea, "ann", "Gives one")
    for each in submitted_rubrics(lea):
        accept(lea, each, "lea")
    assert in_use(lea) == ["Is short", "Gives one"]


def test_decisions_made_apart_agree_and_store_each_grade_once(copies):
    lea, ann, other, meet = copies
    submission = write(ann, "ann", "Gives one", grades=(1, 0))
    meet()
    accept(lea, submission, "lea")
    accept(other, submission, "max")
    withdraw_submission(ann, submission, "ann")
    meet()
    for store in (lea, ann, other):
        assert (states(store), len(store.rubrics())) == ([("ann", "accepted")], 1)
        assert len(store.task_data(TASK).judgements) == 2


def test_a_revision_of_what_was_accepted_meanwhile_replaces_it(copies):
    lea, ann, _, meet = copies
    first = write(ann, "ann", "Gives one", "Is long")
    meet()
    accept(lea, first, "lea")
    write(ann, "ann", "Gives one", "Is short")
    meet()
    accept(lea, submitted_rubrics(lea)[-1], "lea")
    assert in_use(lea) == ["Gives one", "Is short"]


def test_no_merge_loses_a_criterion_that_someone_added_or_reworded():
    rng = random.Random(0)
    base = [Criterion(id=f"c{n}", text=f"base {n}") for n in range(1, 4)]

    def edit(who):
        choices = [[c, None, c.model_copy(update={"text": f"{who} {c.id}"})] for c in base]
        added = [Criterion(id=f"c{n}", text=f"{who} new {n}") for n in range(4, rng.randint(5, 7))]
        return [*filter(None, map(rng.choice, choices)), *added]

    for _ in range(300):
        one, other = edit("one"), edit("other")
        merged = merged_criteria(base, one, other, {c.id for c in base})
        expected = {c.text for c in (*one, *other) if c not in base or (c in one and c in other)}
        assert sorted(c.text for c in merged) == sorted(expected)
        assert len({c.id for c in merged}) == len(merged)


def test_single_criteria_wait_together_unless_review_is_off(copies):
    lea, *_ = copies
    session = LabelSession(lea, "ann")
    task = session.current.task.id
    assert not any(session.add_criterion(Criterion(id="x", text=text)) for text in "AB")
    assert (session.current.rubrics, states(lea)) == ([], [("ann", "revised"), ("ann", "waiting")])
    lea.change_project_settings({"review_rubrics": False})
    assert session.add_criterion(Criterion(id="x", text="C"))
    assert in_use(lea, task) == ["A", "B", "C"]
    save_version(lea, lea.rubrics()[-1].retired(), "lea")
    session.refresh()
    assert (in_use(lea, task), session.current.rubrics) == ([], [])
    session.add_criterion(Criterion(id="x", text="D"))
    assert in_use(lea, task) == ["D"]


def test_requested_tasks_are_dealt_once_and_a_skip_or_a_rejection_passes_one_on(copies):
    lea, ann, bo, meet = copies
    request = request_rubrics(lea, "lea", TASKS)
    meet()

    def owed(store, name):
        return [task for _, task in rubrics_to_write(store, name)]

    hers, his = owed(ann, "ann"), owed(bo, "bo")
    assert sorted(hers + his) == sorted(TASKS) and owed(lea, "lea") == []
    session = WritingSession(ann, "ann", {})
    session.write_next()
    session.skip()
    rejected, withdrawn, _ = (write(ann, "ann", "A", task=task) for task in hers[1:4])
    withdraw_submission(ann, withdrawn, "ann")
    meet()
    decline(lea, rejected, "lea", "rejected", "")
    meet()
    assert owed(ann, "ann") == [hers[2], *hers[4:]]
    assert set(owed(bo, "bo")) == {*his, *hers[:2]}
    end_request(lea, "lea", request.id)
    assert owed(lea, "bo") == []


def test_erasing_a_task_erases_its_submissions_comments_and_drafts(copies):
    lea, ann, bo, meet = copies
    request_rubrics(lea, "lea", [TASK], writers=2)
    submission = write(ann, "ann", SECRET)
    meet()
    decline(lea, submission, "lea", "returned", SECRET)
    session = WritingSession(bo, "bo", {})
    session.write_next()
    session.edit(session.draft.fields, SECRET)
    session.keep()
    erase(lea, query="Q3")
    meet()
    assert session.is_task_gone and rubrics_to_write(bo, "bo") == []
    for store in (lea, ann, bo):
        assert all(SECRET.encode() not in p.read_bytes() for p in store.folder.glob("project.db*"))


def test_a_trial_says_what_separates_repeats_and_contradicts_the_authors_own_preference(store):
    line = pair(choice="a", by="ann", origin="person")
    line["trajectories"].append({"id": "z", "text": "three"})
    against = line["judgements"][0] | {"choice": "b", "note": SECRET}
    line["judgements"] += [against | {"by": "bo"}, against | {"meta": {"ruling": True}}]
    add(store, line)
    (task_data,) = store.all_task_data()
    sides = [side.id for side in task_data.trajectories]
    given = {
        "Is right": (1, 0, 0),
        "Is polite": (1, 1, 1),
        "Has a source": (1, 0, 0),
        "Is rude": (1, 0, 1),
        "is polite.": (),
    }
    criteria = [Criterion(id=t, text=t, weight=-5 if t == "Is rude" else 1) for t in given]
    grades = [
        TrialGrade(on=side, criterion=text, value=value)
        for text, values in given.items()
        for side, value in zip(sides, values, strict=False)
    ]

    def found(criteria):
        trial = RubricTrial(task_data, "Ann", sides)
        findings = trial.findings(trial.grading(Rubric(rubric="r", criteria=criteria), grades))
        return [(each.criterion and each.criterion.text, each.kind) for each in findings]

    assert found(criteria) == [
        ("Is right", "separates"),
        ("Is polite", "same"),
        ("Has a source", "separates"),
        ("Has a source", "repeats"),
        ("Is rude", "separates"),
        ("Is rude", "contradicts"),
        ("is polite.", "repeats"),
    ]
    wholes = [found(criteria[:4])[0], found(criteria[:1])[0], found(criteria[1:2])[0]]
    assert wholes == [(None, "contradicts"), (None, "agrees"), (None, "same")]
    questions = task_questions(store, task_data.task.id, "ann")
    assert "one" in dict(questions[0].texts)["preferred"] and SECRET not in str(questions)
    assert draft_questions(store, 10, "cy") == []


def test_a_required_practice_round_holds_back_requests_for_rubrics(tmp_path):
    with Store(tmp_path / "taught", create=True) as store:
        make_team(store)
        teach(store, "Q0")
        change_rules(store, "lead", {"mode": "required"})
        request = request_rubrics(store, "lead", [Task("Q1").id], ["ann"])
        assert rubrics_to_write(store, "ann") == []
        practise(store, "ann", "a")
        assert rubrics_to_write(store, "ann") == [(request, Task("Q1").id)]
