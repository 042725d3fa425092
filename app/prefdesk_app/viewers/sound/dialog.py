"""The dialog that plays the recordings of a prompt or a rollout."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from prefdesk.domain.steps import Step
from prefdesk_app.viewers.base import ViewerContext
from prefdesk_app.viewers.sound.recordings import recordings_in
from prefdesk_app.viewers.sound.viewer import SoundViewer
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.dialogs import Dialog


class RecordingDialog(Dialog):
    """Plays one recording of some steps at once. The arrow keys go to their others."""

    def __init__(
        self, parent: QWidget, media: Path, steps: Sequence[Step], place: tuple[int, int]
    ) -> None:
        super().__init__(parent, "Recording")
        self._steps = steps
        self._places = recordings_in(steps)
        self._index = self._places.index(place)
        context = ViewerContext(media, self)
        clock = context.clock
        clock.looping = False
        self.viewer = SoundViewer("The recording", context)
        self._note = Label(look="hint")
        self.lay_out(self.viewer, verb="Close", cancel="", grow=self.viewer, note=self._note)
        for key, handler in {
            "Space": clock.toggle,
            "Left": partial(self._turn, -1),
            "Right": partial(self._turn, 1),
        }.items():
            QShortcut(QKeySequence(key), self).activated.connect(handler)
        self.resize(720, 340)
        self._turn(0)

    def hideEvent(self, event: QHideEvent) -> None:
        if event.spontaneous():
            self.viewer.context.clock.set_playing(False)
        else:
            self.viewer.release()
        super().hideEvent(event)

    def _turn(self, by: int) -> None:
        self._index = (self._index + by) % len(self._places)
        step, part = self._places[self._index]
        self.viewer.show_part(self._steps, step, part)
        self.viewer.play()
        words = "Space plays and pauses."
        if len(self._places) > 1:
            which = f"{self._index + 1} of {len(self._places)}, from the {self._steps[step].role}"
            words = f"{which}. {words} Left and Right go to the others."
        self._note.setText(words)
