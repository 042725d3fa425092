"""Clips whose frames can be told apart, and the public traces and media as exchange lines."""

import gzip
import json
from fractions import Fraction

import av
import numpy
from PIL import Image

from support.real import DATA, public_file


def grey(number):
    return Image.new("RGB", (64, 48), (20 + number * 5,) * 3)


def number_of(level):
    return round((level - 20) / 5)


def write_video(path, milliseconds, codec="libx264", **options):
    """Frame n is `grey(n)`, and shows at `milliseconds[n]`."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25, options=options)
        stream.width, stream.height, stream.pix_fmt = 64, 48, "yuv420p"
        stream.codec_context.time_base = Fraction(1, 1000)
        for number, time in enumerate(milliseconds):
            frame = av.VideoFrame.from_image(grey(number))
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def write_gif(path, frames=20, milliseconds=100):
    first, *rest = map(grey, range(frames))
    first.save(path, save_all=True, append_images=rest, duration=milliseconds)
    return str(path)


def write_image(path, size=(200, 100), colour="red"):
    Image.new("RGB", size, colour).save(path)
    return str(path)


def line(prompt, kind, contents):
    return {"prompt": prompt, "trajectories": [{kind: content} for content in contents]}


def public_traces():
    with gzip.open(public_file("tau-bench-airline/gpt-4o-airline.json.gz")) as stream:
        runs = json.load(stream)
    for task in sorted({run["task_id"] for run in runs}):
        traces = [run["traj"] for run in runs if run["task_id"] == task]
        yield line([traces[0][0], traces[0][1]], "messages", [trace[1:] for trace in traces])
    for path in sorted(DATA.glob("swe-agent/*.traj")):
        history = json.loads(path.read_text(encoding="utf-8"))["history"]
        yield line(history[:2], "messages", [history[2:]])
    for path in sorted(DATA.glob("atif-examples/*.json")):
        steps = json.loads(path.read_text(encoding="utf-8"))["steps"]
        messages = [{"role": step["source"], "content": str(step["message"])} for step in steps]
        yield line(path.stem, "messages", [messages])


def public_media(scratch):
    public_file("imitation-rollouts/pendulum.npz")
    for prompt, kind, pattern in (
        ("The brown dog chases the black dog around the tree.", "image", "t2i-four-models/0/*"),
        ("Two cats sit at the window.", "image", "t2i-four-models/1/*"),
        ("A painting of an ocean", "image", "imagereward/assets/images/*"),
        ("Turn the pen", "video", "adroit-pen-clips/*.gif"),
        ("Robot episodes", "video", "lerobot-episodes/*/videos/*.mp4"),
    ):
        yield line(prompt, kind, map(str, sorted(DATA.glob(pattern))))
    for name in ("cartpole", "pendulum"):
        with numpy.load(DATA / "imitation-rollouts" / f"{name}.npz") as file:
            ends = file["indices"]
            states = numpy.split(file["obs"], ends + numpy.arange(1, len(ends) + 1))
            actions = numpy.split(file["acts"], ends)
        paths = [str(scratch / f"{name}-{n}.npz") for n in range(2)]
        for path, state, action in zip(paths, states, actions, strict=False):
            numpy.savez(path, observations=state, actions=action)
        yield line(name, "episode", paths)
