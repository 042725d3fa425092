"""One annotator's session: changing the annotation of the item on show, answering, and undoing."""

import math
import random
import statistics
from collections import deque
from contextlib import suppress
from dataclasses import replace

from prefdesk.domain.rubric import Criterion
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.labeling.annotation import Annotation
from prefdesk.labeling.answers import answer_words, offered, verdict
from prefdesk.labeling.feedback.final_answers import AnswerIsFinal, answer_seen
from prefdesk.labeling.form.requirements import Incomplete, Missing, missing_parts, newly_missing
from prefdesk.labeling.rubric_changes import ready_to_store
from prefdesk.labeling.session_entry import SessionEntry, UndoStep
from prefdesk.labeling.session_history import SessionHistory
from prefdesk.labeling.stopwatch import Stopwatch
from prefdesk.store.store import Store


class LabelSession(SessionHistory):
    """The Qt-free model of the Label page: answers and changes the items of a history.

    Until an item is answered, its annotation is a draft. After that, each change is a revision,
    until the annotator has been shown the right answer.
    """

    def __init__(
        self,
        store: Store,
        annotator: str,
        rng: random.Random | None = None,
        stopwatch: Stopwatch | None = None,
        search_timeout: float = math.inf,
    ) -> None:
        """After `search_timeout` seconds, a search for the next item is left to `search`."""
        super().__init__(store, annotator, rng, stopwatch, search_timeout)
        self._recent_seconds: deque[float] = deque(maxlen=20)

    @property
    def pace(self) -> float | None:
        """The usual seconds an item, of late. The median, so that a break does not count."""
        return statistics.median(self._recent_seconds) if self._recent_seconds else None

    @property
    def missing(self) -> list[Missing]:
        """The required parts to point at: those that kept an answer or a revision from counting."""
        if self.current and self._entry.was_incomplete:
            given = self.current.annotation
            with suppress(BadInput):  # a ranking's places count before they are saved
                if self.current.mode == "ranking":
                    given = replace(
                        given,
                        verdict=verdict("save", self.current.ids, given, self.project_settings),
                    )
            return missing_parts(self.current, given, self.project_settings)
        return self._taken_by(self._entry.draft) if self.current else []

    @property
    def can_undo(self) -> bool:
        return bool(self._undo)

    def edit_draft(self, annotation: Annotation) -> None:
        """A change that comes letter by letter. `save_drafts` and `commit_draft` store it."""
        if self.current:
            self._entry.draft = annotation
            self.current = replace(self.current, annotation=annotation)

    def change(self, annotation: Annotation) -> None:
        """Replaces the annotation. It is on disk when this returns, and one step to undo."""
        entry = self._entry
        if self.current and annotation != self.current.annotation:
            if entry.answered and annotation.with_typed(entry.base) != entry.base:
                self._require_unseen(entry)
            places = None
            if entry.answered:
                is_reranked = self.current.mode == "ranking" and annotation.is_reranked
                places = annotation.ranks if is_reranked else None
                if places and len(places) == len(entry.shown):
                    annotation = replace(
                        annotation,
                        verdict=verdict("save", entry.shown, annotation, self.project_settings),
                    )
            if entry.answered and not self._taken_by(annotation):
                self._write(entry, annotation)
            else:
                self._undo.append(UndoStep(entry, entry.draft, entry.base, None))
                entry.draft = annotation
            entry.places = places
            self._load()
            self.save_drafts()

    def commit_draft(self) -> bool:
        """Stores what was typed into an answered item, and says if there was any."""
        entry = self._entry if self.current else None
        if entry and entry.answered and entry.draft and self._seen(entry):
            entry.draft = entry.base.with_typed(entry.draft)  # words count in no figure
        is_due = entry and entry.answered and not self._taken_by(entry.draft)
        annotation = entry.draft if entry and is_due else None
        wrote = bool(entry and annotation and self._write(entry, annotation))
        if wrote:
            self._load()
        self.save_drafts()
        return wrote

    def answer(self, name: str) -> Annotation:
        """Answers the current item with one of ANSWERS, and gives what was stored.

        It saves, and only then moves on: if saving fails, the same item stays on show.
        """
        assert self.current is not None
        entry = self._entry
        self._require_pass(entry)
        settings = self.project_settings
        if name not in offered(self.current.mode, settings):
            words = answer_words(name, settings)
            raise BadInput(f"'{words}' does not answer a {self.current.mode} on this form.")
        seconds = self.stopwatch.seconds
        annotation = ready_to_store(self.current.annotation, self.current.rubrics)
        annotation = self._feedback.to_store(entry, annotation, name)
        if name != "skip" or entry.answered:
            self._require_unseen(entry)
        elif self._seen(entry):
            annotation = entry.base
        is_new = not entry.answered
        annotation = replace(
            annotation, verdict=verdict(name, entry.shown, annotation, self.project_settings)
        )
        if missing := missing_parts(self.current, annotation, settings):
            entry.was_incomplete = True
            raise Incomplete(missing)
        self._write(entry, annotation, round(seconds, 3))
        self._feedback.answered(entry, self.annotator)
        entry.was_incomplete = False
        if is_new:
            self._recent_seconds.append(seconds)
        self._move_to(self._first_open())
        with suppress(PrefdeskError):  # the answer is safe, and its draft is known to be spent
            self.save_drafts()
        return annotation

    def undo(self) -> None:
        """Takes back the last change and shows its item. History keeps both."""
        last = self._undo[-1]
        if last.stored is not None and (seen := self._seen(last.entry)):
            self._undo = [step for step in self._undo if step.entry is not last.entry]
            raise AnswerIsFinal(seen, is_answered=last.entry.answered)
        if last.stored is not None:
            stored = self.writer.stored(last.entry, self._item_source.queries.names)
            self.writer.revise(last.entry, stored, last.stored, self.annotator)
        draft = last.draft
        if last.stored is None and last.entry.draft:  # a note typed since is no part of the change
            draft = (draft or last.base).with_typed(last.entry.draft)
        last.entry.draft = draft
        last.entry.base = last.base
        last.entry.places = None
        self._undo.pop()
        if self.current and last.entry is self._entry:
            self._load()
        else:
            self._move_to(self._entries.index(last.entry))
        self.save_drafts()

    def go(self, by: int) -> None:
        """Moves back or forward by one item, if there is one."""
        if self.can_go_back if by < 0 else self.can_go_forward:
            self.commit_draft()
            self._move_to(self._index + by)

    def open(self, task: str, shown: tuple[str, ...]) -> None:
        """Shows any item, with what the annotator has said of it."""
        wanted = SessionEntry(task, shown)
        self._require_pass(wanted)
        self.commit_draft()
        self._move_to(self._entries.index(self._find_or_insert(wanted)))

    def regrade(self) -> None:
        """Grades the item by the newest versions, though it has grades of older ones."""
        self._entry.regrading = True
        self._load()

    def add_criterion(self, criterion: Criterion) -> bool:
        """For the task on show alone. Says whether it is in use, or else waits for review."""
        from prefdesk.study.rubrics.submitting import submit_criterion  # kept out of the start

        submission = submit_criterion(self._store, self.annotator, self._entry.task, criterion)
        if is_accepted := submission.state == "accepted":
            self._entry.regrading = True
            self._load()
        return is_accepted

    def _require_pass(self, entry: SessionEntry) -> None:
        if self._awaits_pass(entry):
            raise BadInput("Pass the practice round first. Your returned work waits until then.")

    def _seen(self, entry: SessionEntry) -> str:
        return answer_seen(self._store, self.annotator, entry)

    def _require_unseen(self, entry: SessionEntry) -> None:
        if seen := self._seen(entry):
            raise AnswerIsFinal(seen, is_answered=entry.answered)

    def _taken_by(self, revised: Annotation | None) -> list[Missing]:
        """The required parts that the answer on show would lose. Such a revision stays a draft."""
        if not (self.current and revised and self._entry.answered):
            return []
        return newly_missing(self.current, self._entry.base, revised, self.project_settings)

    def _write(
        self, entry: SessionEntry, annotation: Annotation, seconds: float | None = None
    ) -> bool:
        """With `seconds` it answers the item."""
        stored = self.writer.stored(entry, self._item_source.queries.names)
        wanted = entry.to_store(
            annotation.rebased(entry.base, Annotation.of(stored, entry.item)), seconds
        )
        was_answered = entry.answered
        if not was_answered:
            entry.batch = self._item_source.batch_of(entry)
        form = self._item_source.form
        wrote = self.writer.revise(entry, stored, wanted, self.annotator, form)
        if wrote or seconds is not None:
            self._undo.append(
                UndoStep(entry, None if was_answered else entry.draft, entry.base, stored)
            )
        entry.draft = None
        return wrote
