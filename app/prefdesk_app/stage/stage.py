"""A prompt above one to nine sides, of which one is the keyboard's."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QHideEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.project_settings import EarlierTurns
from prefdesk.domain.region import Region
from prefdesk.domain.steps import shared_start
from prefdesk.domain.task import Task, Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.labeling.annotation import Annotation, RegionRef
from prefdesk.labeling.answers import LETTERS
from prefdesk.labeling.descriptions import region_ref_words, region_words
from prefdesk.media.availability import check_all_present, check_readable
from prefdesk.system.wording import count
from prefdesk_app.keyboard.actions import Actions, Handlers
from prefdesk_app.stage.chips import RegionChip
from prefdesk_app.stage.code_tools import CodeTools
from prefdesk_app.stage.find import FindBar
from prefdesk_app.stage.font_notice import FontNotice
from prefdesk_app.stage.grid import SideGrid
from prefdesk_app.stage.outline import Outlines
from prefdesk_app.stage.playback import PlaybackControls
from prefdesk_app.stage.prompt_pane import PromptPane
from prefdesk_app.stage.screen_keys import screen_handlers
from prefdesk_app.stage.side import SideCard
from prefdesk_app.stage.text_controls import TextControls
from prefdesk_app.viewers.base import Camera, FoldedPrefix, RegionOverlay, ViewerContext
from prefdesk_app.viewers.chat import ChatView
from prefdesk_app.viewers.sound.recordings import recordings_in
from prefdesk_app.widgets.basics import column, fill, restyle


class Stage(QWidget):
    """Shows one item: its prompt, and a card for each side. One side has the keyboard."""

    changed = Signal()  # the keyboard's side, the selection, or what can be done
    left = Signal()  # the find bar was closed, and the keys should go back to the page
    failed = Signal()  # an image or a clip turned out to be unreadable
    side_made = Signal(object)
    chosen = Signal(object)  # a RegionRef, or None
    moved = Signal(object, object)  # a RegionRef, and its new region

    def __init__(self, media: Path, actions: Actions) -> None:
        super().__init__()
        self._actions = actions
        self.context = ViewerContext(media, self)
        self.sides: list[SideCard] = []
        self._cards: list[SideCard] = []
        self._index = 0
        self.flipped = False
        self._placing = 0
        self._pointed = False  # a pair starts with neither side lit, which would favour it
        self._shown: object = None
        self._remarks: Sequence[str] = ()
        self._absence = ""  # why one of the item's files is not there
        self.prompt_pane = PromptPane(media, actions, self, lambda: self.sides)
        self.prompt = self.prompt_pane.view
        # Queued, since a text finds out in the middle of being typeset.
        self.prompt.picture_failed.connect(self._take_state, Qt.ConnectionType.QueuedConnection)
        self._text_controls = TextControls(actions, self.prompt, self._take_text_options)
        self.outlines = Outlines(self, actions, self.prompt, self.turn_to)
        self._code_tools = CodeTools(self, lambda: self.sides)
        self.font_notice = FontNotice()
        self.finder = FindBar(
            lambda: [self.prompt, *(side.view for side in self.sides), *self._text_controls.beside]
        )
        self.finder.closed.connect(self.left)
        self.finder.found_in.connect(self._bring_forward)
        self.playback = PlaybackControls(self.context, actions, lambda: self.side.viewer)
        self.playback.hide()
        self._grid = SideGrid()
        sides = column(self.prompt_pane, self.prompt_pane.handle, gap=0)
        sides.addLayout(self._grid, 1)
        sides.addStretch(0)
        fill(self, column(self.font_notice, self.finder, sides, self.playback, gap=10, grow=sides))

    @property
    def side(self) -> SideCard:
        return self.sides[self._index]

    @property
    def placing(self) -> int:
        """The index of the side that a typed place goes to. Reading and marking do not move it."""
        return self._index if self.flipped else self._placing

    @property
    def problem(self) -> str:
        """Why an image or a clip of the item cannot be shown, as far as is known yet."""
        problems = [self._absence, self.prompt.problem, *(side.problem for side in self.sides)]
        return next(filter(None, problems), "")

    def can_be_seen(self) -> bool:
        """Whether it has no `problem`. Files that are still loading are tried here and now."""
        for side in self.sides:
            if side.viewer.is_loading and side.trajectory:
                try:
                    check_readable(self.context.media, side.trajectory)
                except PrefdeskError as error:
                    side.viewer.report_problem(str(error))
        return not self.problem

    def handlers(self) -> Handlers:
        found = self._text_controls.handlers() | self.finder.handlers()
        found |= self.prompt_pane.handlers() | self._code_tools.handlers(lambda: self.side)
        found |= self.outlines.handlers(lambda: self.side if self.sides else None)
        if len(self.sides) > 1:
            found |= {"side": self.next_side, "flip": self._flip}
        if any(side.viewer.has_picture or side.viewer.has_time for side in self.sides):
            zooms = {"zoom_in": 1.4, "zoom_out": 1 / 1.4, "zoom_fit": 0}
            found |= {name: partial(self._zoom, factor) for name, factor in zooms.items()}
        if self.sides:
            found |= screen_handlers(self.sides, self.side, self._actions)
        if self._plays:
            found |= self.playback.handlers()
        if self.sides and self.side.recordings:
            found["next_recording"] = self.side.play_next_recording
            if self.side.shows_text:
                found["play"] = self.side.play_next_recording
        if places := recordings_in(self.prompt.steps):
            found["prompt_recording"] = partial(self.prompt.enlarged.emit, *places[-1])
            found.setdefault("play", found["prompt_recording"])
        return found

    def show_item(
        self, task: Task, trajectories: Sequence[Trajectory], earlier_turns: EarlierTurns = "fit"
    ) -> None:
        shown = (task.id, earlier_turns, *(trajectory.id for trajectory in trajectories))
        if shown == self._shown:
            return
        self._shown = ()
        self._index = 0
        self.flipped = False
        self._placing = 0
        self._pointed = len(trajectories) > 2
        self.context.camera = Camera()
        self.context.task = task
        self.context.shows_screens = self._actions["screens"].isChecked()
        while len(self._cards) < len(trajectories):
            self._add_card()
        for unused in self.sides[len(trajectories) :]:
            unused.show_trajectory(None, FoldedPrefix())
        self.sides = self._cards[: len(trajectories)]
        self._arrange()
        self._text_controls.apply([side.view for side in self.sides])
        pairs = ((trajectories[0].steps[:-1], other.steps[:-1]) for other in trajectories[1:])
        common = min((shared_start(*pair) for pair in pairs), default=0)
        who = "both" if len(trajectories) == 2 else "all"
        folded_prefix = FoldedPrefix(
            common, f"{count(common, 'opening step')} that {who} sides share"
        )
        for side, trajectory in zip(self.sides, trajectories, strict=True):
            side.show_trajectory(trajectory, folded_prefix)
        self.outlines.show_sides(self.sides)
        self.prompt_pane.show_task(task, earlier_turns)
        try:
            for steps in (task.steps, *(trajectory.steps for trajectory in trajectories)):
                check_all_present(self.context.media, steps)
            self._absence = ""
        except PrefdeskError as error:
            self._absence = str(error)
        self.font_notice.check([*task.steps, *(s for t in trajectories for s in t.steps)])
        self._text_controls.compare()
        self.finder.search_again()
        self._describe()
        self._shown = shown  # last, so that an item that failed to show is tried again

    def add_view(self, view: ChatView) -> None:
        """A text beside the stage, which Find and the keys that scroll reach too."""
        self._text_controls.beside.append(view)

    def remark(self, remarks: Sequence[str]) -> None:
        """A few words at the head of each side."""
        self._remarks = remarks
        self._describe()

    def show_regions(self, annotation: Annotation, active: RegionRef | None) -> None:
        for side in self.sides:
            chips = []
            for number, region_ref in enumerate(annotation.region_refs, 1):
                if region_ref[0] == side.id and side.trajectory:
                    verdict, words = region_ref_words(annotation, region_ref)
                    words.append(region_words(region_ref[1], side.trajectory.steps))
                    chips.append(
                        RegionChip(
                            RegionOverlay(region_ref[1], number, verdict, region_ref == active),
                            " · ".join(words),
                        )
                    )
            side.show_regions(chips)
            # The row is kept for pictures, which would otherwise shrink under the pointer.
            keeps_row = self.context.editable and not side.is_text and len(self._grid.shown) <= 3
            side.chips.setVisible(bool(chips) or keeps_row)

    def selection(self) -> RegionRef | None:
        region = self.side.viewer.selection() if self.sides else None
        return (self.side.id, region) if region else None

    def clear_selection(self) -> None:
        """The keyboard's side's. What is drawn on the others stays."""
        if self.sides:
            self.side.viewer.clear_selection()

    def show_drawing(self) -> None:
        """Turns to a side that has something drawn on it, and not marked."""
        for side in self.sides:
            if drawing := side.drawing():
                side.show_drawing()
                side.viewer.reveal(drawing)
                self.turn_to(side)
                return

    def reveal(self, region_ref: RegionRef) -> None:
        side = next(side for side in self.sides if side.id == region_ref[0])
        self.turn_to(side)
        side.reveal(region_ref[1])

    def turn_to(self, side: SideCard) -> None:
        """Gives a side the keyboard."""
        self._index = self.sides.index(side)
        self._pointed = True
        for other in self.sides:
            if other is not side and not other.viewer.keeps_selection:
                other.viewer.clear_selection()
        self._arrange()
        self._describe()
        self.changed.emit()

    def pick(self, index: int) -> None:
        """Turns to a side, and gives it the next typed place. After the last comes the first."""
        self._placing = index % len(self.sides)
        self.turn_to(self.sides[self._placing])

    def next_side(self) -> None:
        self.pick(self._index + 1)

    def show_all(self) -> None:
        self.flipped = False
        self.turn_to(self.side)

    def showEvent(self, _: QShowEvent) -> None:
        self._text_controls.take_settings()
        self.prompt_pane.take_settings()
        self.prompt_pane.fit()
        self._text_controls.compare()

    def hideEvent(self, _: QHideEvent) -> None:
        self.context.clock.set_playing(False)

    def resizeEvent(self, _: QResizeEvent) -> None:
        self.prompt_pane.fit()

    @property
    def _plays(self) -> bool:
        return any(side.viewer.has_time or side.viewer.is_animated for side in self.sides)

    def _take_state(self) -> None:
        self._describe()
        if self.problem:
            self.failed.emit()
        if self.sides:
            self.changed.emit()

    def _take_text_options(self) -> None:
        self.prompt_pane.fit()
        self._describe()

    def _bring_forward(self, view: ChatView) -> None:
        for side in self.sides if self.flipped else ():
            if side.view is view:
                self.turn_to(side)

    def _add_card(self) -> None:
        side = SideCard(LETTERS[len(self._cards)], self.context)
        side.setParent(self)
        for signal in (side.touched, side.selected):
            signal.connect(partial(self.turn_to, side))
        side.picked.connect(partial(self.pick, len(self._cards)))
        side.state_changed.connect(self._take_state, Qt.ConnectionType.QueuedConnection)
        side.chosen.connect(partial(self._chose, side))
        side.moved.connect(lambda old, new: self.moved.emit((side.id, old), new))
        self._text_controls.watch(side.view)
        self._code_tools.watch(side)
        side.view.refolded.connect(self.prompt_pane.fit)
        self.outlines.add_to(side)
        self._cards.append(side)
        self.side_made.emit(side)

    def _chose(self, side: SideCard, region: Region | None) -> None:
        self.turn_to(side)
        self.chosen.emit((side.id, region) if region else None)

    def _flip(self) -> None:
        was_flipped = self.flipped
        self.flipped = True
        self.turn_to(
            self.sides[(self._index + 1 if was_flipped else self._index) % len(self.sides)]
        )

    def _arrange(self) -> None:
        self._grid.arrange([self.side] if self.flipped else self.sides, self._cards)

    def _describe(self) -> None:
        self.playback.setVisible(self._plays)
        self.context.player.choose(self.side.viewer if self.sides else None)
        self._text_controls.pointed = self.side.view if self._pointed and self.sides else None
        for index, side in enumerate(self.sides):
            words = [*self._remarks[index : index + 1], *side.facts]
            if side.is_text:
                words += self._text_controls.modes
            if self.flipped:
                words.append("Esc shows all sides")
            side.about.setText(" · ".join(filter(None, words)))
            restyle(side.badge, "current", self._pointed and index == self._index)

    def _zoom(self, factor: float) -> None:
        for side in (self.side, *self.sides):  # they share a camera, so one is enough
            if side.viewer.zoom(factor):
                return
