"""Converting decoded images to 8-bit sRGB, which is what screens and models expect."""

import io
from functools import lru_cache
from itertools import product

import numpy
from PIL import Image, ImageCms

# The mode that a profile of each colour space reads.
_PROFILE_MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16L", "I;16B", "F")
_PROBE_LEVELS = (0, 16, 64, 128, 192, 255)


def to_srgb(image: Image.Image) -> Image.Image:
    """A copy in RGB, or in RGBA if it has transparency. Without a profile it is taken as sRGB."""
    transform = profile_transform(image)
    if image.mode.startswith("I"):  # converting 16 bits directly would clip to white
        image = Image.fromarray((numpy.asarray(image).clip(0, 65535) >> 8).astype(numpy.uint8))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    converted = image.convert(mode)
    if transform is not None:
        source = image if transform.input_mode == "CMYK" else converted
        colours = transform.apply(source.convert(transform.input_mode))
        if mode == "RGBA":
            colours.putalpha(converted.getchannel("A"))
        converted = colours
    converted.info.pop("icc_profile", None)  # or a saved copy would be converted twice
    return converted


def on_white(image: Image.Image) -> Image.Image:
    """An RGB or RGBA image as RGB."""
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def profile_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """From its ICC profile to sRGB. None if it has none, an sRGB one, or one that is unusable."""
    profile = image.info.get("icc_profile")
    if not profile or not isinstance(profile, bytes):
        return None
    mode = "L" if image.mode in _GREY_MODES else "CMYK" if image.mode == "CMYK" else "RGB"
    return _transform(profile, mode)


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        wanted = _PROFILE_MODES.get(source.profile.xcolor_space.strip())
        if not wanted or (wanted != mode and (wanted, mode) != ("RGB", "L")):
            return None
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), wanted, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):  # browsers ignore a damaged profile too
        return None
    return None if _changes_nothing(transform) else transform


def _changes_nothing(transform: ImageCms.ImageCmsTransform) -> bool:
    """sRGB has many profiles, which differ only in their rounding."""
    if transform.input_mode == "CMYK":
        return False
    levels = numpy.array([list(product(_PROBE_LEVELS, repeat=3))], numpy.uint8)
    probe = Image.fromarray(levels).convert(transform.input_mode)
    before = numpy.asarray(probe.convert("RGB"), int)
    return bool(numpy.abs(numpy.asarray(transform.apply(probe), int) - before).max() <= 1)
