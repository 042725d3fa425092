"""What every viewer can do, and what the viewers of one page share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QFont, QPainter
from PySide6.QtWidgets import QWidget

from prefdesk.domain.content import Json
from prefdesk.domain.region import Region
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Task, Trajectory
from prefdesk_app.theme import colours
from prefdesk_app.viewers.clock import PlaybackClock, Range
from prefdesk_app.viewers.sound.player import SoundPlayer

if TYPE_CHECKING:
    from prefdesk_app.viewers.drawing import DrawingCanvas

SIGNS = {"good": "✓", "bad": "✗", "neutral": "", "": ""}


@dataclass(frozen=True)
class TextOptions:
    """How a text view draws: raw or as Markdown, at what size, and with folds open or not."""

    raw: bool = False
    zoom: float = 1.0
    unfolded: bool = False


@dataclass(frozen=True)
class FoldedPrefix:
    """The first steps, folded away under a line that says what they are."""

    steps: int = 0
    words: str = ""


@dataclass(frozen=True)
class RegionOverlay:
    """A marked region as a viewer paints it, with its number and its verdict's colour."""

    region: Region
    number: int
    verdict: str  # good, bad, neutral, or empty for a region that is only linked
    active: bool = False

    @property
    def label(self) -> str:
        return f"{SIGNS[self.verdict]}{self.number}"

    @property
    def words(self) -> str:
        """What its label and colour say, for a screen reader."""
        state = [self.verdict, "active" if self.active else ""]
        return ", ".join([f"Region {self.number}", *filter(None, state)])

    def colour(self, alpha: int = 255) -> QColor:
        colour = QColor(getattr(colours(), self.verdict if SIGNS[self.verdict] else "accent"))
        colour.setAlpha(alpha)
        return colour


@dataclass
class Camera:
    """The zoom and pan that the pictures of one stage share."""

    zoom: float = 1.0  # 1 fits the whole picture
    centre: QPointF = field(default_factory=lambda: QPointF(0.5, 0.5))


class ViewerContext(QObject):
    """What the viewers of one stage share: the media folder, camera, brush, clock and player."""

    changed = Signal()  # the camera, the brush or a scale

    def __init__(self, media: Path, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.media = media
        self.task: Task | None = None  # whose trajectories are on show
        self.shows_screens = True  # a GUI agent's, beside the text of its trace
        self.editable = False
        self.brushing = False
        self.brush = 16  # its radius on screen
        self.camera = Camera()
        self.clock = PlaybackClock(self)
        self.player = SoundPlayer(self.clock, self)
        # Each timeline's lowest and highest value of each signal, so that all use one scale.
        self.extents: dict[object, dict[str, tuple[float, float]]] = {}


Heatmap = Sequence[tuple[Region, float]]  # each unit, from -1 to 1
HEATMAP_LEGEND = (
    "Green raises the score. Red lowers it, and is underlined or hatched where it is strong."
)


def heatmaps_from(sides: Sequence[Sequence[Json]]) -> list[Heatmap]:
    """From each side's scored units, on one scale around their mean."""
    scores = [unit["score"] for units in sides for unit in units] or [0.0]
    middle = fmean(scores)
    spread = 2 * pstdev(scores) or 1
    return [
        [
            (Region.parse(u["region"]), min(max((u["score"] - middle) / spread, -1), 1))
            for u in units
        ]
        for units in sides
    ]


def heat_colour(value: float, most: int = 130) -> QColor:
    colour = QColor(colours().good if value > 0 else colours().bad)
    colour.setAlpha(round(abs(value) * most))
    return colour


def paint_heat(painter: QPainter, area: QRectF, value: float) -> None:
    painter.fillRect(area, heat_colour(value))
    if value < -0.5:
        painter.fillRect(area, QBrush(heat_colour(-1, 220), Qt.BrushStyle.BDiagPattern))


class Viewer(QWidget):
    """The base of the widgets that show a trajectory. Pages know a viewer by this class alone.

    A subclass needs only `show_trajectory`. To take marks on regions it also has `selection`,
    `clear_selection` and `show_regions`, and sends `selected`. `prefdesk.media.viewers` lists them.
    """

    hint = ""  # how to select a region in it
    has_picture = False  # so it takes the keys of the zoom and the brush
    has_time = False  # so it follows the clock, and takes the keys of time ranges

    state_changed = Signal()  # its file turned out to be unreadable, or animated
    selected = Signal()  # the selection changed
    chosen = Signal(object)  # a painted region was clicked, or None for a click beside them
    moved = Signal(object, object)  # a painted region, and what it was dragged into

    def __init__(self, name: str, context: ViewerContext) -> None:
        super().__init__()
        self.context = context
        self.problem = ""  # why its image or clip cannot be shown
        self.is_loading = False
        self.setAccessibleName(name)

    @property
    def is_animated(self) -> bool:
        """Whether it shows an image that plays by the clock."""
        return False

    @property
    def keeps_selection(self) -> bool:
        """Whether its selection is drawn, which takes work, and so stays until it is marked."""
        return self.has_picture or self.has_time

    @property
    def drawing_canvas(self) -> "DrawingCanvas | None":
        """The widget on which the keyboard draws boxes."""
        return None

    def autoplay(self) -> None:
        """Starts the clock if it is on show, unless that would make a sound."""
        player = self.context.player
        self.context.clock.set_playing(self.isVisible() and (player.muted or not player.sounds))

    def report_problem(self, problem: str) -> None:
        self.is_loading = False
        if problem != self.problem:
            self.problem = problem
            self.state_changed.emit()

    def show_trajectory(self, trajectory: Trajectory, folded_prefix: FoldedPrefix) -> None:
        """Replaces what it shows. It must not show `trajectory.details`, which name the model."""
        raise NotImplementedError(f"{type(self).__name__} has no show_trajectory")

    def show_regions(self, regions: Sequence[RegionOverlay]) -> None:
        """Paints the marked regions, in place of those before."""

    def show_heatmap(self, heatmap: Heatmap) -> None:
        """Paints a reward on it, until the next trajectory."""

    def selection(self) -> Region | None:
        """What the user has selected or drawn, and not marked yet."""
        return None

    def clear_selection(self) -> None:
        """Drops the selection."""

    def moved_to_selection(self, region: Region) -> Region | None:
        """A region as it would be in the selection's place. None if nothing is selected."""
        return self.selection()

    def reveal(self, region: Region) -> None:
        """Brings a region into view."""

    def select_from_here(self, *, ends: bool) -> None:
        """Starts a time range at the frame on show, or ends it after that frame."""

    def time_range(self) -> Range | None:
        """The selected time range, or else the active region's."""
        return None

    def zoom(self, factor: float) -> bool:
        """Zooms the shared camera, or a waveform's time. False if it has neither on show."""
        return False

    def release(self) -> None:
        """Lets go of its files; something else takes its place."""


class PartViewer(Viewer):
    """A viewer that can also show one part of a message: an image or a recording."""

    place: tuple[int, int] | None = None  # the step and the part on show

    def show_part(self, steps: Sequence[Step], step: int, part: int) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no show_part")

    def shows_part(self, steps: Sequence[Step], step: int, part: int) -> bool:
        raise NotImplementedError(f"{type(self).__name__} has no shows_part")

    def play(self) -> None:
        """Plays a part that does not start by itself."""


def paint_label(
    painter: QPainter, corner: QPointF, overlay: RegionOverlay, size: float = 8.5
) -> None:
    """A region's sign and number, so that its colour is never all that says good or bad."""
    painter.save()
    font = QFont(painter.font())
    font.setPointSizeF(size)
    font.setBold(True)
    painter.setFont(font)
    metrics = painter.fontMetrics()
    width, height = metrics.horizontalAdvance(overlay.label) + 6, metrics.ascent() + 1
    left = min(max(corner.x(), 0), painter.window().width() - width)
    area = QRectF(left, max(corner.y() - height, 0), width, height)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(overlay.colour())
    painter.drawRoundedRect(area, 3, 3)
    painter.setPen(QColor(colours().card))
    painter.drawText(area, Qt.AlignmentFlag.AlignCenter, overlay.label)
    painter.restore()
