"""The page on which a rubric is written or reviewed, beside the replies that it is tried on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QDialog, QMenu

from prefdesk.domain.content import printable
from prefdesk.domain.rubric import Rubric
from prefdesk.domain.study.rubric_review import TrialGrade
from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.rubric_drafts import partial_rubric
from prefdesk.labeling.rubric_writing.session import WritingSession
from prefdesk.labeling.session import LabelSession
from prefdesk.runs.inference import InferenceClient
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.pages.page import Page
from prefdesk_app.pages.rubrics.drafting import DraftDialog
from prefdesk_app.pages.rubrics.editor import RubricEditor
from prefdesk_app.pages.rubrics.writing.opening import WritingTarget
from prefdesk_app.pages.rubrics.writing.trial_view import TrialView
from prefdesk_app.widgets.basics import Label, button, card, column, fill, row, single_click
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.fields import line_field

# Lists and buttons need these, so the replies get them only while they have the focus.
_FORM_KEYS = {"Up", "Down", "Left", "Right", "Home", "End", "Space", "Tab", "Return"}


class RubricWritingPage(Page):
    """Shows a `WritingSession`. It has no entry in the side bar: other pages open it."""

    opened = Signal()
    left = Signal()

    def __init__(
        self,
        store: Store,
        labelling: Callable[[], LabelSession],
        actions: Actions,
        inference: InferenceClient,
    ) -> None:
        super().__init__()
        self._store = store
        self._labelling = labelling
        self._actions = actions
        self._inference = inference
        self.session: WritingSession | None = None
        self.title = Label(look="title")
        self.about = Label(look="muted", wrap=True)
        self.comment = Label(look="warning", wrap=True)
        self.problem = Label(look="error", wrap=True)
        back = button("‹ Back", self.left.emit, "link")
        self.editor = RubricEditor()
        self.templates = QMenu(self)
        self.template = button("Add from a template…", self._offer_templates, "link")
        self.draft = button("Draft with a model…", self._ask_drafts, "link")
        self.view = TrialView(store, actions)
        self.another = button("Try on another task", self._try_another, "link")
        self.note = line_field("Note")
        self.discard = button("Discard", self._ask_to_discard)
        self.skip = single_click(button("Skip this task", self._skip))
        self.send_back = button("Return", self._send_back)
        self.submit = single_click(button("", self._submit, "primary"))
        self.editor.edited.connect(self._edited)
        self.note.textEdited.connect(self._edited)
        self.view.graded.connect(self._graded)
        self.view.grid.refused.connect(self.status_message)
        self.view.stage.changed.connect(self.changed)
        self.view.stage.installEventFilter(self)
        for key in ("Ctrl+Return", "Ctrl+Enter"):
            QShortcut(QKeySequence(key), self, autoRepeat=False).activated.connect(self._submit)
        starts = row(self.template, self.draft, None, gap=4)
        form = card(column(self.editor, starts, gap=4, grow=self.editor), 14, 10)
        form.setFixedWidth(430)
        top = row(back, self.title, self.about, self.another, grow=self.about)
        middle = row(form, self.view, gap=12, grow=self.view)
        buttons = self.discard, self.skip, self.send_back, self.submit
        bottom = row(self.note, *buttons, gap=8, grow=self.note)
        fill(
            self,
            column(top, self.comment, middle, self.problem, bottom, gap=8, grow=middle),
            16,
            10,
        )

    def open_current_task(self) -> None:
        """The task that is on the Label page, with its sides in the same order."""
        labelling = self._labelling()
        assert labelling.current is not None
        task = labelling.current.task.id
        self._open(lambda session: session.write(task, "", labelling.current_batch))

    def open_asked(self) -> None:
        """What `open_writing` named, or else the next task that a lead asked a rubric for."""
        target: WritingTarget | None = self._actions["next_rubric"].data()
        if target is None:
            self._open(WritingSession.write_next)
        elif target.submission:
            start = WritingSession.review if target.is_review else WritingSession.revise
            self._open(partial(start, submission=target.submission))
        elif target.draft:
            self._open(partial(WritingSession.resume, key=target.draft))
        else:
            self._open(partial(WritingSession.write, task=target.task, name=target.name))

    def handlers(self) -> Handlers:
        stage = self.view.stage
        if not self.view.trial or not stage.sides:
            return {}
        return {
            name: handler
            for name, handler in stage.handlers().items()
            if stage.hasFocus()
            or name == "play"
            or self._actions[name].shortcut().toString() not in _FORM_KEYS
        }

    def refresh(self) -> None:
        session = self.session
        if not session:
            return
        with suppress(PrefdeskError, OSError):  # submitting will say what is wrong
            session.keep()
        if session.is_task_gone or session.author != self._labelling().annotator:
            for dialog in self.findChildren(QDialog):
                dialog.reject()
            self.session = None
            if self.isVisible():
                self.left.emit()
                if session.is_task_gone:
                    self.status_message.emit("That task has been withdrawn or erased")

    def shutdown(self) -> None:
        self.hide()
        self.refresh()

    def event(self, event: QEvent) -> bool:
        kinds = QEvent.Type
        timed = (kinds.Show, kinds.Hide, kinds.WindowActivate, kinds.WindowDeactivate)
        if event.type() in timed and self.session:
            self.session.stopwatch.set_running(self.isVisible() and self.isActiveWindow())
        return super().event(event)

    def eventFilter(self, _: object, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut) and self.isVisible():
            self.changed.emit()
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.left.emit()
        else:
            super().keyPressEvent(event)

    @property
    def _session(self) -> WritingSession:
        assert self.session is not None
        return self.session

    def _open(self, start: Callable[[WritingSession], object]) -> bool:
        if self.session:
            self.session.keep()
        labelling = self._labelling()
        shown = labelling.current
        session = WritingSession(
            self._store, labelling.annotator, {shown.task.id: shown.ids} if shown else {}
        )
        try:
            start(session)
        except PrefdeskError as error:
            self.status_message.emit(str(error))
            return False
        self.session = session
        self.opened.emit()
        self._show()
        return True

    def _show(self) -> None:
        session = self._session
        is_review = session.reviewed is not None
        self.title.setText(session.title)
        self.about.setText(session.instructions)
        self.comment.setText(session.comment)
        self.comment.setVisible(bool(session.comment))
        self.problem.hide()
        self.editor.show_fields(session.draft.fields, session.used_ids)
        self.note.setText(printable(session.draft.note))
        self.note.setPlaceholderText("Comment for the author" if is_review else "Note, if any")
        self.note.setAccessibleName(self.note.placeholderText())
        self.send_back.setVisible(is_review)
        self.skip.setVisible(session.can_skip)
        self.another.setVisible(len(session.trial_tasks) > 1)
        self.submit.setText(session.verb)
        self.view.show_trial(session.trial())
        self._show_trial()
        is_unnamed = not session.draft.fields["rubric"]
        (self.editor.name if is_unnamed else self.editor.form.text).setFocus()
        self.changed.emit()

    def _show_trial(self) -> None:
        draft = self._session.draft
        self.view.show_rubric(partial_rubric(draft.fields), draft.grades)
        self.discard.setEnabled(self._session.is_changed)

    def _edited(self) -> None:
        self._session.edit(self.editor.fields(), self.note.text())
        self.problem.hide()
        self._show_trial()

    def _graded(self, grades: Sequence[TrialGrade]) -> None:
        self._session.grade(grades)
        self._show_trial()

    def _try_another(self) -> None:
        self._session.try_another()
        self.view.show_trial(self._session.trial())
        self._show_trial()
        self.changed.emit()

    def _offer_templates(self) -> None:
        self.templates.clear()
        for rubric in self._session.templates():
            text = printable(rubric.rubric).replace("&", "&&")
            self.templates.addAction(text, partial(self._add_template, rubric))
        self.templates.popup(self.template.mapToGlobal(self.template.rect().bottomLeft()))

    def _add_template(self, rubric: Rubric) -> None:
        known = {criterion["text"] for criterion in self.editor.fields()["criteria"]}
        new = (criterion.dump() for criterion in rubric.criteria if criterion.text not in known)
        if criteria := [{k: v for k, v in fields.items() if k != "id"} for fields in new]:
            self.editor.add_criteria(criteria)

    def _ask_drafts(self) -> None:
        session = self._session
        known = [criterion["text"] for criterion in self.editor.fields()["criteria"]]
        add = self.editor.add_criteria
        scope = {"author": session.author, "task": session.draft.task}
        DraftDialog(self, self._store.folder, self._inference, known, add, **scope).open()

    def _ask_to_discard(self) -> None:
        def discard() -> None:
            self._session.discard()
            self.session = None
            self.left.emit()

        text = "What you changed here has not been submitted, and will be lost."
        confirm(self, "Discard your changes?", text, "Discard", discard, is_final=True)

    def _submit(self) -> None:
        self._finish(self._session.submit)

    def _skip(self) -> None:
        skip = partial(self._finish, self._session.skip)
        if self._session.is_changed:
            text = "What you wrote for it will be lost."
            confirm(self, "Skip this task?", text, "Skip", skip, is_final=True)
        else:
            skip()

    def _send_back(self) -> None:
        self._finish(self._session.send_back)

    def _finish(self, finish: Callable[[], str]) -> None:
        """A writer who is working through a request goes on to its next task."""
        try:
            done = finish()
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
            self.problem.show()
            return
        goes_on = self._session.is_in_series
        self.session = None
        if not (goes_on and self._open(WritingSession.write_next)):
            self.left.emit()
        self.status_message.emit(done)
