import io

import numpy
import pytest

from prefdesk.domain.task import Trajectory
from prefdesk.errors import BadInput, PrefdeskError
from prefdesk.media.audio import open_recording, open_sound
from prefdesk.store.audio import probe_audio
from support.audio import beep, onset, write_audio

SAVED = [
    ("a.wav", "wav", {"layout": "mono"}),
    ("a.wav", "wav", {"codec": "pcm_s24le"}),
    ("a.wav", "wav", {"codec": "pcm_f32le", "layout": "5.1"}),
    ("a.aiff", "aiff", {}),
    ("a.flac", "flac", {"cover": True}),
    ("a.mp3", "mp3", {"cover": True}),
    ("a.ogg", "ogg", {}),
    ("a.opus", "opus", {}),
    ("a.m4a", "m4a", {"cover": True}),
    ("a.mp4", "m4a", {"options": {"movflags": "faststart"}}),
    ("a.webm", "weba", {}),
    ("a.mkv", "mka", {}),
]


@pytest.mark.parametrize(("name", "ending", "how"), SAVED)
def test_a_file_keeps_its_times_and_is_refused_when_cut_short(tmp_path, name, ending, how):
    noise = numpy.random.default_rng(0).normal(0, 0.005, 3 * 48_000)
    path = write_audio(tmp_path / name, beep(3, at=2.25) + noise, **how)
    assert probe_audio(io.BytesIO(path.read_bytes())) == ending
    sound = open_recording(tmp_path, name)
    assert sound.duration == pytest.approx(3, abs=0.025)
    whole, stretch = sound.samples(16_000), sound.samples(44_100, 2, start=2, end=2.5)
    assert (len(whole), stretch.shape) == (round(sound.duration * 16_000), (22_050, 2))
    assert onset(whole, 16_000) == pytest.approx(2.25, abs=0.003)
    assert onset(stretch, 44_100) == pytest.approx(0.25, abs=0.003)
    if how.get("layout") != "5.1":
        assert [whole.max(), stretch.max()] == pytest.approx([0.5, 0.5], abs=0.08)
    assert not len(sound.samples(16_000, start=4))
    with pytest.raises(BadInput, match="cut short"):
        probe_audio(io.BytesIO(path.read_bytes()[: path.stat().st_size * 3 // 5]))


def test_files_written_to_a_pipe_state_no_length_and_are_whole(tmp_path):
    wav = bytearray(write_audio(tmp_path / "a.wav").read_bytes())
    data = wav.index(b"data")
    wav[4:8] = wav[data + 4 : data + 8] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(wav)
    write_audio(tmp_path / "a.webm", options={"live": "1"})
    write_audio(tmp_path / "a.mp3", options={"write_xing": "0"})
    write_audio(tmp_path / "a.aac")
    for path in tmp_path.iterdir():
        probe_audio(io.BytesIO(path.read_bytes()))
        assert open_recording(tmp_path, path.name).duration == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_clips_sound_is_timed_from_its_first_picture(tmp_path, name):
    write_audio(tmp_path / name, beep(3, at=2.25), pictures_from=0.5)
    sound = open_sound(tmp_path, Trajectory("", {"video": name}))
    assert onset(sound.samples(8000), 8000) == pytest.approx(1.75, abs=0.003)
    assert onset(sound.samples(8000, start=1.5), 8000) == pytest.approx(0.25, abs=0.003)


def test_what_has_no_sound(tmp_path):
    assert open_sound(tmp_path, Trajectory("", {"video": "a.gif"})) is None
    assert open_sound(tmp_path, Trajectory("", {"text": "a.wav"})) is None
    with pytest.raises(BadInput, match="is not audio"):
        probe_audio(io.BytesIO(b"<html>Not found</html>"))
    (tmp_path / "a.wav").write_bytes(b"RIFF\0\0\0\0WAVE")
    with pytest.raises(PrefdeskError, match="recording's file is damaged"):
        open_recording(tmp_path, "a.wav")
