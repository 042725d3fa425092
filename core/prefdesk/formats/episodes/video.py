"""Writing an episode's cameras as one video, whose bytes depend only on their pictures."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy
from PIL import Image, ImageOps

from prefdesk.formats.episodes.cameras import check_pixels
from prefdesk.formats.episodes.episode import Camera

# The number of threads and the processor's instructions would each change the bytes.
_X264 = {"crf": "18", "preset": "veryfast", "x264-params": "threads=2:cpu-independent=1:keyint=30"}
_SMALL = 256  # below this, colour at half size would blur what little there is


def write_video(
    path: Path, cameras: Sequence[Camera], fps: float, pulse: Callable[[], object]
) -> None:
    with ExitStack() as files:
        tracks = [files.enter_context(closing(camera.frames())) for camera in cameras]
        flags = {"fflags": "+bitexact"}
        container = files.enter_context(av.open(str(path), "w", "mp4", container_options=flags))
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options=dict(_X264))
        for step, pictures in enumerate(zip(*tracks, strict=False)):
            if not step:
                cell = max(p.shape[1] for p in pictures), max(p.shape[0] for p in pictures)
                across = len(pictures) if len(pictures) <= 3 else math.ceil(len(pictures) ** 0.5)
                width, height = cell[0] * across, cell[1] * math.ceil(len(pictures) / across)
                check_pixels(width, height)
                is_halved = min(cell) >= _SMALL and not (width % 2 or height % 2)
                stream.width, stream.height = width, height
                stream.pix_fmt = "yuv420p" if is_halved else "yuv444p"
            sheet = numpy.zeros((height, width, 3), numpy.uint8)
            for place, picture in enumerate(pictures):
                top, left = place // across * cell[1], place % across * cell[0]
                sheet[top : top + cell[1], left : left + cell[0]] = _fitted(picture, cell)
            frame = av.VideoFrame.from_ndarray(sheet, format="rgb24")
            frame.pts = step
            container.mux(stream.encode(frame))
            if step % 20 == 19:
                pulse()
        container.mux(stream.encode(None))


def _fitted(picture: Any, cell: tuple[int, int]) -> Any:
    if picture.shape[1::-1] == cell:
        return picture
    return numpy.asarray(ImageOps.pad(Image.fromarray(picture), cell))
