import pytest
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from prefdesk.study.feedback import threads
from prefdesk.study.feedback.returns import return_work, returned_work
from prefdesk_app.pages.feedback.dialogs import FlagDialog, ReturnDialog
from support.feedback import answer_all, answer_with_mark, overrule, sitting, standing, start_study
from support.forms import shown
from support.mouse import click

MARKUP = "<b>Why</b> & <img src=x>?"


@pytest.fixture
def window_of(store, open_window):
    start_study(store)

    def make(name):
        window = open_window(store.folder)
        window.workspace._change_annotator(name)
        return window

    return make


def write(text):
    QTest.keyClicks(QApplication.focusWidget(), text)


def ask(store, text):
    item = sitting(store).current
    threads.flag_item(store, "ann", item.task.id, item.ids, "question", text)


def test_an_annotator_asks_by_key_and_reads_the_reply(store, window_of, press, until):
    window = window_of("ann")
    workspace = window.workspace
    task = workspace.label.session.current.task.id
    press("Ctrl+Shift+F")
    dialog = shown(window, FlagDialog)
    press("Ctrl+Return")
    assert dialog.problem.text() == "Write your question first."
    write(MARKUP)
    dialog.skip.setChecked(True)
    press("Ctrl+Return")
    (thread,) = threads.flag_threads(store)
    assert (thread.flag.text, [j.kind for j in standing(store, task)]) == (MARKUP, ["skip"])
    threads.reply(store, thread, "lea", "<i>Because</i>")
    until(workspace.news.isVisible)
    assert workspace.news.title.text() == "New in My work: 1 answered question."
    click(workspace.news.remedy)
    view = workspace.my_work.browser.current
    assert MARKUP in view.passages.toPlainText() and "<i>Because</i>" in view.passages.toPlainText()
    until(lambda: workspace.my_work.progress.figures.text().startswith("1 of 3 done · 1 today"))
    click(view.open_item)
    workspace._refresh()
    assert workspace.label.feedback.text.text() == "<i>Because</i>" and workspace.news.isHidden()


def test_a_lead_replies_in_the_inbox_and_loses_nothing_typed(store, window_of, press, until):
    ask(store, "First")
    window = window_of("lea")
    until(window.workspace.news.isVisible)
    click(window.workspace.news.remedy)
    browser = window.workspace.study.tab["Inbox"].browser
    browser.current.text.setFocus()
    write("Rule 2 of")
    ask(store, "Second")
    until(lambda: browser.list.count() == 2)
    write(" the guidelines")
    window.close()
    window = window_of("lea")
    press("Ctrl+7")
    study = window.workspace.study
    browser = study.show_tab("Inbox").browser
    assert browser.current.text.typed() == ""
    browser.list.setFocus()
    press("Down")
    browser.current.text.setFocus()
    press("Ctrl+Return")
    first, second = threads.flag_threads(store)
    assert ([r.text for r in first.replies], second.state) == (
        ["Rule 2 of the guidelines"],
        "waiting",
    )
    assert browser.current.text.typed() == ""
    assert study.tabs.tabText(study.tabs.currentIndex()) == "Inbox (1)"


def test_a_lead_returns_from_browse_and_takes_it_back(store, window_of, press, until):
    task, verdict = answer_with_mark(store)
    window = window_of("lea")
    press("Ctrl+2")
    browse = window.workspace.browse
    until(lambda: browse.model.rows)
    browse._stack.setCurrentWidget(browse.reader)
    browse.reader.annotator = "lea"
    browse.reader.open(task, verdict)
    click(browse.reader.return_answer)
    assert "Their A is #" in shown(window, ReturnDialog).letters.text()
    write("Read B again")
    press("Ctrl+Return")
    assert standing(store, task) == []
    window.commands["study_page"].trigger()
    view = window.workspace.study.show_tab("Inbox").browser.current
    assert "Read B again" in view.passages.toPlainText()
    click(view.take_back)
    assert len(standing(store, task)) == 2 and view.take_back.isHidden()


def test_returned_work_is_answered_again_from_my_work(store, window_of, press):
    task, verdict = answer_with_mark(store)
    return_work(store, task, verdict, "lea", "Read B again\n" * 9)
    workspace = window_of("ann").workspace
    press("Ctrl+8")
    click(workspace.my_work.browser.current.answer_again)
    notice = workspace.label.feedback
    assert notice.title.text() == "lea returned this item. Please answer it again."
    assert notice.remedy.isVisible() and notice.text.text().count("\n") == 2
    press("4")
    assert [each.state for each in returned_work(store)] == ["answered"] and notice.isHidden()


def test_my_work_shows_a_ruling_to_its_annotator_alone(store, window_of, press, until):
    task, _ = answer_with_mark(store)
    answer_all(store, "bo")
    overrule(store, task, "It is false")
    workspace = window_of("ann").workspace
    press("Ctrl+8")
    browser = workspace.my_work.browser
    until(browser.list.count)
    said = browser.current.passages.toPlainText()
    assert "lea ruled\nA better" in said and "It is false" in said and "bo" not in said.split()
    workspace._change_annotator("cy")
    workspace._refresh()
    assert browser.list.count() == 0 and browser.empty.isVisible()


def test_an_answer_cannot_be_revised_after_its_ruling_was_read(store, window_of, press, until):
    task, verdict = answer_with_mark(store)
    answer_all(store, "bo")
    overrule(store, task)
    workspace = window_of("ann").workspace
    press("Ctrl+8")
    until(workspace.my_work.browser.list.count)
    press("Ctrl+1")
    said = []
    workspace.label.status_message.connect(said.append)
    workspace.label.open_item(task, verdict.shown)
    press("4")
    assert "You have been shown a ruling" in said[-1]
    assert verdict in store.task_data(task).judgements


def test_a_lead_returns_an_answer_from_the_disputes(store, window_of, press, until):
    task, verdict = answer_with_mark(store)
    other = sitting(store, "bo")
    other.open(task, verdict.shown)
    other.answer("b_better")
    window = window_of("lea")
    press("Ctrl+4")
    quality = window.workspace.quality
    until(lambda: quality.disputes.current)
    quality.tabs.setCurrentWidget(quality.disputes)
    card = quality.disputes.answers_card
    assert not card.return_answer.isEnabled()
    card.entries.setCurrentRow(1)
    click(card.return_answer)
    shown(window, ReturnDialog)
    write("B is false")
    press("Ctrl+Return")
    assert ([r.event.to for r in returned_work(store)], card.entries.count()) == (["bo"], 1)


def test_a_response_is_shown_with_its_questions_wording(store, window_of, press, until):
    question = {"id": "clear", "text": "Is it clear?", "choices": ["Yes", "No"]}
    store.change_project_settings({"questions": [question]})
    ask(store, "Why?")
    workspace = window_of("ann").workspace
    press("Ctrl+J", "2", "Esc", "2")
    workspace._change_annotator("lea")
    press("Ctrl+7")
    assert (
        "No · Is it clear?"
        in workspace.study.show_tab("Inbox").browser.current.passages.toPlainText()
    )
