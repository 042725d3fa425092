from prefdesk.domain.roster import Member
from prefdesk.labeling.members import change_members
from prefdesk_app.transfer.report_dialog import ReportDialog
from prefdesk_app.widgets.dialogs import Dialog
from support.data import pair
from support.forms import shown
from support.reports import WrittenPage


def open_dialog(project, open_window):
    project.add([pair(choice="a", by="xanthe", origin="person", seconds=36)])
    window = open_window(project.folder)
    window.commands["report"].trigger()
    return window.workspace.notice, shown(window, ReportDialog)


def test_enter_writes_a_pseudonymous_report_and_the_notice_opens_it(
    project, open_window, press, until, tmp_path, monkeypatch
):
    opened = []
    monkeypatch.setattr("PySide6.QtGui.QDesktopServices.openUrl", opened.append)
    notice, _ = open_dialog(project, open_window)
    press("Return")
    until(lambda: notice.title.text() == "Wrote étude 1-report.html.")
    page = WrittenPage(tmp_path / "étude 1-report.html")
    assert len(page.rows("Time spent")) == 1 and "xanthe" not in page.source
    notice.remedy.click()
    assert [url.toLocalFile() for url in opened] == [(tmp_path / "étude 1-report.html").as_posix()]


def test_a_users_file_is_replaced_only_on_their_word(project, open_window, press, until, tmp_path):
    (mine := tmp_path / "pay.csv").write_text("mine")
    notice, dialog = open_dialog(project, open_window)
    dialog.page.wanted.click()
    assert not dialog.confirm.isEnabled()
    dialog.hours.wanted.click()
    dialog.names.click()
    dialog.hours.file.setText(str(project.folder / "media" / "pay.csv"))
    assert "own files" in dialog.outcome.text() and not dialog.confirm.isEnabled()
    dialog.hours.file.setText("pay.csv")
    dialog.confirm.click()
    shown(dialog, Dialog).reject()
    assert mine.read_text() == "mine" and dialog.isVisible()
    dialog.confirm.click()
    shown(dialog, Dialog).confirm.click()
    until(lambda: notice.title.text() == "Wrote pay.csv.")
    assert "xanthe,1,0,1,0.01," in mine.read_text(encoding="utf-8-sig")


def test_an_annotator_has_no_report(project, store, open_window):
    change_members(store, [Member(name="lead", role="lead"), Member(name="ann")])
    action = open_window(project.folder).commands["report"]
    assert not action.isVisible() and not action.isEnabled()
