"""Loads what the start leaves out, once the window is on the screen, so that no key waits for it.

A thread loads the libraries. Whatever touches Qt or builds a pydantic schema is not safe there, so
the window's thread does that afterwards, a short step at a time between its events.
"""

import gc
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtGui import QLinearGradient
from PySide6.QtWidgets import QWidget

from prefdesk.domain.steps import steps_of
from prefdesk.domain.value import Value
from prefdesk.system.logs import log_error
from prefdesk_app.background import BackgroundTask
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.fonts import scripts_without_font
from prefdesk_app.viewers.typesetting.highlight import highlight
from prefdesk_app.viewers.typesetting.tex import draw

_LIBRARIES = (
    "prefdesk.media.audio",  # with numpy and Pillow
    "PIL.JpegImagePlugin",
    "PIL.PngImagePlugin",
    "prefdesk.domain.masks",
    "prefdesk.domain.answers.verdicts",
    "prefdesk.media.screens.scales",
    "prefdesk.media.screens.trace",
    "regex",
)
_VIEWERS = ("drawing", "image", "screens.viewer", "timeline", "sound.viewer", "clip")
# Each needs a parser, a font or a Qt class that plain text does not.
_SAMPLES = (
    "# A\n\n- **b** *c* `d`\n\n> e",
    "$a^2$ and $$\\frac{b}{c}$$",
    "```python\na = 1\n```",
    "```diff\n--- a\n+++ a\n@@ -1 +1 @@\n-b\n+c\n```",
    "| a | b |\n|---|---|\n| c | d |",
    "<think>a</think>b",
)
_PAUSE_MS = 5


class WarmUp(QObject):
    """Starts by itself after its window's first paint. A failure is only logged."""

    finished = Signal()

    def __init__(self, window: QWidget) -> None:
        super().__init__(window)
        self._steps = self._work()
        self._timer = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._timer.timeout.connect(self._step)
        self._loading = BackgroundTask(self)
        self._loading.finished.connect(lambda _: self._timer.start())
        window.windowHandle().installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Expose:  # which paints before any timer runs
            watched.removeEventFilter(self)
            self._timer.start()
        return False

    def _step(self) -> None:
        try:
            next(self._steps)
        except StopIteration:
            gc.freeze()
            self.finished.emit()
        except Exception as error:  # the item that needs it will say what is wrong
            log_error("the warm-up", error)
        else:
            if not self._loading.busy:
                self._timer.start()

    def _work(self) -> Iterator[None]:
        yield from _build_schemas()
        self._loading.start(_load_libraries)
        yield
        for name in _VIEWERS:
            import_module(f"prefdesk_app.viewers.{name}")
            yield
        QLinearGradient()  # PySide makes a class on first use, and this has a long enum
        scripts_without_font(["中"])  # Qt lists its fallback fonts
        yield
        view = ChatView("", Path())
        for sample in _SAMPLES:
            view.show_steps(steps_of(sample, "assistant"))
            view.grab()
            yield
        view.deleteLater()


def _build_schemas() -> Iterator[None]:
    """Those that an answer needs."""
    kinds = Value.__subclasses__()
    for kind in kinds:
        kinds += kind.__subclasses__()
        if kind.__module__ in ("prefdesk.domain.judgement", "prefdesk.domain.region"):
            kind.model_rebuild()
            yield


def _load_libraries() -> None:
    try:
        draw("a", display=False)
        for language in ("python", "html"):
            highlight("a", language)
        for name in _LIBRARIES:
            import_module(name)
    except Exception as error:
        log_error("the warm-up", error)
