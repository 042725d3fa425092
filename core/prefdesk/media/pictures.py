"""Pictures for a model, by address: an image's name, or a clip's with a frame's place."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from PIL import Image

from prefdesk.domain.media_kinds import EPISODE, FRAMES_ENDING, VIDEO
from prefdesk.domain.steps import Step
from prefdesk.domain.task import Trajectory
from prefdesk.errors import PrefdeskError
from prefdesk.media.clips import open_clip
from prefdesk.media.files import media_path, unreadable
from prefdesk.store.colour import profile_transform
from prefdesk.store.media import frame_files, is_remote, load_image, open_image

_AT = "#at="  # then the share of the clip's frames that come before


def images_in(steps: Sequence[Step]) -> list[str]:
    return [part.media for step in steps for part in step.parts if part.kind == "image"]


def images_are_local(steps: Sequence[Step]) -> bool:
    """No image is an address on the web, or was missing at its import."""
    return not any(map(is_remote, images_in(steps)))


def pictures_of(side: Trajectory, frames: int) -> list[str]:
    """A clip gives evenly spaced frames, with its first and its last."""
    name = side.frames_file
    if name is None:
        return images_in(side.steps)
    shares = [n / (frames - 1) for n in range(frames)] if frames > 1 else [1]
    return [f"{name}{_AT}{share:.4f}" for share in shares]


def picture_file(media: Path, address: str) -> Path:
    return media_path(media, address.partition(_AT)[0])


def picture_key(media: Path, address: str) -> str:
    """What names a picture's or a clip's pixels in a cache.

    It is the address, unless a colour profile is applied: results that were cached from the
    file's unconverted values must not be found.
    """
    with suppress(PrefdeskError), unreadable("image"), ExitStack() as files:
        path = picture_file(media, address)
        if path.suffix == FRAMES_ENDING:
            archive = files.enter_context(zipfile.ZipFile(path))
            first = open_image(files.enter_context(archive.open(archive.namelist()[0])))
        else:
            first = open_image(frame_files(path)[0] if path.is_dir() else path)
        if profile_transform(files.enter_context(first)):
            return f"{address}#srgb"
    return address


def load_picture(media: Path, address: str, side: int) -> Image.Image:
    """Shrunk until its longer side is within `side`."""
    name, is_frame, share = address.partition(_AT)
    if is_frame:
        kind = EPISODE if name.endswith(EPISODE.endings) else VIDEO
        clip = open_clip(media, Trajectory("", {kind.key: name}))
        if clip.frames is None:
            raise PrefdeskError("This episode has no pictures.")
        picture = clip.frame(round(float(share) * (len(clip.times) - 1))).copy()
    else:
        with unreadable("image"):
            picture = load_image(media_path(media, name))
    picture.thumbnail((side, side), Image.Resampling.LANCZOS)
    return picture
