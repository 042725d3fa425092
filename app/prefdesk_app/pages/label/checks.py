"""What the Label page checks around an answer: unseen or unheard media, drawings, old gold."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from prefdesk.labeling.answers import ANSWERS
from prefdesk.labeling.session import LabelSession
from prefdesk.store.store import Store
from prefdesk_app.keyboard.actions import Handlers
from prefdesk_app.pages.label.gold_dialog import offer_gold_change
from prefdesk_app.pages.label.region_tools import RegionTools
from prefdesk_app.stage.listening import unheard_words
from prefdesk_app.stage.stage import Stage
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.dialogs import Dialog

_VERDICTS = ANSWERS.keys() - {"skip"}
_JUDGING = {*_VERDICTS, "grade", "correct", "criterion", "no_faults"}
_LEAVING = {*ANSWERS, "back", "forward"}


class AnswerChecks(QObject):
    """Wraps the page's handlers, to refuse an answer or to ask before one."""

    def __init__(
        self,
        page: QWidget,
        store: Store,
        session: Callable[[], LabelSession],
        stage: Stage,
        region_tools: RegionTools,
    ) -> None:
        super().__init__(page)
        self._page = page
        self._store = store
        self._session = session
        self._stage = stage
        self._region_tools = region_tools
        page.installEventFilter(self)

    def allows(self, action: str) -> bool:
        """False for one that would judge an item with an image or a clip that cannot be shown."""
        judges = action in _JUDGING or action.startswith("rank_")
        return not (judges and self._stage.problem)

    def guarded(self, handlers: Handlers) -> Handlers:
        """Those that are allowed. Any that leaves the item asks before it drops a drawing."""
        return {
            name: partial(self._leave, name, handler) if name in _LEAVING else handler
            for name, handler in handlers.items()
            if self.allows(name)
        }

    def offer_gold_changes(self, *, leaving: bool = False) -> None:
        """A ranking is changed a place at a time, so its offer waits until the item is left."""
        session = self._session()
        shown = session.current
        is_ranking = shown is not None and shown.mode == "ranking" and not leaving
        in_hand = set(shown.ids) if shown and is_ranking else None
        for key in list(session.writer.replaced):
            task, item = key
            if set(item) != in_hand:
                earlier = session.writer.replaced.pop(key)
                window = self._page.window()
                offer_gold_change(window, self._store, task, earlier, session.annotator)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        is_left = event.type() == QEvent.Type.Hide and not event.spontaneous()
        if is_left and self._page.window().isVisible():
            self.offer_gold_changes(leaving=True)
        return False

    def _leave(self, name: str, handler: Callable[[], object]) -> None:
        if name in _VERDICTS and not self._stage.can_be_seen():
            return
        shown = self._session().current
        is_first_answer = name in _VERDICTS and shown is not None and not shown.answer
        if is_first_answer and (words := unheard_words(self._stage)):
            self._ask_unheard(words, partial(self._check_drawings, handler))
        else:
            self._check_drawings(handler)

    def _ask_unheard(self, words: str, go_on: Callable[[], object]) -> None:
        shown = self._session().current

        def answer() -> None:
            now = self._session().current
            if shown and now and now.ids == shown.ids:
                go_on()

        dialog = Dialog(self._page, "Answer without listening?")
        dialog.setMinimumWidth(480)
        dialog.lay_out(Label(words, wrap=True), verb="Answer anyway", cancel="Go back")
        dialog.confirm.setDefault(False)  # a second Enter must not answer
        dialog.accepted.connect(answer)
        dialog.open()

    def _check_drawings(self, handler: Callable[[], object]) -> None:
        if drawings := self._region_tools.unmarked():
            self._ask_discard(drawings, handler)
        else:
            handler()

    def _ask_discard(self, drawings: list[str], go_on: Callable[[], object]) -> None:
        shown = self._session().current

        def discard() -> None:
            now = self._session().current
            if shown and now and now.ids == shown.ids:  # a sync may have withdrawn it meanwhile
                self._region_tools.discard_unmarked()
                go_on()

        verb, pronoun = ("is", "it") if len(drawings) == 1 else ("are", "they")
        text = (
            f"The {' and the '.join(drawings)} {verb} not marked as good or bad, so {pronoun} "
            "would not be saved."
        )
        dialog = Dialog(self._page, "Discard what you drew?")
        dialog.setMinimumWidth(480)
        dialog.lay_out(Label(text, wrap=True), verb="Discard it and go on", cancel="Go back")
        dialog.confirm.setDefault(False)  # a second Enter must not discard it
        dialog.accepted.connect(discard)
        dialog.rejected.connect(self._stage.show_drawing)
        dialog.open()
