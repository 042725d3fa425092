import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from prefdesk.domain.roster import Member
from prefdesk.labeling.members import change_members
from prefdesk.labeling.rubrics import rubrics_for
from prefdesk.study.rubrics.submissions import submitted_rubrics
from prefdesk_app.pages.rubrics.drafting import DraftDialog
from prefdesk_app.pages.rubrics.writing.request_dialog import RubricRequestDialog
from support.data import pair
from support.erasing import erase
from support.servers import scripted_server


@pytest.fixture
def workspace(store, label):
    """The window is ann's."""
    team = [Member(name="lea", role="lead", share=0), Member(name="ann")]
    change_members(store, [*team, Member(name="bo", share=0)])
    return label(pair("Q1"), pair("Q2"), active=False).window().workspace


def words(widget):
    QTest.qWait(1)
    return "\n".join(each.text() for each in widget.findChildren(QLabel) if each.isVisible())


def become(workspace, name):
    workspace._change_annotator(name)
    workspace._refresh()


def inbox(workspace, press):
    become(workspace, "lea")
    press("Ctrl+7")
    return workspace.study.show_tab("Inbox").browser


def test_a_rubric_is_written_tried_returned_revised_edited_and_accepted(workspace, store, press):
    press("2", "Left")
    shown = workspace.label.session.current
    press("Ctrl+Shift+K")
    page = workspace.rubric_writing
    assert workspace.page is page and tuple(s.id for s in page.view.stage.sides) == shown.ids
    press("Ctrl+Return")
    assert "Criterion 1: Say what" in page.problem.text()
    QTest.keyClicks(page.editor.form.text, "Says <b>1</b>")
    page.view.grid.setFocus()
    press("N", "Y", "Esc")
    assert "Contradicts your preference for A over B." in words(page)
    press("Esc")
    assert workspace.page is workspace.label
    press("Ctrl+Shift+K")
    assert page.editor.form.text.text() == "Says <b>1</b>" and len(page.session.draft.grades) == 2
    press("Ctrl+Return")
    assert workspace.page is workspace.label and not workspace.label.session.current.rubrics

    become(workspace, "bo")
    press("Ctrl+8")
    assert not workspace.my_work.browser.list.entries
    review = inbox(workspace, press).current
    assert "Contradicts the author’s preference" in words(review)
    assert "Not tried" not in words(review)
    review.send_back.click()
    assert "in a comment" in review.problem.text()
    QTest.keyClicks(review.comment, "Check the grades")
    review.send_back.click()

    become(workspace, "ann")
    press("Ctrl+8")
    own = workspace.my_work.browser.current
    assert "Check the grades" in words(own)
    own.revise.click()
    assert page.comment.text() == "lea: Check the grades"
    page.view.grid.setFocus()
    press("Y", "N", "Ctrl+Return")
    assert workspace.page is workspace.my_work

    inbox(workspace, press).current.edit.click()
    QTest.keyClicks(page.editor.form.weight, "3")
    page.submit.click()
    (rubric,) = rubrics_for(store, ())(shown.task.id)
    assert rubric.criteria[0].points == 3
    grades = {j.on: j.value for j in store.task_data(shown.task.id).judgements if j.kind == "grade"}
    assert grades == dict(zip(shown.ids, (1, 0), strict=True))
    press("Ctrl+3")
    listed = workspace.rubrics.task_rubrics
    assert listed.version.currentText() == "Version 1 by ann, edited and accepted by lea"
    listed.use.click()
    assert rubrics_for(store, ())(shown.task.id) == []
    listed.use.click()
    assert rubrics_for(store, ())(shown.task.id)[0].criteria == rubric.criteria


def test_requested_rubrics_follow_each_other_from_templates(workspace, store, press, until):
    become(workspace, "lea")
    press("Ctrl+3")
    workspace.rubrics.ask.click()
    dialog = workspace.rubrics.findChild(RubricRequestDialog)
    dialog.people.setText("bob")
    dialog.accept()
    until(lambda: "not on the roster" in dialog.problem.text())
    dialog.people.setText("bo")
    dialog.instructions.setPlainText("Be specific")
    done = []
    dialog.requested.connect(done.append)
    dialog.accept()
    until(lambda: done and workspace.isActiveWindow())
    become(workspace, "bo")
    assert "a rubric for 2 tasks" in words(workspace.label)
    workspace.label.empty.write.click()
    page = workspace.rubric_writing
    for left in ("2 tasks", "1 task"):
        assert page.about.text() == f"{left} left. Be specific"
        page.template.click()
        page.templates.actions()[0].trigger()
        page.templates.close()
        page.submit.click()
    found = submitted_rubrics(store)
    assert workspace.page is workspace.label and not workspace.label.empty.write.isVisible()
    assert len({each.event.task for each in found}) == 2 and len(found[0].event.rubric.criteria) > 2
    assert "Not tried on the replies" in words(inbox(workspace, press).current)


def test_a_project_rubric_is_proposed_and_put_to_use(workspace, store, press):
    press("Ctrl+3")
    workspace.read_only_rubrics.propose.click()
    page = workspace.rubric_writing
    QTest.keyClicks(page.editor.name, "Tone")
    QTest.keyClicks(page.editor.form.text, "Is kind")
    assert len(page.view.grid.cells) == 2
    press("Ctrl+Return")
    assert store.project_settings().rubrics == ()
    inbox(workspace, press).current.accept.click()
    press("Ctrl+3")
    assert store.project_settings().rubrics == ("Tone",)
    assert workspace.rubrics.author.text() == "Written by ann, accepted by lea"


def test_the_page_closes_when_its_task_is_erased(workspace, store, press):
    task = workspace.label.session.current.task
    press("Ctrl+Shift+K")
    QTest.keyClicks(workspace.rubric_writing.editor.form.text, "Quotes it")
    erase(store, task=task.id)
    workspace._refresh()
    assert workspace.page is workspace.label
    assert not store.local("rubrics in progress ann")


@pytest.mark.long
def test_a_model_drafts_criteria_from_the_tasks_prompt(workspace, press, until):
    press("Ctrl+Shift+K")
    page = workspace.rubric_writing
    with scripted_server(lambda _: "The reply gives the number.") as (address, seen):
        page.draft.click()
        dialog = page.findChild(DraftDialog)
        dialog.server.setText(address)
        dialog.start.click()
        until(lambda: not dialog.inference_status.busy)
    assert dialog.inference_status.line.text() == ""
    assert len(seen) == 5 and page.view.trial.task.steps[0].text in seen[0][2]
    dialog.drafts[0][0].click()
    dialog.accept()
    (criterion,) = page.session.draft.rubric().criteria
    assert criterion.text == "The reply gives the number" and criterion.meta["drafted_by"]
