"""What is fed to the sound device, and what a waveform holds."""

import os
import subprocess
import sys
import time
from ctypes.util import find_library

import numpy
import pytest

from prefdesk.errors import Cancelled
from prefdesk.media.audio import open_recording
from prefdesk_app.viewers.clock import time_words
from prefdesk_app.viewers.sound import waveform as waveforms
from prefdesk_app.viewers.sound.device import NO_DEVICE, RATE
from prefdesk_app.viewers.sound.mixer import Mixer
from prefdesk_app.viewers.sound.stream import PlayRequest, SoundStream, render
from support.audio import beep, onset, write_audio


@pytest.fixture
def sound(tmp_path):
    def make(samples, name="a.wav"):
        return open_recording(tmp_path, str(write_audio(tmp_path / name, samples)))

    return make


def rendered(request, seconds):
    blocks, frames = [], 0
    endless = render(request)
    while frames < seconds * RATE:
        blocks.append(next(endless))
        frames += len(blocks[-1])
    return numpy.concatenate(blocks)[: round(seconds * RATE)]


@pytest.mark.parametrize("speed", [0.1, 0.5, 1, 1.25, 4])
def test_a_speed_moves_a_sound_in_time_and_keeps_its_pitch(sound, speed):
    played = rendered(PlayRequest(sound(beep()), 0.2, (0, 1), speed), 1 / speed)
    window = 2048 / RATE * max(speed, 1)  # atempo places sound no more finely than this
    assert onset(played, RATE) * speed == pytest.approx(0.3, abs=window)
    spectrum = numpy.abs(numpy.fft.rfft(played[:, 0]))
    assert spectrum.argmax() * RATE / len(played) == pytest.approx(440, abs=8)


def test_a_loop_repeats_its_range_exactly_and_does_not_click(sound):
    ramp = sound(numpy.linspace(0.2, 0.8, RATE))
    played = rendered(PlayRequest(ramp, 0.6, (0.5, 0.75), looping=True), 1)[:, 0]
    times = [round(time * RATE) for time in (0.05, 0.2, 0.45, 0.95)]
    assert played[times] == pytest.approx(0.2 + 0.6 * numpy.array([0.65, 0.55, 0.55, 0.55]), 1e-3)
    assert numpy.abs(numpy.diff(played)).max() < 0.005


def test_the_shorter_side_waits_in_silence_for_the_loop(sound):
    played = rendered(PlayRequest(sound(beep()), 1.2, (0, 1.5), looping=True), 1)
    assert onset(played, RATE) == pytest.approx(0.8, abs=0.002)


def test_a_switch_goes_on_at_the_same_sample_without_a_click(sound):
    ramp = numpy.linspace(0.2, 0.8, RATE)
    mixer = Mixer()

    def play(stream):
        mixer.play(stream)
        while stream.read(mixer.frames, 9600) is None:
            time.sleep(0.001)
        return stream

    first = play(SoundStream(PlayRequest(sound(ramp), 0, (0, 1))))
    played = [mixer.pull(480) for _ in range(20)]
    # The window is behind the mixer by what the device holds.
    play(SoundStream(PlayRequest(sound(-ramp, "b.wav"), 0.1, (0, 1)), first.origin + RATE // 10))
    played += [mixer.pull(480) for _ in range(20)]
    mixer.play(None)
    left = numpy.concatenate([*played, mixer.pull(960)])[:, 0]
    assert left[480:9600] == pytest.approx(ramp[480:9600], abs=5e-5)
    assert left[10_080:19_200] == pytest.approx(-ramp[10_080:19_200], abs=5e-5)
    assert numpy.abs(numpy.diff(left)).max() < 0.005 and not left[-480:].any()


def test_a_waveform_keeps_a_lone_peak_in_bounded_room_and_resumes(sound, monkeypatch):
    monkeypatch.setattr(waveforms, "MAX_BINS", 1000)
    samples = numpy.zeros(12 * RATE)
    samples[round(10.5 * RATE)] = -0.5
    waveform = waveforms.Waveform(sound(samples))

    def cancel(_):
        raise Cancelled

    with pytest.raises(Cancelled):
        waveform.read(cancel)
    assert 0 < waveform.filled < waveform.levels.shape[1] <= 1000
    waveform.read(lambda _: None)
    assert waveform.is_complete and waveform.peak == 0.5
    assert waveform.columns(0, 24, 24)[0].tolist() == [0] * 10 + [-0.5] + [0] * 13
    assert waveform.columns(0, 10, 5).tolist() == [[0] * 5] * 3


def test_times_have_minutes_and_hours_where_the_whole_has_them():
    words = [time_words(*case) for case in [(1.5, 9, 2), (59.999, 70, 2), (65, 70), (65, 4000)]]
    assert words == ["1.50 s", "1:00.00", "1:05", "0:01:05"]


@pytest.mark.skipif(not find_library("asound"), reason="needs ALSA")
def test_looking_for_a_device_prints_nothing(tmp_path):
    (no_devices := tmp_path / "alsa.conf").write_text("")
    program = """
import threading
from prefdesk.errors import PrefdeskError
from prefdesk_app.viewers.sound import device
device.BACKENDS = ("ALSA",)
(closing := threading.Event()).set()
try:
    device.play_until(closing, None, None)
except PrefdeskError as error:
    print(error)
"""
    env = os.environ | {"ALSA_CONFIG_PATH": str(no_devices)}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (NO_DEVICE, "")
