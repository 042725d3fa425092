"""Clips and episodes as frames with real times, and the signals that go with them."""

import struct
import weakref
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import NDArray
from PIL import Image, ImageOps

from prefdesk.domain.media_kinds import FRAMES_ENDING, IMAGE
from prefdesk.domain.task import Trajectory, merge_details
from prefdesk.errors import PrefdeskError
from prefdesk.media.files import ANIMATED_FORMATS, has_several_frames, media_path, unreadable
from prefdesk.store.colour import on_white
from prefdesk.store.media import (
    MAX_PIXELS,
    as_rgb,
    frame_files,
    load_image,
)
from prefdesk.store.video import DEMUXERS, open_video

if TYPE_CHECKING:
    from av import VideoFrame

DEFAULT_FPS = 10.0
MAX_ARRAY_BYTES = 1_000_000_000
_SIGNALS = {"observations": "State", "actions": "Action"}

Frames = Callable[[int], Image.Image]  # in RGB or RGBA


@dataclass
class Clip:
    """A video, an animation or an episode, opened for reading frames by their time.

    It is for one thread at a time. Its files close when the last user lets go of it.
    """

    times: Sequence[float]  # when each frame starts, from 0
    duration: float
    frames: Frames | None = None  # None for an episode without pictures
    # By name: when each row was taken, and the rows.
    signals: dict[str, tuple[NDArray[Any], NDArray[Any]]] = field(default_factory=dict)

    def index_at(self, time: float) -> int:
        return max(bisect_right(self.times, time + 1e-6) - 1, 0)

    def frame(self, index: int, *, transparent: bool = False) -> Image.Image:
        """On white, unless it may stay `transparent`."""
        assert self.frames is not None
        with unreadable("clip"):
            picture = self.frames(index)
        return picture if transparent else on_white(picture)


def open_clip(media: Path, trajectory: Trajectory) -> Clip:
    fps = merge_details(trajectory.details).get("fps") or DEFAULT_FPS
    clip = None
    with unreadable("clip"), ExitStack() as files:
        if trajectory.body.get("video"):
            path = media_path(media, trajectory.body["video"])
            if path.is_dir():  # outside a project, where it has not been packed
                frames = frame_files(path)
                clip = _at_fixed_rate(
                    len(frames), fps, lambda n: load_image(frames[n], transparent=True)
                )
            elif path.suffix == FRAMES_ENDING:
                clip = _frames_archive(path, fps, files)
            else:
                clip = (_video if path.suffix.lower() in DEMUXERS else _animation)(path, files)
        if trajectory.body.get("episode"):
            clip = _episode(media_path(media, trajectory.body["episode"]), clip, fps)
        if clip is None or not clip.times:
            raise PrefdeskError("This clip has no frames.")
        weakref.finalize(clip, files.pop_all().close)
    return clip


def open_animation(path: Path) -> Clip | None:
    """An animated image as a clip. None for a still one."""
    with unreadable("image"), ExitStack() as files:
        if not has_several_frames(path):
            return None
        clip = _animation(path, files)
        weakref.finalize(clip, files.pop_all().close)
    return clip


def _at_fixed_rate(frames: int, fps: float, pictures: Frames | None) -> Clip:
    return Clip([n / fps for n in range(frames)], frames / fps, pictures)


def _frames_archive(path: Path, fps: float, files: ExitStack) -> Clip:
    archive = files.enter_context(zipfile.ZipFile(path))

    def frame(index: int) -> Image.Image:
        with archive.open(f"{index:06}") as stream:
            return load_image(stream, transparent=True)

    return _at_fixed_rate(len(archive.namelist()), fps, frame)


def _animation(path: Path, files: ExitStack) -> Clip:
    image = files.enter_context(Image.open(path, formats=ANIMATED_FORMATS))

    def frame(index: int) -> Image.Image:
        image.seek(index)
        return as_rgb(ImageOps.exif_transpose(image), transparent=True)

    lengths = []
    for index in range(getattr(image, "n_frames", 1)):
        image.seek(index)
        image.load()
        lengths.append(image.info.get("duration") or 1000 / DEFAULT_FPS)
    *times, end = (total / 1000 for total in accumulate(lengths, initial=0))
    return Clip(times, end, frame)


def _video(path: Path, files: ExitStack) -> Clip:
    source = files.enter_context(path.open("rb"))
    container = files.enter_context(open_video(source, path.suffix))
    is_avi = path.suffix.lower() == ".avi"
    stream = container.streams.video[0]
    codec = stream.codec_context
    if codec is None:
        raise PrefdeskError("This clip's pictures are in a format that cannot be decoded.")
    if codec.width * codec.height > MAX_PIXELS:
        raise PrefdeskError(f"This clip's frames have more than {MAX_PIXELS:,} pixels.")
    packets = [(p.pts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size]
    if len(packets) < stream.frames and not is_avi:  # whose count takes in repeats
        raise EOFError
    timestamps = sorted({pts for pts, _, discard in packets if pts is not None and not discard})
    keyframes = sorted(pts for pts, is_key, _ in packets if is_key and pts is not None)
    if is_avi or any(pts is None for pts, *_ in packets):
        # Some containers give the times only to a decoder.
        container.seek(0)
        timestamps = sorted(f.pts for f in container.decode(stream) if f.pts is not None)
        keyframes = []
    unit = float(stream.time_base or 1)
    times = [(stamp - timestamps[0]) * unit for stamp in timestamps]
    decoded: Iterator[VideoFrame] = iter(())
    at: int | None = None

    def frame(index: int) -> Image.Image:
        nonlocal decoded, at
        wanted = timestamps[index]
        before = bisect_right(keyframes, wanted)
        # A seek can land after its target where frames are stored out of order, so earlier
        # starts are tried in turn. None goes on from the last frame.
        starts: list[int | None] = [
            *reversed(keyframes[max(before - 2, 0) : before]),
            min(timestamps[0], 0),
        ]
        if at is not None and at < wanted and not (before and keyframes[before - 1] > at):
            starts.insert(0, None)
        for start in starts:
            if start is not None:
                container.seek(start, stream=stream)
                decoded = container.decode(stream)
            found = next((f for f in decoded if f.pts is not None and f.pts >= wanted), None)
            at = found.pts if found else None
            if found and (at == wanted or start == starts[-1]):
                return _as_played(found, stream.sample_aspect_ratio)
        raise EOFError

    last = times[-1] - times[-2] if len(times) > 1 else 1 / DEFAULT_FPS
    return Clip(times, times[-1] + last, frame)


def _as_played(frame: "VideoFrame", pixel_shape: Fraction | None) -> Image.Image:
    """With square pixels, and turned and mirrored as its file says."""
    picture: Image.Image = frame.to_image()  # type: ignore[no-untyped-call]
    if pixel_shape and pixel_shape != 1 and 1 / 4 <= pixel_shape <= 4:  # beyond that, it is damage
        picture = picture.resize((max(round(picture.width * pixel_shape), 1), picture.height))
    # `rotation` leaves a mirror out, and by itself would put a mirrored clip on its head.
    with suppress(KeyError, ValueError):  # it has no matrix, or side data that PyAV does not know
        a, b, _, c, d = struct.unpack_from("5i", bytes(frame.side_data["DISPLAYMATRIX"]))
        if a * d < b * c:
            picture = picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return picture.rotate(frame.rotation, expand=True) if frame.rotation else picture


def _episode(path: Path, video: Clip | None, fps: float) -> Clip:
    """`rewards` is never read: whoever judges an episode must not see its score."""
    with zipfile.ZipFile(path) as archive:
        if sum(archive.getinfo(f"{name}.npy").file_size for name in _SIGNALS) > MAX_ARRAY_BYTES:
            raise PrefdeskError("This episode's arrays take more than 1 GB, too much to show.")
    with numpy.load(path) as file:
        arrays = {title: numpy.atleast_1d(file[name]) for name, title in _SIGNALS.items()}
    pictures = _pictures(arrays["State"])
    rows = max(map(len, arrays.values()))
    clip = video or _at_fixed_rate(rows, fps, pictures)
    for title, array in arrays.items():
        if array.size and array.dtype.kind in "biuf" and not (pictures and title == "State"):
            # Row by row where the counts agree; otherwise spread over the whole clip.
            paired = abs(len(array) - len(clip.times)) <= 1
            when = numpy.array([*clip.times, clip.duration][: len(array)])
            spread = numpy.arange(len(array)) * clip.duration / len(array)
            clip.signals[title] = when if paired else spread, array.reshape(len(array), -1)
    return clip


def _pictures(array: NDArray[Any]) -> Frames | None:
    """Observations that are images: grey or colour, with the channels first or last."""
    if array.ndim == 4 and array.shape[1] in (1, 3, 4) and array.shape[3] not in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    is_colour = array.ndim == 4 and array.shape[3] in (3, 4)
    is_grey = array.ndim == 3 and min(array.shape[1:]) >= 16
    if not array.size or not (is_colour or is_grey) or array.dtype.kind not in "iuf":
        return None
    scale = 255 if array.dtype.kind == "f" and numpy.nanmax(array) <= 1 else 1

    def frame(index: int) -> Image.Image:
        pixels = numpy.nan_to_num(array[min(index, len(array) - 1)] * scale)
        return as_rgb(Image.fromarray(pixels.clip(0, 255).astype(numpy.uint8)))

    return frame


def check_image(media: Path, trajectory: Trajectory) -> None:
    path = media / trajectory.body[IMAGE.key]
    with unreadable("image"):
        load_image(path)
    open_animation(path)


def check_clip(media: Path, trajectory: Trajectory) -> None:
    """Decodes its first frame."""
    clip = open_clip(media, trajectory)
    if clip.frames:
        clip.frame(0)
