"""The ways of reading the sides' text: raw, unfolded, compared, larger, and scrolled together."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import inf, isinf

from PySide6.QtWidgets import QApplication, QScrollBar

from prefdesk.system.settings import load_settings, update_settings
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.diff import differences

_ZOOMS = (0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 1.75, 2.0)
_SWITCHES = ("raw", "diff", "unfold", "linked")
# How far each key scrolls, in pages. A page keeps a line or two of the one before.
_ARROWS = {"scroll_down": 1 / 3, "scroll_up": -1 / 3}
_PAGE_KEYS = {"page_down": 0.88, "page_up": -0.88, "to_end": inf, "to_start": -inf}
_SIDEWAYS = {"scroll_right": 0.5, "scroll_left": -0.5}
_EVIDENCE_KEYS = {"evidence_down": 0.88, "evidence_up": -0.88}
_MODES = {"raw": "raw text", "diff": "differences underlined"}


class TextControls:
    """Applies the View menu's switches, text size and scrolling to a stage's text views."""

    def __init__(self, actions: Actions, prompt: ChatView, changed: Callable[[], object]) -> None:
        self._actions = actions
        self._prompt = prompt
        self._changed = changed
        self._views: Sequence[ChatView] = ()
        self.beside: list[ChatView] = []  # texts beside the stage, such as the evidence
        self.pointed: ChatView | None = None  # the keyboard's side's, if one is lit
        self._following = False
        self._zoom = 1.0
        self.take_settings()

    @property
    def modes(self) -> list[str]:
        modes = [words for mode, words in _MODES.items() if self._is_on(mode)]
        return modes if self._is_on("linked") else [*modes, "scrolls alone"]

    def handlers(self) -> Handlers:
        return {
            **dict.fromkeys(_SWITCHES, self._switched),
            **{name: partial(self._scroll, pages) for name, pages in _ARROWS.items()},
            **{name: partial(self._turn_page, pages) for name, pages in _PAGE_KEYS.items()},
            **{name: partial(self._scroll_sideways, pages) for name, pages in _SIDEWAYS.items()},
            **{name: partial(self._scroll_beside, pages) for name, pages in _EVIDENCE_KEYS.items()},
            "larger": partial(self._resize_text, 1),
            "smaller": partial(self._resize_text, -1),
        }

    def take_settings(self) -> None:
        size = load_settings(forgiving=True).text_size
        self._zoom = min(_ZOOMS, key=lambda zoom: abs(zoom - size))
        self.apply(self._views)

    def watch(self, view: ChatView) -> None:
        bar = view.verticalScrollBar()
        bar.valueChanged.connect(lambda: self._follow(bar))

    def apply(self, views: Sequence[ChatView]) -> None:
        self._views = views
        zoom = self._zoom * (0.87 if len(views) > 4 else 1)
        self._following = True  # each keeps its own place
        for view in (self._prompt, *views):
            view.set_text_options(TextOptions(self._is_on("raw"), zoom, self._is_on("unfold")))
        self._following = False

    def compare(self) -> None:
        """Each side with the first, and the first with the second."""
        if not self._is_on("diff") or len(self._views) < 2:
            for view in self._views:
                view.show_differences(())
            return
        first, *others = self._views
        for other in reversed(others):
            mine, theirs = differences(first.steps, other.steps)
            other.show_differences(theirs)
        first.show_differences(mine)

    def _is_on(self, switch: str) -> bool:
        return self._actions[switch].isChecked()

    def _switched(self) -> None:
        self.apply(self._views)
        self.compare()
        self._changed()

    def _resize_text(self, by: int) -> None:
        self._zoom = _ZOOMS[min(max(_ZOOMS.index(self._zoom) + by, 0), len(_ZOOMS) - 1)]
        self.apply(self._views)
        self._changed()
        with suppress(OSError):
            update_settings(text_size=self._zoom)

    def _follow(self, leader: QScrollBar) -> None:
        """By share, so that replies of unequal length reach their ends together."""
        settling = any(view.is_drawing for view in self._views)
        if self._is_on("linked") and not self._following and not settling and leader.maximum():
            self._following = True
            for bar in (view.verticalScrollBar() for view in self._views):
                bar.setValue(round(bar.maximum() * leader.value() / leader.maximum()))
            self._following = False

    def _turn_page(self, pages: float) -> None:
        """A text beside the sides that was clicked last goes first, as far as it can."""
        clicked = QApplication.focusWidget()
        beside = clicked if isinstance(clicked, ChatView) and clicked not in self._views else None
        if beside is None or not _move(beside.verticalScrollBar(), pages):
            self._scroll(pages)

    def _scroll_sideways(self, pages: float) -> None:
        for view in (self._prompt, *self._views, *self.beside):
            if view.isVisible():
                view.scroll_sideways(pages)

    def _scroll_beside(self, pages: float) -> None:
        for view in self.beside:
            if view.isVisible():
                view.document().size()  # lays all of it out, so that its bar has its whole range
                _move(view.verticalScrollBar(), pages)

    def _scroll(self, pages: float) -> None:
        """The longest side leads linked ones. Unlinked, the keyboard's side scrolls alone."""
        views = [view for view in self._views if view.isVisible()] or [self._prompt]
        if self.pointed and self.pointed in views and not self._is_on("linked"):
            views = [self.pointed]
        for view in views:
            view.document().size()  # lays all of it out, so that its bar has its whole range
        bars = sorted((view.verticalScrollBar() for view in views), key=QScrollBar.maximum)
        prompt = self._prompt.verticalScrollBar()
        if isinf(pages) and (self._is_on("prompt") or not bars[-1].maximum()):
            _move(prompt, pages)
        elif self._prompt_scrolls_first(bars[-1], pages):
            bars = [prompt]
        for bar in bars[-1:] if self._is_on("linked") and not isinf(pages) else bars:
            _move(bar, pages)

    def _prompt_scrolls_first(self, longest: QScrollBar, direction: float) -> bool:
        """A prompt that was given room is read first, as if it and the replies were one page."""
        if longest.maximum() and not self._is_on("prompt"):
            return False
        bar = self._prompt.verticalScrollBar()
        return bar.value() < bar.maximum() if direction > 0 else not longest.value()


def _move(bar: QScrollBar, pages: float) -> bool:
    """False if it is at that end already."""
    before = bar.value()
    bar.setValue(round(min(max(before + pages * max(bar.pageStep(), 1), 0), bar.maximum())))
    return bar.value() != before
