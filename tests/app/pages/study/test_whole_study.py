"""A study from its design to its report, in the windows of a lead and two annotators."""

import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from prefdesk.sync.exchange import sync
from prefdesk_app.pages.feedback.dialogs import FlagDialog, ReturnDialog
from prefdesk_app.pages.study.new_batch import NewBatchDialog
from prefdesk_app.pages.study.practice_editor import TeachingItemDialog
from prefdesk_app.shell.dialogs.project_settings import ProjectSettingsDialog
from prefdesk_app.transfer.report_dialog import ReportDialog
from prefdesk_app.widgets.dialogs import Dialog
from support.data import kind_pairs
from support.forms import open_form, shown
from support.reports import WrittenPage
from support.team import content

LEAD, FIRST, SECOND = "lena", "annotator-1", "annotator-2"
QUESTION = "Which is <b>kinder</b>?"
PILOT, MAIN = 2, 8


def write(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def kind_is_first(stage):
    return "kind" in stage.sides[0].trajectory.reply


def listed(browser, detail):
    """Selects each entry whose second line ends so, and gives its view."""
    for key in [entry.key for entry in browser.list.entries if entry.detail.endswith(detail)]:
        browser.list.setCurrentRow([entry.key for entry in browser.list.entries].index(key))
        yield browser.current


def says(view, words):
    QTest.qWait(1)
    return any(words in each.text() for each in view.findChildren(QLabel) if each.isVisible())


class ThreeCopies:
    """Each step of the study is a method. Copies hear of each other only through the folder."""

    def __init__(self, windows, share, press, until):
        self.windows, self.share, self.press, self.until = windows, share, press, until

    def at(self, name):
        """Syncs, and gives that person's workspace with the keyboard in it."""
        window = self.windows[name]
        for each in (*self.windows.values(), window):
            sync(each.workspace.store, self.share)
        window.activateWindow()
        self.until(window.isActiveWindow)
        window.workspace._refresh()
        return window.workspace

    def close_dialog(self, workspace, *keys):
        self.press(*keys)
        self.until(lambda: QApplication.activeWindow() is workspace.window())

    def study_tab(self, title):
        lead = self.at(LEAD)
        self.press("Ctrl+7")
        return lead, lead.study.show_tab(title)

    def design(self, **typed):
        lead = self.at(LEAD)
        self.press("Ctrl+,")
        dialog = shown(lead.window(), ProjectSettingsDialog)
        for key, text in typed.items():
            dialog.form.fields[key].enter(text)
        dialog.confirm.click()
        self.close_dialog(lead)

    def require_practice(self):
        lead, tab = self.study_tab("Practice")
        tab.add_practice.click()
        dialog = shown(tab, TeachingItemDialog)
        self.until(dialog.tasks.count)
        dialog.tasks.setFocus()
        self.press("2", "N")
        write("A is kind")
        self.close_dialog(lead, "Ctrl+Return")
        tab.rules.fields["mode"].choose("required")
        tab.rules.save.click()

    def make_batch(self, name, most="", *, is_pilot=False):
        lead, tab = self.study_tab("Batches")
        tab.new.click()
        dialog = shown(lead.window(), NewBatchDialog)
        dialog.name.setText(name)
        dialog.most.setText(most)
        dialog.form.overlap.setText("2")
        dialog.form.pilot.setChecked(is_pilot)
        dialog.accept()
        self.close_dialog(lead)
        return tab

    def practise(self, name, *answers):
        workspace = self.at(name)
        assert workspace.page is workspace.teaching.reading_page
        self.press("Right")
        for answer in answers:
            assert workspace.page is workspace.teaching.practice_page
            self.press("Right", answer, "Right")
        self.press("Right")
        assert workspace.page is workspace.label
        assert workspace.label.header.question.text() == QUESTION
        return workspace

    def answer(self, workspace, *, rightly=True):
        self.press("2" if kind_is_first(workspace.label.stage) == rightly else "4")

    def grade_and_submit(self, page, *, rightly=True):
        page.view.grid.setFocus()
        self.press(*("YN" if kind_is_first(page.view.stage) == rightly else "NY"), "Ctrl+Return")

    def write_rubric(self, workspace, text, *, rightly=True):
        self.press("Ctrl+Shift+K")
        QTest.keyClicks(workspace.rubric_writing.editor.form.text, text)
        self.grade_and_submit(workspace.rubric_writing, rightly=rightly)

    def read_changes(self, name):
        workspace = self.at(name)
        assert workspace.page.title.text() == "The guidelines have changed"
        assert "Ignore length." in workspace.page.view.changes.accessibleDescription()
        self.press("Right")
        self.until(lambda: workspace.label.session.current)
        return workspace

    def pilot(self):
        self.make_batch("pilot", str(PILOT), is_pilot=True)
        first = self.practise(FIRST, "4", "2")
        self.press("Ctrl+Shift+F")
        shown(first.window(), FlagDialog)
        write("Does <i>length</i> count?")
        self.close_dialog(first, "Ctrl+Return")
        self.write_rubric(first, "Of the pilot")
        for _ in range(PILOT):
            self.answer(first)
        second = self.practise(SECOND, "2")
        for _ in range(PILOT):
            self.answer(second)
        assert first.label.session.current is second.label.session.current is None

        self.accept_rubrics()
        browser = self.study_tab("Inbox")[1].browser
        browser.list.setCurrentRow(0)
        assert "Does <i>length</i> count?" in browser.current.passages.toPlainText()
        browser.current.text.setFocus()
        write("=1+1, no")
        self.press("Ctrl+Return")
        lead, tab = self.study_tab("Batches")
        self.until(lambda: tab.table.rowCount() and tab.end.isEnabled())
        tab.end.click()
        shown(lead.window(), Dialog).accept()
        self.close_dialog(lead)
        assert self.at(FIRST).news.title.text() == "New in My work: 1 answered question."

    def main_batch(self):
        """The first annotator writes a rubric for each task, and the second errs twice."""
        self.make_batch("main")
        first = self.read_changes(FIRST)
        for number in range(MAIN):
            self.write_rubric(first, f"Is kind {number}", rightly=0 < number < MAIN - 1)
            self.answer(first)
        second = self.read_changes(SECOND)
        for number in range(MAIN):
            assert not second.label.session.current.rubrics  # none of them is accepted yet
            self.answer(second, rightly=number > 1)
        assert first.label.session.current is second.label.session.current is None

    def accept_rubrics(self):
        browser = self.study_tab("Inbox")[1].browser
        for review in listed(browser, f"Rubric by {FIRST} · waiting"):
            review.accept.click()

    def review_rubrics(self):
        """The two with wrong grades go back. One is revised and accepted, and one never is."""
        browser = self.study_tab("Inbox")[1].browser
        for review in listed(browser, "waiting"):
            if says(review, "Contradicts the author’s preference"):
                QTest.keyClicks(review.comment, "Check the grades")
                review.send_back.click()
        first = self.at(FIRST)
        self.press("Ctrl+8")
        next(listed(first.my_work.browser, "returned")).revise.click()
        assert first.rubric_writing.comment.text() == f"{LEAD}: Check the grades"
        self.grade_and_submit(first.rubric_writing)
        self.accept_rubrics()

    def settle_disputes(self):
        lead = self.at(LEAD)
        self.press("Ctrl+4")
        disputes = lead.quality.disputes
        self.until(lambda: disputes.current)
        lead.quality.tabs.setCurrentWidget(disputes)
        assert disputes.waiting == 2
        self.press("2" if kind_is_first(disputes.stage) else "4", "Return")
        judges = [entry.detail.split()[0] for entry in disputes.answers.entries]
        disputes.answers_card.entries.setCurrentRow(judges.index(SECOND))
        disputes.answers_card.return_answer.click()
        shown(lead.window(), ReturnDialog)
        write("Read it again")
        self.close_dialog(lead, "Ctrl+Return")

        second = self.at(SECOND)
        assert second.label.feedback.text.text() == "Read it again"
        self.answer(second)
        self.press("Ctrl+8")
        entries = second.my_work.browser.list
        self.until(lambda: any(entry.detail.startswith("Ruling") for entry in entries.entries))

    def train(self, model):
        form = open_form(self.at(LEAD).window(), "reward", model=model, versions="task rubrics")
        form.fields["signals"].enter("grades")
        form.confirm.click()

    def report(self, path):
        lead = self.at(LEAD)
        lead.window().commands["report"].trigger()
        dialog = shown(lead.window(), ReportDialog)
        dialog.page.file.setText(str(path))
        dialog.confirm.click()
        self.until(lambda: lead.notice.title.text() == f"Wrote {path.name}.")
        return WrittenPage(path)


@pytest.fixture
def study(project, cli, open_window, press, until, tmp_path):
    project.add(
        [line | {"split": "train"} for line in kind_pairs(1 + PILOT + MAIN, labelled=False)]
    )
    people = ("--lead", LEAD, "--share", f"{LEAD}=0", "--add", FIRST, "--add", SECOND)
    cli("team", project.folder, *people)
    folders = {LEAD: project.folder, FIRST: tmp_path / "first", SECOND: tmp_path / "second"}
    windows = {}
    for name, folder in folders.items():
        cli("sync", folder, tmp_path / "share", "--annotator", name)
        windows[name] = open_window(folder, name)
    return ThreeCopies(windows, tmp_path / "share", press, until)


@pytest.mark.long
def test_a_study_runs_from_design_to_report_on_three_copies(study, project, tiny, until, tmp_path):
    study.design(question=QUESTION, guidelines="Prefer the kind reply.")
    study.require_practice()
    study.pilot()
    study.design(guidelines="Prefer the kind reply. Ignore length.")
    study.main_batch()
    study.review_rubrics()
    study.settle_disputes()
    study.train(tiny["bert"])
    until(project.runs)
    run = project.wait("reward-1", timeout=180)
    assert run["state"] == "done", run["error"]
    assert run["report"]["train_judgements"] == 2 * (MAIN - 1)
    assert run["report"]["left_out"] == {
        "labels of a pilot batch": 2 * PILOT + 2,  # with the grades by its rubric
        "preferences not asked for": 2 * MAIN + 1,  # with the ruling
    }
    graded = {
        ("kind" in task_data.by_id[grade.on].reply, grade.value)
        for task_data in study.at(LEAD).store.all_task_data()
        for grade in task_data.judgements
        if grade.kind == "grade"
    }
    assert graded == {(True, 1), (False, 0)}  # none of the wrong ones, which were returned

    page = study.report(tmp_path / "report.html")
    assert list(page.rows("Rubrics", "Submitted rubrics").values()) == [["10", "8", "2"]]
    assert page.facts("Agreement") == {"Ruled": "1", "Waiting for a ruling": "0"}
    assert page.facts("Annotators")["Overlap"] == "1 person for each item in no batch"
    assert "Preferences are not among its" in page.text("Rewards and runs")
    assert QUESTION in page.text() and "<b>kinder" not in page.source
    assert not any(name in page.source for name in study.windows)
    forms = {(j["batch"], j["form"]) for j in project.judgements() if j["by"] != LEAD}
    assert len(forms) == len({form for _, form in forms}) == 2
    copies = [content(study.at(name).store) for name in study.windows]
    assert copies[0] == copies[1] == copies[2]
