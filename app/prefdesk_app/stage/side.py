"""One trajectory in a card, with the viewer that suits it."""

from collections.abc import Sequence
from textwrap import shorten

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QSizePolicy, QStackedWidget

from prefdesk.domain.media_kinds import AUDIO
from prefdesk.domain.region import Region
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.viewers import VIEWERS, candidate_viewers
from prefdesk.system.logs import log_error
from prefdesk.system.wording import count
from prefdesk_app.stage.chips import RegionChip, RegionChips
from prefdesk_app.viewers.base import FoldedPrefix, PartViewer, Viewer, ViewerContext
from prefdesk_app.viewers.screens.base import TraceViewer
from prefdesk_app.viewers.sound.recordings import recordings_in
from prefdesk_app.viewers.text import TextViewer
from prefdesk_app.widgets.basics import ElidedLabel, Label, button, column, fill, restyle, row

_LONGEST_FAILURE = 300  # characters


class SideCard(QFrame):
    """One side of an item: its letter, its viewer and its regions' chips.

    Of where the trajectory came from, it shows only what it is told to.
    """

    state_changed = Signal()  # as a viewer's
    touched = Signal()
    picked = Signal()  # a click on the card itself, and not on what it shows
    selected = Signal()
    chosen = Signal(object)
    moved = Signal(object, object)

    def __init__(self, letter: str, context: ViewerContext) -> None:
        super().__init__()
        self.letter = letter
        self._context = context
        self.trajectory: Trajectory | None = None
        self.badge = Label(letter, "side")
        self.about = ElidedLabel(look="hint")
        self.badge.setMinimumSize(26, 26)
        self.badge.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._back = button("‹ Back to the text", self.show_text, "link")
        self._back.hide()
        self.header = row(self.badge, self._back, self.about, gap=10, grow=self.about)
        self._viewers: dict[str, Viewer] = {}  # by name, each made on first use
        self._viewer_name = "text"  # of the one that was chosen for the trajectory
        self._logged: set[str] = set()  # the viewers whose failure is in the log
        self.viewer_failure = Label(look="warning", wrap=True)
        self.viewer_failure.setMinimumWidth(1)
        self.viewer_failure.hide()
        self._stack = QStackedWidget()
        self.chips = RegionChips(f"Regions of {letter}")
        self.chips.chosen.connect(self.chosen)
        self.viewer = self._viewer("text")
        assert isinstance(self.viewer, TextViewer)
        self._text = self.viewer
        self.view = self.viewer.text
        self.view.enlarged.connect(self._open_part)
        self.view.picture_failed.connect(self.state_changed)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        content = column(
            self.header, self.viewer_failure, self._stack, self.chips, gap=4, grow=self._stack
        )
        fill(restyle(self, "look", "card"), content, 14, 10)

    @property
    def id(self) -> str:
        return self.trajectory.id if self.trajectory else ""

    @property
    def is_text(self) -> bool:
        """Whether the built-in text viewer has it, even while one of its images is enlarged."""
        return self.trajectory is not None and (self._viewer_name == "text" or bool(self.screens))

    @property
    def shows_text(self) -> bool:
        return self.viewer is self._text or self.screens is not None

    @property
    def screens(self) -> TraceViewer | None:
        """The viewer on show, if it is a GUI agent's. That one has the text viewer inside it."""
        return self.viewer if isinstance(self.viewer, TraceViewer) else None

    @property
    def facts(self) -> list[str]:
        steps = len(self.trajectory.steps) if self.trajectory else 0
        cut_off = bool(self.trajectory and self.trajectory.cut_off)
        facts = [count(steps, "step")] if steps > 1 else []
        if cut_off:
            facts.append("cut off at a token limit")
        if self.viewer.is_animated:
            facts.append("animated")
        return facts

    @property
    def problem(self) -> str:
        """Why one of its images or clips could not be decoded."""
        problems = [self.view.problem, *(viewer.problem for viewer in self._viewers.values())]
        return next(filter(None, problems), "")

    @property
    def recordings(self) -> list[tuple[int, int]]:
        """The step and the part of each one in its messages."""
        return recordings_in(self.trajectory.steps) if self.trajectory and self.is_text else []

    def play_next_recording(self) -> None:
        """After the last comes the first."""
        places = self.recordings
        place = self.viewer.place if isinstance(self.viewer, PartViewer) else None
        if self.viewer.keeps_selection and self.viewer.selection():
            return  # it would be lost
        following = places.index(place) + 1 if place and place in places else 0
        self._open_part(*places[following % len(places)])

    def drawing(self) -> Region | None:
        """A box, a mask or a time range that is not marked yet, even on an image out of sight."""
        if self.screens:
            return self.screens.drawing()
        viewer = self._drawn_in()
        return viewer.selection() if viewer else None

    def show_drawing(self) -> None:
        viewer = self._drawn_in()
        if viewer and viewer is not self.viewer:
            self._switch(viewer, back=True)
            self.show_regions(self.chips.chips)

    def clear_selection(self) -> None:
        for viewer in self._viewers.values():
            viewer.clear_selection()

    def show_trajectory(self, trajectory: Trajectory | None, folded_prefix: FoldedPrefix) -> None:
        """In the first viewer that accepts it and works. A plugin's failure is told on the card."""
        had_trajectory = self.trajectory is not None
        self.trajectory = trajectory
        self.chips.show_chips(())
        self.viewer_failure.hide()
        if trajectory:
            *from_plugins, built_in = candidate_viewers(trajectory)
            if not any(self._try_viewer(name, trajectory, folded_prefix) for name in from_plugins):
                self._show_in(built_in, trajectory, folded_prefix)
        for viewer in self._viewers.values() if had_trajectory else ():
            is_in_use = viewer is self.viewer or (viewer is self._text and self.shows_text)
            if trajectory is None or not is_in_use:
                viewer.release()

    def show_regions(self, chips: Sequence[RegionChip]) -> None:
        self.chips.show_chips(chips)
        self.viewer.show_regions([chip.overlay for chip in chips])

    def reveal(self, region: Region) -> None:
        if self.trajectory and self.is_text and not self.screens:
            if region.box or region.mask or region.time:
                self._enlarge(region.step or 0, region.locate(self.trajectory.steps))
            else:
                self.show_text()
        self.viewer.reveal(region)

    def mousePressEvent(self, _: QMouseEvent) -> None:
        self.picked.emit()

    def _drawn_in(self) -> Viewer | None:
        viewers = self._viewers.values()
        return next(
            (viewer for viewer in viewers if viewer.keeps_selection and viewer.selection()), None
        )

    def _try_viewer(self, name: str, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> bool:
        """Says whether a plugin's viewer now shows the trajectory."""
        accepts = VIEWERS[name].accepts
        try:
            if accepts and not accepts(trajectory):
                return False
            self._show_in(name, trajectory, folded_prefix)
        except Exception as error:  # whatever a plugin does wrong, labelling goes on
            self._report_failure(name, error)
            return False
        return True

    def _show_in(self, name: str, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        self._viewer_name = name
        viewer = self._viewer(name)
        self._place_text(viewer)
        self._switch(viewer, back=False)
        self.viewer.show_trajectory(trajectory, folded_prefix)
        self.viewer.show_regions(())

    def _place_text(self, viewer: Viewer) -> None:
        """The text viewer goes inside that of a GUI agent, and comes back out for any other."""
        is_out = self._stack.indexOf(self._text) >= 0
        if isinstance(viewer, TraceViewer):
            if is_out:
                self._stack.removeWidget(self._text)
                viewer.wrap(self._text)
        elif not is_out:
            if self.screens:
                self.screens.release()
            self._stack.addWidget(self._text)
            self.view.linked_pictures = ()
            self.view.show_current_steps(range(0))

    def _report_failure(self, name: str, error: Exception) -> None:
        if broken := self._viewers.pop(name, None):  # the next trajectory gets a new one
            self._stack.removeWidget(broken)
            broken.deleteLater()
        if name not in self._logged:
            self._logged.add(name)
            log_error(f"the viewer {name!r}", error)
        why = error if isinstance(error, PrefdeskError) else f"{type(error).__name__}: {error}"
        text = f"The viewer {name!r} failed, so another shows this. {why}"
        self.viewer_failure.setText(shorten(text, _LONGEST_FAILURE, placeholder="…"))
        self.viewer_failure.show()

    def _viewer(self, name: str) -> Viewer:
        if name not in self._viewers:
            widget = VIEWERS[name].widget
            viewer_class = widget.load()
            if not (isinstance(viewer_class, type) and issubclass(viewer_class, Viewer)):
                raise PrefdeskError(f"{widget.path} is not a subclass of Viewer.")
            viewer = viewer_class(f"Side {self.letter}", self._context)
            viewer.state_changed.connect(self.state_changed)
            viewer.selected.connect(self.selected)
            viewer.chosen.connect(self.chosen)
            viewer.moved.connect(self.moved)
            self._stack.addWidget(viewer)
            self._viewers[name] = viewer
        return self._viewers[name]

    def _switch(self, viewer: Viewer, *, back: bool) -> None:
        self.viewer = viewer
        self._stack.setCurrentWidget(viewer)
        self._back.setVisible(back)

    def _open_part(self, step: int, part: int) -> None:
        if self.screens:
            self.screens.show_picture_at(step, part)
            self.touched.emit()
            return
        self._enlarge(step, part)
        if isinstance(self.viewer, PartViewer):
            self.viewer.play()

    def _enlarge(self, step: int, part: int) -> None:
        assert self.trajectory is not None
        steps = self.trajectory.steps
        is_recording = steps[step].parts[part].kind == AUDIO.key
        viewer = self._viewer("audio" if is_recording else "image")
        assert isinstance(viewer, PartViewer)
        if not ((is_recording or viewer.selection()) and viewer.shows_part(steps, step, part)):
            viewer.show_part(steps, step, part)
        self._switch(viewer, back=True)
        self.show_regions(self.chips.chips)
        self.touched.emit()

    def show_text(self) -> None:
        if not self.shows_text:
            if self.viewer.has_time:
                self._context.clock.set_playing(False)
            if not self.viewer.selection():  # an animation would go on playing out of sight
                self.viewer.release()
            self._switch(self._viewers["text"], back=False)
            self.show_regions(self.chips.chips)
            self.touched.emit()
