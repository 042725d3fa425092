"""Rubrics in the lead's Inbox and on an annotator's My work page."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from prefdesk.errors import PrefdeskError, describe
from prefdesk.labeling.rubric_writing.draft import RubricWriter
from prefdesk.labeling.rubric_writing.requests import RequestProgress, end_request, open_requests
from prefdesk.store.store import Store
from prefdesk.study.feedback.news import mark_read
from prefdesk.study.rubrics.news import is_asked
from prefdesk.study.rubrics.reviewing import accept, decline, withdraw_submission
from prefdesk.study.rubrics.submissions import (
    SubmittedRubric,
    live_tasks_among,
    submitted_rubrics,
)
from prefdesk.study.teaching.practice import PracticeRecord
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions
from prefdesk_app.pages.rubrics.writing.opening import WritingTarget, open_writing
from prefdesk_app.pages.rubrics.writing.submission_view import subject_words, submission_view
from prefdesk_app.pages.sources import EntrySource, SourceEntry
from prefdesk_app.widgets.basics import (
    Label,
    action_button,
    button,
    column,
    fill,
    row,
    scrolling,
    single_click,
)
from prefdesk_app.widgets.dialogs import confirm
from prefdesk_app.widgets.fields import TextField

_MOST_SETTLED = 200  # of the submissions that wait for nobody


class _RubricSource(EntrySource):
    """Reads the submissions again only when something other than a label has changed."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._actions = actions
        self._change = -1
        self._read: list[SubmittedRubric] = []
        self._subjects: dict[tuple[str | None, str], str] = {}
        self._shown: object = None
        self.key = ""
        self.area = scrolling(QWidget())
        self.area.setAccessibleName("Rubric")
        self.area.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.problem = Label(look="error", wrap=True)
        self.problem.hide()

    def _submissions(self) -> list[SubmittedRubric]:
        if self._change != (change := self.store.last_change()):
            self._change = change
            self._read = submitted_rubrics(self.store)
        return self._read

    @property
    def _chosen(self) -> SubmittedRubric:
        return next(each for each in self._read if each.event.id == self.key)

    def _subject(self, task: str | None, name: str) -> str:
        if (task, name) not in self._subjects:
            self._subjects[task, name] = subject_words(self.store, task, name)
        return self._subjects[task, name]

    def _listed(
        self, found: Sequence[SubmittedRubric], waiting: Sequence[str], *, with_author: bool
    ) -> list[SourceEntry]:
        settled = [each for each in found if each.state not in (*waiting, "revised")]
        return [
            SourceEntry(
                each.event.id,
                self._subject(each.event.task, each.event.rubric.rubric),
                (f"Rubric by {each.event.by}" if with_author else "Rubric") + f" · {each.state}",
                (each.review or each.event).at,
                each.state in waiting,
            )
            for each in (*(s for s in found if s.state in waiting), *settled[-_MOST_SETTLED:])
        ]

    def _fill(self, key: str, make: Callable[[], QWidget]) -> None:
        self.key = key
        if self._shown != (shown := (key, self._change, self.person())):
            self._shown = shown
            self.problem.hide()
            self.area.setWidget(make())

    def _do(self, change: Callable[[], object], done: str) -> bool:
        try:
            change()
        except (PrefdeskError, OSError) as error:
            self.problem.setText(describe(error))
            self.problem.show()
            return False
        self.status_message.emit(done)
        self.entries_changed.emit()
        return True


class RubricReviewSource(_RubricSource):
    """Others' submissions, for a lead to accept, edit, return or reject."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._comments: dict[str, str] = {}  # as typed, by submission
        self.comment = TextField("Comment for the author", 2, "Comment for the author")
        self.comment.textChanged.connect(
            lambda: self._comments.update({self.key: self.comment.typed()})
        )
        self.edit = button("Try and edit", self._edit)
        self.reject = single_click(button("Reject", partial(self._decline, "rejected")))
        self.send_back = single_click(button("Return", partial(self._decline, "returned")))
        self.accept = single_click(button("Accept", self._accept, "primary"))
        buttons = row(self.edit, None, self.reject, self.send_back, self.accept, gap=8)
        self._form = fill(QWidget(), column(self.comment, buttons, gap=8))
        fill(self, column(self.area, self.problem, self._form, gap=8, grow=self.area))

    def entries(self) -> Sequence[SourceEntry]:
        found = [each for each in self._submissions() if not each.is_direct]
        return self._listed(found, ("waiting", "unmerged"), with_author=True)

    def show_entry(self, key: str) -> None:
        self._fill(key, lambda: submission_view(self.store, self._chosen, for_lead=True))
        mark_read(self.store, self.person(), [key])
        self.comment.show_text(self._comments.get(key, ""))
        self._form.setVisible(self._chosen.is_open)
        self.send_back.setEnabled(self._chosen.needs_review)

    def _edit(self) -> None:
        open_writing(self._actions, WritingTarget(submission=self.key, is_review=True))

    def _accept(self) -> None:
        comment = self.comment.typed()
        self._decide(
            partial(accept, self.store, self._chosen, self.person(), None, comment), "accepted"
        )

    def _decline(self, decision: Literal["returned", "rejected"]) -> None:
        comment = self.comment.typed()
        self._decide(
            partial(decline, self.store, self._chosen, self.person(), decision, comment), decision
        )

    def _decide(self, decide: Callable[[], object], decision: str) -> None:
        key = self.key
        if self._do(decide, f"Rubric {decision}"):
            self._comments.pop(key, None)
            self.comment.show_text(self._comments.get(self.key, ""))


class OwnRubricsSource(_RubricSource):
    """One person's own submissions and drafts, and nobody else's."""

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self.withdraw = button("Withdraw", self._withdraw)
        self.revise = button("", self._revise, "primary")
        buttons = row(None, self.withdraw, self.revise, gap=8)
        fill(self, column(self.area, self.problem, buttons, gap=8, grow=self.area))

    def entries(self) -> Sequence[SourceEntry]:
        own = [s for s in self._submissions() if s.is_by(self.person()) and not s.is_direct]
        return [*self._listed(own, ("returned",), with_author=False), *self._drafts()]

    def show_entry(self, key: str) -> None:
        is_draft = " " in key
        if is_draft:
            about = "It is kept on this computer, and nobody else has seen it."
            words = Label("A rubric that you have not submitted", "title"), Label(about, "muted")
            self._fill(key, lambda: fill(QWidget(), column(*words, None)))
        else:
            self._fill(key, lambda: submission_view(self.store, self._chosen, for_lead=False))
            mark_read(self.store, self.person(), [review.id for review in self._chosen.reviews])
        is_open = not is_draft and self._chosen.state in ("waiting", "returned")
        self.withdraw.setVisible(is_open)
        self.revise.setVisible(is_open or is_draft)
        self.revise.setText("Go on writing" if is_draft else "Revise")

    def _drafts(self) -> list[SourceEntry]:
        drafts = RubricWriter(self.store, self.person()).drafts().values()
        live = {None, *live_tasks_among(self.store, [d.task for d in drafts if d.task])}
        return [
            SourceEntry(
                d.key, self._subject(d.task, d.fields["rubric"]), "Rubric · Not submitted", "", True
            )
            for d in drafts
            if d.task in live and not d.is_review
        ]

    def _revise(self) -> None:
        is_draft = " " in self.key
        target = WritingTarget(draft=self.key) if is_draft else WritingTarget(submission=self.key)
        open_writing(self._actions, target)

    def _withdraw(self) -> None:
        withdraw = partial(withdraw_submission, self.store, self._chosen, self.person())
        do = partial(self._do, withdraw, "Rubric withdrawn")
        confirm(self, "Withdraw this rubric?", "No lead will review it.", "Withdraw", do)


class OwnDraftsSource(OwnRubricsSource):
    """A lead's drafts alone, since the Inbox already has every submission."""

    def entries(self) -> Sequence[SourceEntry]:
        return self._drafts()


class RubricRequestSource(_RubricSource):
    """The open requests that this person is asked to write rubrics for."""

    for_lead = False

    def __init__(self, store: Store, person: Callable[[], str], actions: Actions) -> None:
        super().__init__(store, person, actions)
        self._open: dict[str, tuple[RequestProgress, int]] = {}  # with how many this person owes
        self._counted: object = None
        self.end = button("End the request", self._end)
        self.write = action_button("Write the next", actions["next_rubric"], "primary")
        buttons = row(None, self.end, self.write, gap=8)
        fill(self, column(self.area, self.problem, buttons, gap=8, grow=self.area))

    def entries(self) -> Sequence[SourceEntry]:
        submissions = self._submissions()
        roster = self.store.roster()
        if self._counted != (counted := (self._change, self.person())):
            self._counted = counted
            is_held = PracticeRecord(self.store).holds_back(self.person()) and not self.for_lead
            self._open = {
                each.request.id: (each, len([*each.owed_by(roster, self.person())]))
                for each in (() if is_held else open_requests(self.store, submissions))
            }
        return [
            SourceEntry(
                key, "Rubrics to write", self._counts(each, owed), each.request.at, owed > 0
            )
            for key, (each, owed) in self._open.items()
            if owed or self.for_lead or is_asked(each.request, roster, self.person())
        ]

    def show_entry(self, key: str) -> None:
        self._fill(key, self._view)
        mark_read(self.store, self.person(), [key])
        self.end.setVisible(self.for_lead)
        self.write.setVisible(self._open[key][1] > 0)

    def _counts(self, progress: RequestProgress, owed: int) -> str:
        if self.for_lead:
            return f"{progress.accepted:,} of {count(len(progress.tasks), 'task')} accepted"
        return f"{count(owed, 'task')} left for you"

    def _view(self) -> QWidget:
        progress, owed = self._open[self.key]
        request = progress.request
        lines = [f"{request.by} asks for a rubric for each task. {self._counts(progress, owed)}."]
        if self.for_lead:
            roster = self.store.roster()
            left = {m.name: len([*progress.owed_by(roster, m.name)]) for m in roster.members}
            lines.append(f"{progress.submitted:,} submitted.")
            lines += [f"{name} has {number:,} to write." for name, number in left.items() if number]
        labels = [Label(line, "muted", wrap=True) for line in lines]
        if request.instructions:
            labels.append(Label(request.instructions, "help", wrap=True))
        return fill(QWidget(), column(Label("Rubrics to write", "title"), *labels, None, gap=8))

    def _end(self) -> None:
        end = partial(end_request, self.store, self.person(), self.key)
        text = "No more of its tasks are given out. What was submitted can still be reviewed."
        confirm(self, "End this request?", text, "End", partial(self._do, end, "Request ended"))


class LeadRequestSource(RubricRequestSource):
    """Every open request, with how far it has got."""

    for_lead = True
