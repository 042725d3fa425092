"""Opening a stored video with PyAV."""

from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from av.container import InputContainer

DEMUXERS = {
    ".mp4": "mp4",
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "matroska",
    ".avi": "avi",
    ".ogv": "ogg",
}


def open_video(source: IO[bytes], ending: str) -> "InputContainer":
    """The container of a video whose file has this ending. The caller closes it."""
    return open_container(source, DEMUXERS[ending.lower()])


def open_container(source: IO[bytes], demuxer: str) -> "InputContainer":
    import av

    # Older tools write a title in the local encoding. PyAV refuses that by default until
    # version 19, which has no such argument.
    is_strict = int(av.__version__.partition(".")[0]) < 19
    lenient: dict[str, Any] = {"metadata_errors": "ignore"} if is_strict else {}
    # With the container named, FFmpeg cannot take the file for a playlist of other addresses.
    container: InputContainer = av.open(source, "r", format=demuxer, **lenient)
    return container


def is_sound_alone(source: IO[bytes], ending: str) -> bool:
    """Whether a video's container holds sound, and no picture but a cover."""
    if ending not in DEMUXERS:
        return False
    import av

    source.seek(0)
    try:
        with open_video(source, ending) as container:
            cover = av.stream.Disposition.attached_pic
            has_pictures = any(not each.disposition & cover for each in container.streams.video)
            return bool(container.streams.audio) and not has_pictures
    except (av.FFmpegError, OSError):
        return False  # it is shown as a damaged clip
