"""The window's end of the process that draws previews, which it keeps within limits."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QFont, QFontInfo, QImage

from prefdesk.system.channel import PICKLE, ChannelClosed, ChildProcess
from prefdesk.system.subprocesses import module_command
from prefdesk_app.theme import code_font
from prefdesk_app.viewers.previews.documents import GenericFonts, Rendering, RenderRequest

MAX_CPU_SECONDS = 8.0
MAX_MEMORY = 1 << 30
_IDLE_SECONDS = 120
_WATCH_SECONDS = 0.1
_ENGINE = "prefdesk_app.viewers.previews.engine"


@dataclass(frozen=True)
class Preview:
    """A document's picture, and what that leaves out. Without a picture, the note says why."""

    image: QImage | None
    note: str


@cache
def generic_fonts() -> GenericFonts:
    def family(name: str, hint: QFont.StyleHint) -> str:
        font = QFont(name)
        font.setStyleHint(hint)
        return QFontInfo(font).family()

    return GenericFonts(
        family("Arial", QFont.StyleHint.SansSerif),
        family("Times New Roman", QFont.StyleHint.Serif),
        QFontInfo(code_font()).family(),
    )


class PreviewRenderer(QObject):
    """Has one preview drawn at a time, by a process that lives only while there is work."""

    rendered = Signal(object, object)  # a RenderRequest, and its Preview

    def __init__(self) -> None:
        super().__init__()
        self._changed = threading.Condition()
        self._wanted: dict[int, list[RenderRequest]] = {}
        self._child: ChildProcess | None = None
        self._stopped_for: str | None = None  # why the child was killed; empty if nobody waits
        threading.Thread(target=self._serve, daemon=True).start()

    def want(self, client: object, requests: Sequence[RenderRequest]) -> None:
        """Replaces what a client waits for. A slow drawing that nobody waits for is stopped."""
        with self._changed:
            self._wanted.pop(id(client), None)
            if requests:
                self._wanted[id(client)] = list(requests)
                self._changed.notify()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted, _IDLE_SECONDS if self._child else None)
                request = next((requests[0] for requests in self._wanted.values()), None)
            if request is None:
                self._close_child()
            elif rendering := self._render(request):
                with self._changed:
                    for client, requests in list(self._wanted.items()):
                        requests[:] = [other for other in requests if other != request]
                        if not requests:
                            del self._wanted[client]
                self.rendered.emit(request, _as_preview(rendering, request.pixel_ratio))

    def _render(self, request: RenderRequest) -> Rendering | None:
        """None if it was given up."""
        is_new = self._child is None
        try:
            child = self._child = self._child or _start_engine()
        except OSError as error:
            return Rendering(f"No preview: its process did not start ({error}).")
        self._stopped_for = None
        done = threading.Event()
        watch = threading.Thread(
            target=self._watch, args=(child, request, is_new, done), daemon=True
        )
        watch.start()
        rendering: Rendering | None = None
        child.send(request)
        with suppress(ChannelClosed):
            rendering = child.receive()
        done.set()
        watch.join()
        if rendering is None or self._stopped_for is not None:
            self._close_child()
        if rendering or self._stopped_for == "":
            return rendering
        return Rendering(f"No preview: {self._stopped_for or 'it could not be drawn'}.")

    def _watch(
        self, child: ChildProcess, request: RenderRequest, is_new: bool, done: threading.Event
    ) -> None:
        """By CPU time, so that a busy machine loses no preview."""
        began = None
        while not done.wait(_WATCH_SECONDS):
            seconds, memory = _usage(child.pid)
            began = seconds if began is None else began
            with self._changed:
                is_wanted = any(request in requests for requests in self._wanted.values())
            if memory > MAX_MEMORY:
                self._stopped_for = "it takes too much memory to draw"
            elif seconds - began > MAX_CPU_SECONDS:
                self._stopped_for = "it takes too long to draw"
            elif not is_wanted and seconds - began > (1 if is_new else 0.3):
                self._stopped_for = ""
            else:
                continue
            child.kill()
            return

    def _close_child(self) -> None:
        if self._child:
            self._child.close()
            self._child = None


@cache
def preview_renderer() -> PreviewRenderer:
    """The one that all views share."""
    return PreviewRenderer()


def _start_engine() -> ChildProcess:
    with Path(os.devnull).open("wb") as nowhere:  # an engine's panic is told in the preview
        command = module_command(sys.executable, _ENGINE)
        return ChildProcess(command, PICKLE, stderr=nowhere, own_session=True)


def _usage(pid: int) -> tuple[float, int]:
    """CPU seconds and resident bytes, with its children's: a Python may be only a launcher."""
    import psutil  # slow to load

    try:
        root = psutil.Process(pid)
        family = [root, *root.children(recursive=True)]
        return (
            sum(sum(process.cpu_times()[:2]) for process in family),
            sum(process.memory_info().rss for process in family),
        )
    except psutil.Error:
        return 0, 0


def _as_preview(rendering: Rendering, pixel_ratio: float) -> Preview:
    if not rendering.pixels:
        return Preview(None, rendering.note)
    width, height = rendering.size
    image = QImage(rendering.pixels, width, height, 4 * width, QImage.Format.Format_RGBA8888)
    image = image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(pixel_ratio)
    return Preview(image, rendering.note)
