"""A study on three copies. Its annotators are scripts."""

import random
import re

import prefdesk
from prefdesk.domain.roster import Member
from prefdesk.domain.rubric import Rubric, task_rubric_name
from prefdesk.domain.study.rubric_review import RubricSubmission
from prefdesk.domain.study.teaching import PracticeResult
from prefdesk.labeling.batches.changes import change_batch, draft_batch, save_batch
from prefdesk.labeling.members import change_members
from prefdesk.labeling.session import LabelSession
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import return_work
from prefdesk.study.feedback.threads import flag_item
from prefdesk.study.rubrics.reviewing import accept, decline, save_version
from prefdesk.study.rubrics.submissions import submitted_rubrics
from prefdesk.study.rubrics.submitting import submit
from support.data import kind_pairs, kindness, pair
from support.reports import written_page

ANNOTATORS = ("xanthe", "quillon")


def answer_all(store, name):
    session = LabelSession(store, name, random.Random(0))
    while session.current:
        a, b = (kindness(side.reply) for side in session.current.sides)
        session.answer("a_better" if a > b else "b_better")


def test_work_done_apart_is_reported_whole_and_without_names(project, store, tmp_path):
    project.add(kind_pairs(14, labelled=False))
    project.settings(repeat_every=0, guidelines="Prefer the kind reply.")
    change_members(store, [Member(name="wombat", role="lead", share=0)])
    change_members(store, [Member(name=name) for name in ANNOTATORS])
    shared = tmp_path / "shared"
    shared.mkdir()

    def apart(work):
        project.sync(shared)
        copies = [prefdesk.open_project(tmp_path / name, create=True) for name in ANNOTATORS]
        for copy in copies:
            copy.sync(shared)
        for name, copy in zip(ANNOTATORS, copies, strict=True):
            with Store(copy.folder) as own:
                work(own, name)
        for copy in copies:
            copy.sync(shared)
            copy.close()
        project.sync(shared)

    def write_rubric(own, name):
        task_data = next(own.all_task_data())
        task = task_data.task.id
        criteria = [{"id": "c1", "text": f"A secret of {name}"}]
        rubric = Rubric.parse(
            {"rubric": task_rubric_name(task), "task": task, "criteria": criteria}
        )
        submit(own, RubricSubmission(by=name, task=task, rubric=rubric, seconds=3600))
        flag_item(own, name, task, list(task_data.by_id), "question", "A secret question")

    pilot = draft_batch(store, "Xanthe’s pilot", "wombat", size=6, overlap=2, is_pilot=True)
    save_batch(store, pilot)
    apart(answer_all)
    change_batch(store, "Xanthe’s pilot", "wombat", state="closed")
    project.settings(guidelines="Prefer the kind reply.\nIgnore length.")
    save_batch(store, draft_batch(store, "Main", "wombat", overlap=2))
    apart(answer_all)
    apart(write_rubric)
    by_author = {each.event.by: each for each in submitted_rubrics(store)}
    accept(store, by_author["xanthe"], "wombat")
    decline(store, by_author["quillon"], "wombat", "returned", "A secret comment")
    main = store.batches().named("Main").id
    task_data = next(t for t in store.all_task_data() if t.judgements[0].batch == main)
    return_work(store, task_data.task.id, task_data.judgements[0], "wombat", "A secret remark")

    assert not re.findall("(?i)xanthe|quillon|wombat|secret", written_page(project).source)
    page = written_page(project, names=True)
    assert {name: cells[1:7] for name, cells in page.rows("Batches").items()} == {
        "Xanthe’s pilot (kept out of training)": [
            "closed",
            "6",
            "2",
            "2",
            "12",
            "Preferences, 6 pairs",
        ],
        "Main": ["open", "8", "2", "2", "15", "Preferences, 7 pairs"],
    }
    assert [cells[1] for cells in page.rows("Form and guidelines").values()] == ["12", "15"]
    assert page.rows("Rubrics") == {"quillon": ["1", "0", "1"], "xanthe": ["1", "1", "0"]}
    assert page.facts("Rubrics")["Tasks that have one"] == "1"
    assert page.rows("Teaching and feedback") == {"A question": ["2", "2"]}
    assert {why: cells[0] for why, cells in page.rows("Exclusions").items()} == {
        "Retracted, undone or returned": "1 label",
        "Given in a pilot": "12 labels",
    }
    hours = project.report(names=True)["annotators"]
    assert [(row["annotator"], row["other_hours"]) for row in hours] == [
        ("quillon", 1),
        ("wombat", None),
        ("xanthe", 1),
    ]


def test_practice_has_each_annotators_first_and_best_score(project, store):
    change_members(store, [Member(name="lead", role="lead"), Member(name="ann"), Member(name="bo")])
    store.events.add(
        PracticeResult(by="ann", round=number, score=score, items=10, pass_mark=80)
        for number, score in ((1, 0.5), (2, 0.9))
    )
    assert written_page(project, names=True).rows("Teaching and feedback") == {
        "ann": ["passed", "2", "50%", "90%"],
        "bo": ["not started", "0", "–", "–"],
    }


def test_extra_questions_count_their_choices_and_quote_no_free_text(project):
    questions = [
        {"id": "hard", "text": "How hard?", "choices": ["Easy", "Hard"], "required": True},
        {"id": "why", "text": "Why?", "kind": "text"},
    ]
    project.settings(questions=questions, ties=False)
    common = {"kind": "response", "shown": ["x", "y"], "origin": "person", "by": "ann"}
    answers = [{"question": "hard", "choices": ["Hard"]}, {"question": "why", "text": "A secret"}]
    project.add([pair() | {"judgements": [common | each for each in answers]}])
    page = written_page(project)
    assert page.rows("Labels", "How hard?") == {"Easy": ["0"], "Hard": ["1"]}
    assert page.rows("Labels", "Why?") == {"(free text)": ["1"]}
    form = page.facts("Form and guidelines")
    assert form["Extra questions"] == "How hard? (one of: Easy, Hard; required) Why? (free text)"
    assert form["Ties"] == "no" and "secret" not in page.source


def test_a_project_that_ran_no_study_has_none_of_its_sections(project):
    project.add([pair(choice="a")])
    assert (
        not {"Batches", "Teaching and feedback", "Exclusions"}
        & written_page(project).sections.keys()
    )


def test_a_leads_own_version_has_its_author_and_counts_as_unreviewed(project, store):
    rubric = Rubric.parse({"rubric": "style", "criteria": [{"id": "c1", "text": "Is clear"}]})
    save_version(store, rubric, "wombat")
    page = written_page(project)
    ((author, counts),) = page.rows("Rubrics", "Submitted rubrics").items()
    assert counts == ["1", "1"] and "Used without review" in page.text("Rubrics")
    assert f"Written by {author}." in page.text("Rubrics") and "wombat" not in page.source
