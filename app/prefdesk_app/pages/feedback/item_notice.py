"""Above the item on the Label page: a lead's comment on it, or the reply to a flag."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from prefdesk.labeling.feedback.words import item_remark
from prefdesk.labeling.session import LabelSession
from prefdesk.store.store import Store
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import TextField
from prefdesk_app.widgets.notice import Notice

if TYPE_CHECKING:
    from prefdesk_app.pages.feedback.dialogs import FlagDialog

_MOST_CHARACTERS = 400
_MOST_LINES = 3


class ItemFeedbackNotice(Notice):
    """Shows what was said about the current item. A long text is cut, and opens in a dialog."""

    def show_item(self, session: LabelSession) -> None:
        shown = session.current
        remark = shown and item_remark(shown, *session.current_feedback)
        if not remark:
            self.hide()
            return
        start = "\n".join(remark.text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
        is_cut = start != remark.text
        show = self.show_warning if remark.is_returned else self.show_result
        show(remark.title, f"{start}…" if is_cut else start)
        if is_cut:
            self.show_action("Read it all…", partial(self._read, remark.title, remark.text))

    def _read(self, title: str, text: str) -> None:
        dialog = Dialog(self.parentWidget(), title)
        field = TextField("Message", 14)
        field.setReadOnly(True)
        field.show_text(text)
        dialog.setMinimumWidth(600)
        dialog.lay_out(field, verb="Close", cancel="")
        dialog.open()


def ask_flag(
    page: QWidget,
    store: Store,
    session: LabelSession,
    sent: Callable[[], object],
    skip: Callable[[], object],
) -> "FlagDialog":
    """Opens the dialog for the current item. `skip` is called only while that is still on show."""
    from prefdesk_app.pages.feedback.dialogs import FlagDialog

    item = session.current
    assert item is not None
    dialog = FlagDialog(page, store, session.annotator, item, session.current_feedback[1])

    def done() -> None:
        sent()
        if dialog.skip.isChecked() and session.current and session.current.ids == item.ids:
            skip()

    dialog.accepted.connect(done)
    dialog.open()
    return dialog
