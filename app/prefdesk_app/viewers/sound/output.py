"""The program's one sound output, which holds the device only while it is in use."""

import atexit
import time
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from PySide6.QtCore import QCoreApplication, QObject, QTimer, Signal

from prefdesk.errors import PrefdeskError
from prefdesk_app.viewers.sound.device import DEVICE_LOST, NO_DEVICE, play_until

if TYPE_CHECKING:
    from prefdesk_app.viewers.sound.mixer import Mixer

_IDLE_SECONDS = 3  # before the device is closed. The next play opens whichever is then the default
_STALL_SECONDS = 2  # in which the device asks for nothing. Not every backend reports its loss
_OPENING_SECONDS = 8


class SoundOutput(QObject):
    """Opens, watches and closes the device. A thread does the calls that may hang."""

    changed = Signal()  # its problem
    failed = Signal()  # it could not be opened, or was lost
    taken = Signal(object)  # by a player, so that all others stop
    _reported = Signal(object, str)

    def __init__(self, parent: QObject | None) -> None:
        super().__init__(parent)
        self.problem = ""  # why nothing can be heard
        self.is_open = False
        self.heard: set[Path] = set()  # the files of which something has reached a device
        self._closing: Event | None = None  # of the thread that has the device
        self._thread: Thread | None = None
        self._asked_at = 0.0
        self._watch = QTimer(self, interval=250)
        self._watch.timeout.connect(self._check)
        self._reported.connect(self._take_report)
        atexit.register(self._finish)

    @cached_property
    def mixer(self) -> "Mixer":
        """Made for the first sound, so that a page of text loads nothing that mixes or decodes."""
        from prefdesk_app.viewers.sound.mixer import Mixer

        return Mixer()

    def open(self) -> None:
        """Returns at once. `problem` then says whether there is a device."""
        self._asked_at = time.monotonic()
        if self._closing is None:
            self._closing = Event()
            self._thread = Thread(target=self._serve, args=(self._closing, self.mixer), daemon=True)
            self._thread.start()
            self._watch.start()

    def close(self) -> None:
        if self._closing:
            self._closing.set()
        self._closing = None
        self.is_open = False
        self._watch.stop()
        self.mixer.clear()

    def _serve(self, closing: Event, mixer: "Mixer") -> None:
        with suppress(RuntimeError):  # the program has ended meanwhile
            try:
                play_until(closing, mixer.pull, lambda: self._reported.emit(closing, ""))
            except PrefdeskError as error:
                self._reported.emit(closing, str(error))

    def _take_report(self, closing: Event, problem: str) -> None:
        if closing is not self._closing:
            return
        self.problem = problem
        if problem:
            self.close()
            self.failed.emit()
        else:
            self.is_open = True
            self.mixer.pulled_at = time.monotonic()
        self.changed.emit()

    def _check(self) -> None:
        assert self._closing is not None
        now = time.monotonic()
        if not self.is_open:
            if now - self._asked_at > _OPENING_SECONDS:
                self._take_report(self._closing, NO_DEVICE)
        elif now - self.mixer.pulled_at > _STALL_SECONDS:
            self._take_report(self._closing, DEVICE_LOST)
        elif self.mixer.wanted:
            self._asked_at = now
        elif now - self._asked_at > _IDLE_SECONDS:
            self.close()

    def _finish(self) -> None:
        """The device must not call into an interpreter that is being taken down."""
        if self._thread:
            self.mixer.clear()
            if self._closing:
                self._closing.set()
            self._thread.join(1)


@cache
def sound_output() -> SoundOutput:
    return SoundOutput(QCoreApplication.instance())
