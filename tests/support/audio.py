"""Audio files as people save them, with a beep at a known time."""

import io
from fractions import Fraction

import av
import numpy
from PIL import Image

CODECS = {
    ".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".ogg": "vorbis",
    ".opus": "libopus", ".m4a": "aac", ".aac": "aac", ".aiff": "pcm_s16be", ".webm": "libopus",
    ".mp4": "aac", ".mkv": "flac",
}  # fmt: skip


def beep(seconds=1.0, at=0.5, rate=48_000, pitch=440):
    """Silence, with a tone of a fifth of a second at half of full scale."""
    time = numpy.arange(round(seconds * rate)) / rate
    return 0.5 * numpy.sin(2 * numpy.pi * pitch * (time - at)) * ((time >= at) & (time < at + 0.2))


def onset(samples, rate):
    return numpy.argmax(numpy.abs(samples[:, 0]) > 0.2) / rate


def write_audio(
    path, samples=None, rate=48_000, *, codec=None, layout="stereo", cover=False, title=None,
    pictures_from=None, options=None,
):  # fmt: skip
    """With `pictures_from`, it is a clip whose first picture comes that many seconds in."""
    samples = beep(rate=rate) if samples is None else samples
    path.parent.mkdir(parents=True, exist_ok=True)
    muxer = "mp4" if path.suffix == ".m4a" else None
    with av.open(str(path), "w", muxer, options or {}) as file:
        if title:
            file.metadata["title"] = title
        stream = file.add_stream(
            codec or CODECS[path.suffix], rate, {"strict": "-2"}, layout=layout
        )
        if cover:
            art = file.add_stream("png", width=16, height=16, pix_fmt="rgb24")
            art.disposition = av.stream.Disposition.attached_pic
            Image.new("RGB", (16, 16), "red").save(png := io.BytesIO(), "PNG")
            packet = av.Packet(png.getvalue())
            packet.stream, packet.pts, packet.dts = art, 0, 0
            file.mux(packet)
        if pictures_from is not None:
            video = file.add_stream("mpeg4", 10, width=32, height=32)
            for number in range(round(pictures_from * 10), round(len(samples) / rate * 10)):
                picture = av.VideoFrame.from_image(Image.new("RGB", (32, 32), "grey"))
                picture.pts, picture.time_base = number, Fraction(1, 10)
                file.mux(video.encode(picture))
            file.mux(video.encode())
        planes = numpy.tile(samples.astype("float32"), (stream.layout.nb_channels, 1))
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
        file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
