"""The evidence pane, and the side panel that gives its room away."""

from PySide6.QtTest import QTest

from prefdesk import open_project
from prefdesk.domain.task import Task
from prefdesk.system.settings import update_settings
from prefdesk_app.pages.browse.task_view import TaskView
from prefdesk_app.shell.dialogs.project_settings import ProjectSettingsDialog
from support.media import line
from support.mouse import click, select, settle

FILLER = [f"Passage {n} is about something else altogether. " * 4 for n in range(40)]
BRIDGE = line("When?", "text", ["It opened on May 3, 1932.", "Never, the ferry runs."]) | {
    "reference": "In 1932",
    "meta": {"passages": [*FILLER, "The bridge opened on 3 May 1932. No ferry runs."], "votes": 7},
}


def picked_out(view):
    return [each.cursor.selectedText() for each in view.extraSelections()]


def test_the_lead_chooses_fields_and_selected_words_are_found_there(
    project, label, press, until, tmp_path
):
    page = label(BRIDGE)
    pane = page.side_column.evidence
    assert not pane.isVisible() and "1932" not in pane.view.toPlainText()
    press("Ctrl+,")
    dialog = page.window().findChild(ProjectSettingsDialog)
    offered = dialog.form.fields["show"].suggestions.actions()
    assert [each.text() for each in offered] == ["passages", "reference", "votes (may unblind)"]
    for index in (1, 0, 2):
        offered[index].trigger()
    assert "“votes” may tell" in dialog.form.warning.text()
    offered[2].trigger()
    dialog.accept()
    page.window().activateWindow()
    until(lambda: pane.isVisible() and page.window().isActiveWindow())
    assert [step.role for step in pane.view.steps] == ["reference", "passages"]

    views = {side.trajectory.reply[:2]: side.view for side in page.stage.sides}
    select(views["It"], "opened on May 3, 1932")
    until(lambda: "closest" in pane.status.text())
    assert picked_out(pane.view)[0] == "The bridge opened on 3 May 1932."
    assert (
        pane.view.viewport()
        .rect()
        .intersects(pane.view.cursorRect(pane.view.extraSelections()[0].cursor))
    )
    select(views["Ne"], "ferry runs")
    until(lambda: pane.status.text() == "Found")
    assert picked_out(pane.view) == ["ferry runs"]

    press("Ctrl+B", "Ctrl+F")
    assert not pane.isVisible()
    QTest.keyClicks(page.stage.finder.query, "bridge")
    assert page.stage.finder.tally.text() == "1 of 1" and "bridge" in picked_out(pane.view)
    assert pane.isVisible()

    project.sync(tmp_path / "shared")
    with open_project(tmp_path / "other", create=True) as other:
        other.sync(tmp_path / "shared")
        assert other.settings()["show"] == ["reference", "passages"]


def test_an_annotator_has_the_evidence_while_labelling_and_in_their_history(label, press):
    update_settings(annotator_mode=True)
    page = label(BRIDGE, show=["reference"])
    assert page.side_column.evidence.isVisible()
    press("2", "Ctrl+2")
    view = page.window().workspace.browse.findChild(TaskView)
    view.open(Task("When?").id, None)
    assert view.evidence.view.toPlainText().split() == ["REFERENCE", "In", "1932"]


def test_an_empty_panel_gives_way_and_a_note_is_never_hidden(project, label, press):
    page = label(*(line(q, "text", ["one", "two"]) for q in "PQ"), guidelines="Be fair")
    links = page.side_column.links
    settle()
    wide = page.stage.width()
    assert not page.panel.isVisible() and wide == page.width() - 36
    assert links.guidelines.isVisible() and links.criterion.isEnabled()
    press("N", "Esc")
    assert not page.panel.isVisible() and page.hasFocus()

    click(links.note)
    QTest.keyClicks(page.note, "too curt")
    press("Esc")
    settle()
    assert (
        page.note.isVisible()
        and page.panel.width() == wide - page.stage.width() - 14 == 268
        and not links.isVisible()
    )
    press("Ctrl+B")
    assert not page.note.isVisible() and links.note.words.text() == "“too curt”"
    press("Ctrl+B", "2")
    assert not page.panel.isVisible()
    press("Left")
    assert page.note.isVisible() and page.note.typed() == "too curt"
    press("Right", "Ctrl+B")
    assert page.panel.isVisible()


def test_keys_scroll_the_evidence_and_wide_tables_and_formulas(label, press):
    table = "|" + " Compatibility |" * 12 + "\n|" + "---|" * 12
    formula = "$$" + " + ".join(f"x_{{{n}}}" for n in range(40)) + "$$"
    page = label(
        line("When?", "text", [table, formula]) | {"meta": BRIDGE["meta"]}, show=["passages"]
    )
    settle()
    page.grab()
    wide = [side.view.typesetter.wide[0] for side in page.stage.sides]
    evidence = page.side_column.evidence.view.verticalScrollBar()
    press("Ctrl+Shift+Right", "Shift+PgDown")
    assert all(item.offset > 0 for item in wide) and evidence.value() > 0
    press("Ctrl+Shift+Left", "Shift+PgUp")
    assert [item.offset for item in wide] == [0, 0] and evidence.value() == 0
