"""The viewer of a GUI agent's trace: one screenshot, the strip of them all, and the text."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from PySide6.QtCore import QRect, QRectF, QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import printable
from prefdesk.domain.masks import Pixels
from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Trajectory
from prefdesk.media.screens.scales import Scales
from prefdesk.media.screens.trace import screen_at, screens_of
from prefdesk_app.viewers.base import FoldedPrefix, Heatmap, RegionOverlay, ViewerContext
from prefdesk_app.viewers.screens.base import TraceViewer
from prefdesk_app.viewers.screens.canvas import ScreenCanvas
from prefdesk_app.viewers.screens.loader import ScreenshotLoader
from prefdesk_app.viewers.screens.strip import STRIP_HEIGHT, CloseUp, ScreenStrip
from prefdesk_app.viewers.selecting.boxes import Box
from prefdesk_app.viewers.text import TextViewer
from prefdesk_app.widgets.accessibility import describe_state
from prefdesk_app.widgets.basics import ElidedLabel, column, fill, row

_GAP = 4
_LEAST_TEXT_HEIGHT = 76
_LEAST_TEXT_WIDTH = 250
_LEAST_FOR_CLOSE_UP = 420
_UNSEEN = "It had seen no screenshot yet, when it did this:"
_OF_THE_PROMPT = "This screenshot is the prompt's, so it takes no box. Mark the step instead"


class ScreensViewer(TraceViewer):
    """Shows a screen with its actions, beside the card's own text viewer, which it wraps.

    The text and the screen follow each other. Its regions are the text's, and boxes and masks.
    """

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__(name, context)
        self._steps: Sequence[Step] = ()
        self._scales: Scales | None = None
        self._regions: Sequence[RegionOverlay] = ()
        self._heatmap: Heatmap = ()
        self._aspect = 1.6  # until the first screenshot is decoded, that of the trace before
        self._has_aspect = False
        self._has_targets = False  # an action with a settled place has been on show
        self._drawn_elsewhere: tuple[int, Region, Box | Pixels] | None = None  # not marked yet
        self._is_leading = False  # it is scrolling the text
        # While an item is laid out its texts scroll, and each other, which is no reader's doing.
        self._settling = QTimer(self, singleShot=True, interval=0)
        self._settling.timeout.connect(self._settle)
        self._loader = ScreenshotLoader(context.media, self)
        self._loader.loaded.connect(self._take_loaded)
        self.canvas = ScreenCanvas(context)
        self.canvas.touched.connect(self.selected)
        self.canvas.drawn.connect(self._take_drawing)
        self.canvas.chosen.connect(self.chosen)
        self.canvas.moved.connect(self.moved)
        self.strip = ScreenStrip(self._loader)
        self.strip.picked.connect(self._pick)
        self.strip.resized.connect(self._load)
        self._close_up = CloseUp(self.canvas)
        self._count = ElidedLabel(look="hint")
        self._count.setMinimumWidth(self._count.fontMetrics().horizontalAdvance("00 of 00"))
        below = row(self.strip, self._count, self._close_up, gap=6, grow=self.strip)
        self._pane = fill(QWidget(self), column(self.canvas, below, gap=_GAP, grow=self.canvas))

    @property
    def drawing_canvas(self) -> ScreenCanvas:
        return self.canvas

    def wrap(self, text: TextViewer) -> None:
        if self._text is None:
            text.text.verticalScrollBar().valueChanged.connect(self._follow_text)
            text.text.selection_set.connect(self._follow_selection)
        super().wrap(text)

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        self.release()
        screens = screens_of(self.context.task, trajectory)
        actions = [action for screen in screens for action in screen.actions]
        self._scales = Scales(self.context.task, trajectory, actions)
        self._steps = trajectory.steps
        self.has_picture = bool(screens)
        self.hint = "Select text, or drag a box, to mark it." if screens else self.text.hint
        self._pane.setVisible(bool(screens) and self.context.shows_screens)
        self._arrange()
        self.text.text.linked_pictures = {screen.media for screen in screens}
        self.text.show_trajectory(trajectory, folded_prefix)
        self.screens = screens
        self.strip.screens = screens
        if screens:
            first = screen_at(screens, folded_prefix.steps)  # where the sides part
            self._show(first if screens[first].media else first + 1)
            self._settling.start()

    def go_to_screen(self, position: int) -> None:
        index = min(max(position, 0), len(self.screens) - 1)
        if index != self.index:
            self._show(index)
            self._lead_text()
        self.position = position

    def show_screens(self, shown: bool) -> None:
        self._pane.setVisible(shown and bool(self.screens))
        self._arrange()

    def show_picture_at(self, step: int, part: int) -> None:
        self.show_screens(True)
        if self.screens[self.index].place != (step, part):
            self._show([screen.place for screen in self.screens].index((step, part)))

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        self._regions = regions
        self.text.show_regions(regions)
        if self.screens:
            self.strip.marks = {self._screen_of(each.region): each for each in regions}
            self.strip.update()
            self.canvas.show_regions([each for each in regions if self._is_here(each.region)])

    def show_heatmap(self, heatmap: Heatmap) -> None:
        self._heatmap = heatmap
        self.text.show_heatmap(heatmap)
        if self.screens:
            values = defaultdict(list)
            for region, value in heatmap:
                values[self._screen_of(region)].append(value)
            self.strip.heat = {index: fmean(each) for index, each in values.items()}
            self._show(self.index)

    def drawing(self) -> Region | None:
        place = self.screens[self.index].place if self.screens else None
        if place and (shape := self.canvas.shape()):
            return Region.inside(self._steps, *place, **shape)
        return self._drawn_elsewhere[1] if self._drawn_elsewhere else None

    def clear_selection(self) -> None:
        """The text's first, so that marking words costs no drawing."""
        if self.text.selection():
            self.text.clear_selection()
        else:
            self._drawn_elsewhere = None
            self.canvas.clear()

    def reveal(self, region: Region) -> None:
        if self.screens and (region.box or region.mask):
            if self._drawn_elsewhere and self._drawn_elsewhere[1] == region:
                self._show(self._drawn_elsewhere[0])
            self.show_picture_at(region.step or 0, region.locate(self._steps))
            self._lead_text()
            return
        self.text.reveal(region)
        if self.screens:
            self._show(self._screen_of(region))

    def zoom(self, factor: float) -> bool:
        """Towards what the agent pointed at."""
        if self._pane.isHidden() or not self.canvas.zoom(factor):
            return False
        self._look_at_target()
        return True

    def release(self) -> None:
        self.screens = []
        self.index = 0
        self._settling.stop()
        self._regions = self._heatmap = ()
        self._drawn_elsewhere = None
        self._has_aspect = self._has_targets = False
        self.problem = ""
        self.strip.screens = ()
        self.strip.current = 0
        self.strip.marks = {}
        self.strip.heat = {}
        self._close_up.picture = None
        self._loader.clear()
        self.canvas.remark = ""
        self.canvas.clear()
        self.canvas.show_picture(None)

    def resizeEvent(self, _: QResizeEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """The text goes under the screenshot or beside it, whichever leaves that larger."""
        if self._text is None or self._text.parent() is not self:
            return
        whole = self.rect()
        if self._pane.isHidden():
            self._text.setGeometry(whole)
            return
        below = STRIP_HEIGHT + _GAP
        height = whole.height() - below
        above_text = min(whole.width(), (height - _LEAST_TEXT_HEIGHT - _GAP) * self._aspect)
        beside_text = min(whole.width() - _LEAST_TEXT_WIDTH, height * self._aspect)
        if beside_text > above_text:
            pane = QRect(
                0, 0, round(beside_text), min(round(beside_text / self._aspect), height) + below
            )
            text = whole.adjusted(pane.width() + 2 * _GAP, 0, 0, 0)
        else:
            pane = QRect(0, 0, whole.width(), max(round(above_text / self._aspect), 0) + below)
            text = whole.adjusted(0, pane.height() + _GAP, 0, 0)
        self._offer_close_up(pane.width())
        self._pane.setGeometry(pane)
        if text != self._text.geometry():
            if self.screens:
                self._settling.start()
            self._text.setGeometry(text)

    def _show(self, index: int) -> None:
        is_new = index != self.index
        if is_new:
            self._move_drawing(index)
            self.canvas.remark = ""
        self.position = self.strip.current = self.index = index
        screen = self.screens[index]
        self._load()
        self._show_picture()
        self.canvas.heatmap = [unit for unit in self._heatmap if self._is_here(unit[0])]
        self.canvas.show_regions([each for each in self._regions if self._is_here(each.region)])
        self._count.setText(f"{index + 1:,} of {len(self.screens):,}")
        words = [self._count.text(), *(action.words for action in screen.actions)]
        describe_state(self.strip, ". ".join(words))
        self.strip.update()
        is_last = index + 1 == len(self.screens)
        end = len(self._steps) if is_last else self.screens[index + 1].first_step
        self.text.text.show_current_steps(range(screen.first_step, end))
        if is_new:
            self._look_at_target()

    def _show_picture(self) -> None:
        """Its thumbnail stands in until it is decoded."""
        screen = self.screens[self.index]
        loader = self._loader
        picture = loader.pictures.get(screen.media) or loader.thumbnails.get(screen.media)
        if not screen.media:
            message = "\n".join([_UNSEEN, *(each.words for each in screen.actions[:8])])
        else:
            message = "" if picture else loader.problems.get(screen.media, "Loading…")
        self.canvas.show_picture(picture, printable(message))
        assert self._scales is not None
        size = (picture.width, picture.height) if picture else None
        self.canvas.show_actions(
            [(action, self._scales.place(action, size)) for action in screen.actions]
            if size
            else ()
        )
        self._close_up.picture = loader.pictures.get(screen.media)
        self._close_up.update()
        self._has_targets |= self.canvas.target is not None
        self._offer_close_up(self._pane.width())

    def _offer_close_up(self, width: int) -> None:
        self._close_up.setVisible(self._has_targets and width >= _LEAST_FOR_CLOSE_UP)

    def _load(self) -> None:
        names = [screen.media for screen in self.screens]
        self._loader.want(
            names[self.index : self.index + 2], [names[index] for index in self.strip.in_view()]
        )

    def _take_loaded(self) -> None:
        picture = self._loader.pictures.get(self.screens[self.index].media)
        if picture is not self._close_up.picture or self.canvas.picture is None:
            self._show_picture()
        if picture and not self._has_aspect:
            self._has_aspect = True
            self._aspect = picture.width / picture.height
            self._arrange()
        self.report_problem(next(iter(self._loader.problems.values()), ""))

    def _look_at_target(self) -> None:
        zoom = self.context.camera.zoom
        target = self.canvas.target
        if target is not None and zoom > 1:
            self.canvas.look_at(target, QRectF(self.canvas.rect()).center(), zoom)

    def _pick(self, index: int) -> None:
        self.go_to_screen(index)
        self.selected.emit()  # so this side gets the keyboard

    def _lead_text(self) -> None:
        """Scrolls to what the agent said on this screen."""
        first = self.screens[self.index].first_step
        last = len(self._steps) - 1
        own = (n for n in range(first, last + 1) if self._steps[n].role == "assistant")
        self._is_leading = True
        self.text.text.scroll_alone_to(next(own, last))
        self._is_leading = False

    def _settle(self) -> None:
        if selection := self.text.selection():
            self.text.reveal(selection)
        else:
            self._lead_text()

    def _follow_text(self) -> None:
        view = self.text.text
        is_readers = not (self._is_leading or view.is_drawing or self._settling.isActive())
        if not (is_readers and self.screens) or self.selection():
            return
        bar = view.verticalScrollBar()
        step = len(self._steps) if bar.value() == bar.maximum() > 0 else view.first_visible_step()
        if (index := screen_at(self.screens, step)) != self.index:
            self._show(index)

    def _follow_selection(self) -> None:
        selection = self.text.selection() if self.screens else None
        if selection and (index := self._screen_of(selection)) != self.index:
            self._show(index)

    def _take_drawing(self) -> None:
        if self.screens[self.index].place is None:
            self.canvas.remark = _OF_THE_PROMPT
            self.canvas.clear()
        else:
            self._drawn_elsewhere = None
            self.text.clear_selection()
        self.selected.emit()

    def _move_drawing(self, index: int) -> None:
        """What is drawn and not marked stays with its screen."""
        drawing = self.drawing()
        if drawing and self.canvas.pending is not None:
            self._drawn_elsewhere = self.index, drawing, self.canvas.pending
        self.canvas.clear()
        if self._drawn_elsewhere and self._drawn_elsewhere[0] == index:
            self.canvas.pending = self._drawn_elsewhere[2]
            self._drawn_elsewhere = None

    def _screen_of(self, region: Region) -> int:
        return screen_at(self.screens, region.step or 0)

    def _is_here(self, region: Region) -> bool:
        is_drawn = bool(region.box or region.mask)
        place = self.screens[self.index].place
        return is_drawn and (region.step or 0, region.locate(self._steps)) == place
