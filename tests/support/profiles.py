"""ICC profiles, written out from their published primaries and gamma."""

import struct

from PIL import Image

RED_IN_SRGB = (220, 40, 40)
RED_IN_ADOBE_RGB = (189, 44, 44)
_D50 = (0.9642, 1.0, 0.8249)


def adobe_rgb():
    curve = _gamma(563 / 256)
    return _profile(
        b"RGB ",
        rXYZ=_xyz(0.60974, 0.31111, 0.01947),
        gXYZ=_xyz(0.20528, 0.62567, 0.06087),
        bXYZ=_xyz(0.14919, 0.06322, 0.74457),
        rTRC=curve,
        gTRC=curve,
        bTRC=curve,
    )


def linear_grey():
    return _profile(b"GRAY", kTRC=_gamma(1))


def write_adobe_red(path):
    Image.new("RGB", (40, 40), RED_IN_ADOBE_RGB).save(path, icc_profile=adobe_rgb())
    return str(path)


def _fixed(*numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def _xyz(*numbers):
    return b"XYZ \0\0\0\0" + _fixed(*numbers)


def _gamma(exponent):
    return b"curv\0\0\0\0" + struct.pack(">IHxx", 1, round(exponent * 256))


def _profile(space, **tags):
    tags["wtpt"] = _xyz(*_D50)
    start = 132 + 12 * len(tags)
    table = data = b""
    for name, content in tags.items():
        table += name.encode() + struct.pack(">II", start + len(data), len(content))
        data += content
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + b"mntr" + space + b"XYZ "
    header = (header.ljust(36, b"\0") + b"acsp").ljust(68, b"\0") + _fixed(*_D50)
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data
