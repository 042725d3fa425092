"""Finding a media file, and saying why it cannot be read. Importing this loads no decoder."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefdesk.errors import PrefdeskError
from prefdesk.store.media import ABSENT, is_remote, open_image, stored_file

# Pillow raises SyntaxError for a broken PNG.
_DECODING_ERRORS = (
    OSError, ValueError, EOFError, LookupError, SyntaxError, zipfile.BadZipFile, zlib.error,
)  # fmt: skip
ANIMATED_FORMATS = ("GIF", "WEBP", "PNG", "AVIF")


@contextmanager
def unreadable(what: str) -> Iterator[None]:
    """Turns each decoder's own errors into one sentence."""
    try:
        yield
    except FileNotFoundError:
        raise PrefdeskError(f"This {what}'s file is missing. Import it again.") from None
    except Exception as error:
        if not isinstance(error, _DECODING_ERRORS) and not type(error).__module__.startswith("av"):
            raise
        raise PrefdeskError(f"This {what}'s file is damaged or cut short.") from error


def media_path(media: Path, name: str) -> Path:
    if name.startswith(ABSENT):
        raise PrefdeskError(f"Not found when it was imported: {name.removeprefix(ABSENT)}")
    if is_remote(name):
        raise PrefdeskError(f"Not fetched: {name}")
    return stored_file(media, name)


def has_several_frames(path: Path) -> bool:
    """Whether an image is animated. A TIFF's pages and a photo's second view do not count."""
    with open_image(path) as image:
        return image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False)
