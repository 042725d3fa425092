"""Designing the form in Project settings, and answering it on the Label page."""

from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractItemView, QApplication

from prefdesk.domain.task import Task
from prefdesk_app.pages.browse.task_view import TaskView
from prefdesk_app.pages.label.dialogs import TagDialog
from prefdesk_app.shell.dialogs.project_settings import ProjectSettingsDialog
from support.forms import shown
from support.media import line, write_image
from support.mouse import select

RUBRIC = {"rubric": "care", "criteria": [{"id": "kind", "text": "Kind"}]}
QUESTIONS = [
    {"id": "clear", "text": "Is it clear?", "choices": ["Yes", "No"], "required": True},
    {"id": "topics", "text": "Topics", "kind": "choices", "choices": ["Law", "Tax & duty"]},
    {"id": "else", "text": "Anything else?", "kind": "text"},
]
PAIR = line("Q", "text", ["one reply", "another reply"])


def type_(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def open_settings(page):
    page.window().commands["settings"].trigger()
    return shown(page.window(), ProjectSettingsDialog)


def test_missing_parts_are_pointed_at_and_filled_in_by_keyboard(project, label, press):
    required = ["grades", "note", "review"]
    page = label(RUBRIC, PAIR, rubrics=["care"], require=required, questions=QUESTIONS)
    press("Ctrl+B", "2", "2")
    assert "2 grades (Q)" in page.missing.text() and "a note (N)" in page.missing.text()
    assert page.panel.isVisible() and page.note.property("missing")
    assert all(cell.property("missing") for cell in page.panel.grid.cells.values())
    assert not page.session.current.annotation.details
    press("Ctrl+J", "2", "1", "2", "S", "Return")
    type_("2 more")
    press("Esc", "Q", "Y", "N", "Esc", "V", "2", "V", "N")
    assert page.missing.text() == "Not saved. Still needed: a note (N)"
    assert not list(project.judgements())
    type_("Why")
    assert page.missing.isHidden()
    press("Esc", "2")
    found = {j.get("question", j["kind"]): j for j in project.judgements()}
    assert (found["clear"]["choices"], found["else"]["text"]) == (["No"], "2 more")
    assert found["topics"]["choices"] == ["Law", "Tax & duty"]
    assert found["preference"]["note"] == "Why"


def test_a_click_on_another_part_keeps_what_is_being_typed(label, press):
    page = label(RUBRIC, PAIR, rubrics=["care"], questions=QUESTIONS)
    press("N")
    type_("Why")
    page.panel.questions.fields[2].text.setFocus()
    type_("Odd")
    page.side_controls.reviewed[page.stage.sides[0]].click()
    annotation = page.session.current.annotation
    assert (annotation.note, len(annotation.details)) == ("Why", 2)
    assert page.panel.questions.fields[2].text.typed() == "Odd"


def test_an_untagged_mark_becomes_active_and_its_tags_are_defined(label, press):
    definitions = [{"tag": "Rude", "text": "<b>Insults</b> the user"}]
    page = label(PAIR, tags=["Rude"], tag_definitions=definitions, require=["tags"])
    select(page.stage.sides[0].view, "reply")
    press("B", "Esc", "2", "T")
    assert "a tag for region 1 (T)" in page.missing.text()
    assert shown(page, TagDialog).meanings.text() == "Rude: <b>Insults</b> the user"


def test_the_preview_is_the_label_page_and_keeps_no_answer(project, label, press):
    page = label(PAIR)
    dialog = open_settings(page)
    form = dialog.form
    form.fields["strengths"].enter("safer")
    form.fields["ties"].editor.click()
    form.questions.add.click()
    (card,) = form.questions.cards
    card.text.setText("Is it clear?")
    card.required.click()
    form.tabs.setCurrentWidget(dialog.preview)
    assert "two choices" in dialog.problem.text() and dialog.preview.page is None
    assert dialog.preview.status.text().startswith("There is no preview until")
    form.tabs.setCurrentIndex(0)
    card.choices.setPlainText("Yes\nNo")
    form.tabs.setCurrentWidget(dialog.preview)
    trial = dialog.preview.page

    def buttons(of):
        return [each.words.text() for each in of.answers.values() if each.isVisible()]

    assert buttons(trial) == ["A safer", "B safer", "Skip"] and len(buttons(page)) == 7
    press("2")
    assert "Is it clear?" in trial.missing.text()
    press("Ctrl+J", "1", "Esc", "Esc", "Return", "2")
    assert dialog.isVisible() and trial.session.current is None
    assert not list(project.judgements()) and not project.settings()["questions"]
    dialog.accept()
    assert buttons(page) == ["A safer", "B safer", "Skip"]
    assert project.settings()["questions"][0]["id"] == "is-it-clear"


def test_a_design_is_saved_and_loaded_in_the_dialog(project, label, choose, tmp_path):
    page = label(RUBRIC, PAIR, rubrics=["care"], ask="grades", questions=QUESTIONS, tags=["Rud"])
    dialog = open_settings(page)
    QTest.keyClicks(dialog.form.definitions.lines[0][2], "Insults")
    dialog.form.fields["tags"].editor.setPlainText("Rude")
    choose(dialog.write, tmp_path / "design.toml")
    dialog.reject()
    project.settings(rubrics=[], ask="preference", questions=[])

    dialog = open_settings(page)
    choose(dialog.load, tmp_path / "design.toml")
    assert dialog.has_unsaved_work() and not project.settings()["rubrics"]
    dialog.accept()
    settings = project.settings()
    assert settings["tag_definitions"] == [{"tag": "Rude", "text": "Insults"}]
    assert [question["id"] for question in settings["questions"]] == ["clear", "topics", "else"]
    assert page.header.question.text() == "Grade this reply by the rubric" and page.panel.can_grade


def test_the_preview_shows_the_project_s_images(label, until, tmp_path):
    files = [write_image(tmp_path / f"{colour}.png", colour=colour) for colour in ("red", "blue")]
    dialog = open_settings(label(line("Q", "image", list(map(str, files)))))
    dialog.form.tabs.setCurrentWidget(dialog.preview)
    stage = dialog.preview.page.stage
    until(lambda: not any(side.viewer.is_loading for side in stage.sides))
    assert stage.can_be_seen() and all(side.viewer.has_picture for side in stage.sides)
    dialog.reject()


def test_browse_shows_responses(label, press):
    page = label(PAIR, questions=QUESTIONS)
    press("Ctrl+J", "2", "Esc", "2", "Ctrl+2")
    view = page.window().workspace.browse.findChild(TaskView)
    view.open(Task("Q").id, None)
    lists = view.findChildren(QAbstractItemView)
    models = [each.model() for each in lists]
    cells = (m.index(r, c).data() for m in models for r in range(m.rowCount()) for c in range(4))
    assert any("No · Is it clear?" in str(cell) for cell in cells)
