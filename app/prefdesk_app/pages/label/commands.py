"""The Label page's calls on its session, and what the annotator is told of each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject, Signal

from prefdesk.domain.rubric import Criterion
from prefdesk.domain.study.questions import ExtraQuestion
from prefdesk.errors import BadInput, PrefdeskError, describe
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import answer_words, offered
from prefdesk.labeling.descriptions import annotation_words
from prefdesk.labeling.feedback.final_answers import AnswerIsFinal
from prefdesk.labeling.form.requirements import Incomplete
from prefdesk.labeling.session import LabelSession
from prefdesk.labeling.session_entry import CurrentItem
from prefdesk_app.keyboard.actions import Actions, Handlers, shortcut_text
from prefdesk_app.pages.label.guards import TOO_SOON, NewItemGuard
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.notice import Notice


class LabelCommands(QObject):
    """Answers, ranks, changes and moves between items. `show` draws the session after each."""

    status_message = Signal(str)
    incomplete = Signal()  # an answer was refused for lack of a required part
    applied = Signal()  # the session took a call, or failed to save it, and was drawn again

    def __init__(
        self,
        session: Callable[[], LabelSession],
        show: Callable[[], None],
        stage: Stage,
        actions: Actions,
        guard: NewItemGuard,
    ) -> None:
        super().__init__(stage)
        self._session = session
        self._show = show
        self._stage = stage
        self._actions = actions
        self._guard = guard
        self.problem = Notice()
        self.is_drawn = False  # whether the screen holds all of the session's current item

    def handlers(self) -> Handlers:
        session = self._session()
        moves = (
            ("undo", session.can_undo, session.undo, "Undone"),
            ("back", session.can_go_back, partial(session.go, -1), ""),
            ("forward", session.can_go_forward, partial(session.go, 1), ""),
        )
        found: Handlers = {
            name: partial(self.move, do, message) for name, can, do, message in moves if can
        }
        shown = session.current
        if shown is None:
            return found
        found |= {
            n: partial(self._answer, n) for n in offered(shown.mode, session.project_settings)
        }
        if shown.mode == "ranking":
            found |= {f"rank_{n + 1}": partial(self._rank, n + 1) for n in range(len(shown.sides))}
        return found

    def change(self, annotation: Annotation, done: str = "") -> None:
        """`annotation` comes from a widget that does not know what was typed since it was drawn."""
        session = self._session()

        def change() -> None:
            shown = session.current
            session.change(annotation.with_typed(shown.annotation) if shown else annotation)
            is_held = shown and shown.answer and session.missing
            self.status_message.emit("Not saved" if is_held else done)

        self.apply(change, None)

    def respond(self, question: ExtraQuestion, choices: tuple[str, ...]) -> None:
        shown = self._shown
        annotation = shown.annotation.responded(question, shown.ids, choices)
        self.change(annotation, "Saved" if shown.answer else "")

    def draft_response(self, question: ExtraQuestion, text: str) -> None:
        shown = self._shown
        self._session().edit_draft(shown.annotation.responded(question, shown.ids, text))

    def place(self, side: int, place: int | None) -> None:
        shown = self._shown
        annotation = shown.annotation.ranked(shown.ids[side], place)
        is_whole = len(annotation.ranks) == len(shown.sides)
        saved = "Saved" if is_whole else "Not saved until all have a place"
        self.change(annotation, saved if shown.answer else "")

    def add_criterion(self, criterion: Criterion) -> None:
        def add() -> None:
            is_in_use = self._session().add_criterion(criterion)
            done = "added for this task" if is_in_use else "sent to a lead for review"
            self.status_message.emit(f"Criterion {done}")

        self.apply(add, None)

    def draft_note(self, note: str) -> None:
        self._session().edit_draft(replace(self._shown.annotation, note=note))

    def commit_draft(self) -> None:
        def commit() -> None:
            if self._session().commit_draft():
                self.status_message.emit("Saved")

        self.apply(commit, None)

    def move(self, move: Callable[[], object], done: str) -> None:
        """To an item that the annotator asked for, which may be answered at once."""
        self.apply(move, done)
        self._guard.release()

    def apply(self, change: Callable[[], object], done: str | None) -> None:
        """Calls the session, says how that went, and shows what the session now has."""
        try:
            change()
        except Incomplete as error:
            self.status_message.emit(str(error))
            self.incomplete.emit()
            return
        except AnswerIsFinal as error:  # a control may show the change, so it is drawn again
            self.status_message.emit(str(error))
        except BadInput as error:
            self.status_message.emit(str(error))
            return
        except (PrefdeskError, OSError) as error:
            self.problem.show_failure("That was not saved. Try again.", describe(error))
            self.status_message.emit("Not saved")
        except Exception:
            self._show()  # the session may have moved on
            raise
        else:
            self.problem.hide()
            if done is not None:
                self.status_message.emit(done)
        self._show()
        self.applied.emit()

    @property
    def _shown(self) -> CurrentItem:
        shown = self._session().current
        assert shown is not None
        return shown

    def _answer(self, name: str) -> None:
        """The handler of each action in ANSWERS: stores the label, and shows the next item."""

        def answer() -> None:
            if not self.is_drawn and name != "skip":  # the screen may hold the item before
                raise PrefdeskError("This item was not shown in full. If it still is not, skip it.")
            saved = annotation_words(self._session().answer(name))
            words = answer_words(name, self._session().project_settings)
            given = ", ".join(saved if name == "save" else [words, *saved])
            summary = f"Saved: {given}" if given else "Saved"
            self.status_message.emit(f"{summary} · {shortcut_text(self._actions['undo'])} to undo")

        if not self._is_too_soon():
            self.apply(answer, None)

    def _rank(self, place: int) -> None:
        if not self._is_too_soon():  # a stray place would shift all that follow it
            side = self._stage.placing
            self.place(side, place)
            self._stage.pick(side + 1)

    def _is_too_soon(self) -> bool:
        if too_soon := self._guard.is_too_soon:
            self.status_message.emit(TOO_SOON)
        return too_soon
