"""The dialogs in which an annotator flags an item, and a lead returns an answer."""

from collections.abc import Callable
from functools import partial
from typing import cast

from PySide6.QtWidgets import QCheckBox, QWidget

from prefdesk.domain.judgement import Judgement
from prefdesk.domain.study.feedback import FLAG_REASONS, FlagReason
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.feedback.words import answer_lines, other_letters
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk.store.store import Store
from prefdesk.study.feedback.returns import order_of, return_work, returnable_answer
from prefdesk.study.feedback.threads import FlagThread, flag_item, follow_up
from prefdesk_app.widgets.basics import Label, key_name
from prefdesk_app.widgets.dialogs import Dialog
from prefdesk_app.widgets.fields import ComboBox, TextField, titled

_MOST_LINES = 6


class MessageDialog(Dialog):
    """The base of a dialog that stores a message. It stays open, with the text, if that fails."""

    def __init__(self, parent: QWidget, title: str, field: str) -> None:
        super().__init__(parent, title)
        self.setMinimumWidth(540)
        self.text = TextField(field, 5, f"{key_name('Ctrl+Enter')} sends it.")
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()
        self.accept_on_ctrl_enter()

    def save(self) -> None:
        raise NotImplementedError

    def accept(self) -> None:
        try:
            self.save()
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
            self.problem.show()
            self.text.setFocus()
        else:
            super().accept()


class FlagDialog(MessageDialog):
    """Asks the leads about the item on show. If it has a thread already, it adds to that."""

    def __init__(
        self,
        parent: QWidget,
        store: Store,
        annotator: str,
        item: CurrentItem,
        thread: FlagThread | None,
    ) -> None:
        super().__init__(parent, "Flag this item, or ask about it", "Message")
        self._store = store
        self._annotator = annotator
        self._item = item
        # A thread's letters are those of its flag, so another order starts another thread.
        self._thread = thread if thread and thread.flag.shown == item.ids else None
        self.reason = ComboBox("Reason", {str(name): words for name, words in FLAG_REASONS.items()})
        self.skip = QCheckBox("Also skip this item, for good")
        reason = titled("Reason", self.reason)
        about = "This is added to your earlier message. " if self._thread else ""
        about += "It goes to your leads with the next sync, and their reply appears in My work."
        self.lay_out(
            Label(about, "muted", wrap=True),
            reason,
            titled("Message", self.text, self.problem),
            self.skip,
            verb="Send",
        )
        reason.setVisible(not self._thread)
        self.skip.setVisible(not item.answer)
        self.text.setFocus()

    def save(self) -> None:
        text = self.text.typed()
        if self._thread:
            follow_up(self._store, self._thread, text)
        else:
            reason = cast(FlagReason, self.reason.value)
            item = self._item
            flag_item(self._store, self._annotator, item.task.id, item.ids, reason, text)


class ReturnDialog(MessageDialog):
    """Asks a lead for the comment with which an answer goes back."""

    def __init__(
        self,
        parent: QWidget,
        store: Store,
        task: str,
        judgement: Judgement,
        lead: str,
        here: Callable[[str], str | None],
    ) -> None:
        """`here` names the sides as the page behind it does. Raises BadInput if it cannot go."""
        answer = returnable_answer(store, task, judgement)
        super().__init__(parent, "Return this answer", "Comment")
        self._return = partial(return_work, store, task, judgement, lead)
        order = order_of(answer)
        lines = answer_lines(store, answer, order)
        lines = [line if len(line) <= 70 else f"{line[:70]}…" for line in lines]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1:,} more"]
        letters = other_letters(order, here, "their")
        self.letters = Label(letters and f"Use the letters that they saw. {letters}", wrap=True)
        about = (
            "The item comes back to them with your comment, and with their marks and grades. "
            "Until they answer it again, none of this counts in training, exports or figures."
        )
        self.lay_out(
            Label(about, "muted", wrap=True),
            titled(f"What {(judgement.by or '')[:40]} gave", Label("\n".join(lines))),
            titled("Comment", self.letters, self.text, self.problem),
            verb="Return",
        )
        self.letters.setVisible(bool(letters))
        self.text.setFocus()

    def save(self) -> None:
        self._return(self.text.typed())


def ask_return(
    parent: QWidget,
    store: Store,
    task: str,
    judgement: Judgement,
    lead: str,
    here: Callable[[str], str | None],
    done: Callable[[str], object],
) -> None:
    """Opens a `ReturnDialog`, or says why not. `done` gets a line for the status bar."""
    dialog: Dialog
    try:
        dialog = ReturnDialog(parent, store, task, judgement, lead, here)
    except PrefdeskError as error:
        dialog = Dialog(parent, "This cannot be returned")
        dialog.setMinimumWidth(480)
        dialog.lay_out(Label(describe(error), wrap=True), verb="Close", cancel="")
    else:
        dialog.accepted.connect(lambda: done(f"Returned to {judgement.by}. The Inbox lists it."))
    dialog.open()
