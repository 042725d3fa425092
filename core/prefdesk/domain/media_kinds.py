"""The kinds of file that a trajectory may be, in one table.

A kind's `medium` chooses its viewer in the window, and its `reads` a reward model's encoder.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from prefdesk.system.registry import LazyImport

RegionShape = Literal["box", "mask", "time"]


@dataclass(frozen=True)
class MediaKind:
    """One kind of file, with all that code which is shared between kinds needs to know of it."""

    key: str  # in a trajectory's body and in the exchange format, and the kind of its `Part`
    title: str  # in a form
    medium: str  # how it is shown and judged. Several kinds may share one
    nouns: tuple[str, str]  # for one and for several of that medium
    endings: tuple[str, ...]
    # Takes a binary stream, and gives the ending to store it under, or raises BadInput.
    probe: LazyImport
    # Takes the media folder and a trajectory, and raises PrefdeskError unless its start decodes.
    check: LazyImport
    region_shapes: tuple[RegionShape, ...]
    reads: tuple[str, ...]  # the ways in which a reward model can read it, the best first
    is_pictures: bool = False  # whether its best way of being read is by an image model
    has_frames: bool = False  # whether it is played, and shown to a judge, as frames
    needs_no_table: bool = False  # whether a folder of such files is imported without a table


FRAMES_ENDING = ".frames"  # of a folder of frames, which is stored as one zip file

IMAGE = MediaKind(
    key="image",
    title="Images",
    medium="image",
    nouns=("image", "images"),
    endings=(".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".avif"),
    probe=LazyImport("prefdesk.store.media:probe_image"),
    check=LazyImport("prefdesk.media.clips:check_image"),
    region_shapes=("box", "mask"),
    reads=("image",),
    is_pictures=True,
    needs_no_table=True,
)
VIDEO = MediaKind(
    key="video",
    title="Clips",
    medium="clip",
    nouns=("clip", "clips"),
    endings=(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".ogv", ".gif", FRAMES_ENDING),
    probe=LazyImport("prefdesk.store.media:probe_video"),
    check=LazyImport("prefdesk.media.clips:check_clip"),
    region_shapes=("box", "mask", "time"),
    reads=("clip",),
    is_pictures=True,
    has_frames=True,
    needs_no_table=True,
)
EPISODE = MediaKind(
    key="episode",
    title="Episodes",
    medium="clip",
    nouns=("clip", "clips"),
    endings=(".npz",),
    probe=LazyImport("prefdesk.store.media:probe_episode"),
    check=LazyImport("prefdesk.media.clips:check_clip"),
    region_shapes=("box", "mask", "time"),
    reads=("episode", "clip"),
    has_frames=True,
)
AUDIO = MediaKind(
    key="audio",
    title="Audio",
    medium="audio",
    nouns=("recording", "recordings"),
    endings=(
        ".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".aiff", ".aif", ".weba",
        ".mka",
    ),
    probe=LazyImport("prefdesk.store.audio:probe_audio"),
    check=LazyImport("prefdesk.media.audio:check_audio"),
    region_shapes=("time",),
    reads=("audio",),
    needs_no_table=True,
)  # fmt: skip
# A trajectory's parts come in this order, and its id depends on them, so a new kind goes last.
MEDIA_KINDS = {kind.key: kind for kind in (IMAGE, VIDEO, EPISODE, AUDIO)}

MEDIUM_NOUNS = {"text": ("reply", "replies")} | {
    kind.medium: kind.nouns for kind in MEDIA_KINDS.values()
}
MEDIA_READS = tuple(dict.fromkeys(way for kind in MEDIA_KINDS.values() for way in kind.reads))
PICTURE_READS = tuple(kind.reads[0] for kind in MEDIA_KINDS.values() if kind.is_pictures)
TIMED_READS = {
    way for kind in MEDIA_KINDS.values() if "time" in kind.region_shapes for way in kind.reads
}
FOLDER_KINDS = tuple(key for key, kind in MEDIA_KINDS.items() if kind.needs_no_table)

if TYPE_CHECKING:
    Medium = str
else:  # so that a field of this type is checked against the table
    Medium = Literal[*MEDIUM_NOUNS]


def kinds_with(shape: RegionShape) -> tuple[str, ...]:
    """The keys of the kinds in which a region may have this shape."""
    return tuple(key for key, kind in MEDIA_KINDS.items() if shape in kind.region_shapes)


def kind_of_file(name: str) -> MediaKind | None:
    """The kind that has this name's ending, in lower case."""
    for kind in MEDIA_KINDS.values():
        if name.endswith(kind.endings):
            return kind
    return None
