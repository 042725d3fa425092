"""Recordings and clips with sound in the window: what is heard, and what is marked."""

import miniaudio
import numpy
import pytest
from PySide6.QtCore import QPointF, QUrl

from prefdesk.domain.region import Region
from prefdesk.runs.state.record import Rollout
from prefdesk.system.settings import load_settings
from prefdesk_app.pages.browse.page import BrowsePage
from prefdesk_app.pages.runs.rollouts.gallery import RolloutGallery
from prefdesk_app.viewers.sound import device, output
from prefdesk_app.viewers.sound.dialog import RecordingDialog
from prefdesk_app.widgets.basics import Label
from prefdesk_app.widgets.dialogs import Dialog
from support.audio import write_audio
from support.forms import shown
from support.media import line
from support.mouse import drag, on_timeline

REAL_BACKENDS = device.BACKENDS


@pytest.fixture(autouse=True)
def sound_output(prepared):
    found = output.sound_output()
    found.close()
    found.problem = ""
    yield found
    found.close()


@pytest.fixture
def speaker(monkeypatch, sound_output, no_sound_device):
    """miniaudio's null device, which keeps real time. Gives the level that it was last fed."""
    monkeypatch.setattr(device, "BACKENDS", ("NULL",))
    levels = [0.0]
    pull = sound_output.mixer.pull

    def recorded(frames):
        block = pull(frames)
        levels.append(round(float(block[-1, 0]), 2))
        return block

    monkeypatch.setattr(sound_output.mixer, "pull", recorded)
    return levels


def steady(path, level, seconds=4, **options):
    """Its one level tells which file is heard."""
    return str(write_audio(path, numpy.full(seconds * 48_000, level), **options))


@pytest.fixture
def recordings(tmp_path):
    return [steady(tmp_path / "a.wav", 0.5), steady(tmp_path / "b.flac", -0.25, 3)]


@pytest.fixture
def opened(label, until):
    def open_on(*lines):
        page = label(*lines)
        viewers = [side.viewer for side in page.stage.sides]
        until(lambda: all(v.timeline.waveform and v.timeline.waveform.is_complete for v in viewers))
        return page, viewers, page.stage.context.clock

    return open_on


def level_of(viewer):
    return round(float(viewer.timeline.waveform.levels[0, 500]), 2)


def words_of(dialog):
    return " ".join(label.text() for label in dialog.findChildren(Label))


def test_one_side_is_heard_at_a_time_and_never_unasked(
    project, opened, recordings, speaker, press, until
):
    page, (a, b), clock = opened(*(line(prompt, "audio", recordings) for prompt in "QR"))
    until(lambda: len(speaker) > 3)
    assert not any(speaker) and not clock.playing
    levels = level_of(a), level_of(b)
    for key, heard, other, level in (("Space", a, b, levels[0]), ("W", b, a, levels[1])):
        seeks = clock.seeks
        press(key)
        until(lambda level=level: speaker[-8:] == [level] * 8)
        assert "hearing" in heard.track.status.text() and not other.track.status.text()
    assert clock.seeks == seeks
    press("2")
    until(lambda: page.stage.side.viewer.timeline.clip and speaker[-8:] == [0] * 8)
    assert not clock.playing and len([*project.judgements()]) == 1
    press("Space")
    until(lambda: speaker[-1])
    press("Ctrl+2")
    until(lambda: not speaker[-1])
    press("Ctrl+1", "Space", "Ctrl+K")
    until(lambda: not clock.playing)
    shown(page, Dialog).reject()
    until(page.isActiveWindow)
    press("Space")
    until(lambda: speaker[-1])
    press("Ctrl+W")
    until(lambda: not speaker[-1])


def test_ranges_are_marked_and_linked_by_keys_and_played_alone(
    project, opened, recordings, speaker, press, until
):
    _, (a, _), clock = opened(line("Q", "audio", recordings))
    press(*"..I....O", "Shift+Space")
    times = []
    clock.changed.connect(lambda: times.append(clock.time))
    until(lambda: times != sorted(times))
    press("W")
    until(lambda: speaker[-8:] == [speaker[-1]] * 8 and speaker[-1] not in (0, level_of(a)))
    assert min(times) >= 0.1 and max(times) <= 0.3 and a.selection() == Region(time=(0.1, 0.3))
    press("W", "Ctrl+L", "Shift+Space")
    until(lambda: not clock.playing)
    assert clock.time == 0.3
    press("C", "W", *"I==..O", "C", "B", "3")
    made = [*project.judgements()]
    assert [j["region"] for j in made if "region" in j] == [{"time": [0.3, 0.34]}]
    assert any("[0.1, 0.3]" in str(j) and "[0.3, 0.34]" in str(j) for j in made)


def test_sides_share_their_scales_and_a_drag_marks_what_a_zoom_shows(opened, recordings, press):
    page, viewers, clock = opened(line("Q", "audio", recordings))
    heights = {}
    for viewer in viewers:
        x, _ = (round(point.x()) for point in on_timeline(viewer.timeline, 2.7, 0))
        image = viewer.timeline.grab().toImage()
        pixels = [image.pixelColor(x, y) for y in range(25, image.height() - 5)]
        rows = [y for y, colour in enumerate(pixels) if colour != pixels[0]]
        heights[level_of(viewer)] = image.height() / 2 + 10 - 25 - rows[0]
    assert heights[0.5] == pytest.approx(-2 * heights[-0.25], abs=6)
    timeline = viewers[1].timeline
    clock.seek(2)
    press(*"====")
    assert clock.view[1] - clock.view[0] == pytest.approx(4 / 1.4**4)
    drag(timeline, *on_timeline(timeline, 2.25, 1.75))
    press("B")
    assert page.region_tools.active == (page.stage.sides[1].id, Region(time=(1.75, 2.25)))
    press("0")
    drag(timeline, on_timeline(timeline, 2.5)[0], QPointF(5000, 50))
    assert viewers[1].selection().time == (2.5, timeline.duration)


def test_with_no_device_it_says_so_and_asks_before_an_answer(
    project, opened, recordings, press, until
):
    assert "NULL" not in REAL_BACKENDS and {*REAL_BACKENDS} < {*miniaudio.Backend.__members__}
    page, viewers, clock = opened(line("Q", "audio", recordings))
    until(lambda: all(viewer.track.status.text() == device.NO_DEVICE for viewer in viewers))
    press("Space", "W")
    until(lambda: clock.time > 0.1)
    press("2")
    dialog = shown(page, Dialog)
    assert "not heard A or B. This machine has no sound device." in words_of(dialog)
    assert not [*project.judgements()]
    dialog.accept()
    assert len([*project.judgements()]) == 1


def test_the_play_key_does_not_confirm_an_unheard_answer(project, opened, recordings, press, qtbot):
    page, _, _ = opened(line("Q", "audio", recordings))
    press("2")
    qtbot.keyClick(shown(page, Dialog).focusWidget(), " ")
    assert not [*project.judgements()]
    assert not any(dialog.isVisible() for dialog in page.window().findChildren(Dialog))


def test_a_device_that_stops_pauses_the_clock_and_is_looked_for_again(
    opened, recordings, speaker, press, until, monkeypatch
):
    devices = []
    start = miniaudio.PlaybackDevice.start
    monkeypatch.setattr(
        miniaudio.PlaybackDevice, "start", lambda d, source: (devices.append(d), start(d, source))
    )
    page, (a, _), clock = opened(line("Q", "audio", recordings))
    press("Space")
    until(lambda: clock.time > 0)
    with monkeypatch.context() as patch:
        patch.setattr(output, "_STALL_SECONDS", 0.3)
        devices[-1].stop()
        until(lambda: not clock.playing)
    assert a.track.status.text() == device.DEVICE_LOST and a.timeline.waveform
    press("Space")
    until(lambda: "hearing" in a.track.status.text())
    press("2")
    assert "not heard B. If" in words_of(shown(page, Dialog))


def test_a_clip_waits_unless_it_is_muted_and_the_volume_is_remembered(
    opened, tmp_path, speaker, press, until
):
    clips = [steady(tmp_path / f"{n}.mkv", 0.5, n, pictures_from=0) for n in (2, 3)]
    page, viewers, clock = opened(*(line(prompt, "video", clips) for prompt in "QR"))
    assert not clock.playing
    press("Space", "Ctrl+Down", "Ctrl+Down")
    until(lambda: speaker[-1] == 0.32 and viewers[1].index)
    press("Ctrl+M", "3")
    until(lambda: clock.playing and not speaker[-1] and viewers[0].track.status.text() == "Muted")
    assert (load_settings().volume, load_settings().muted) == (80, True)
    assert page.stage.playback.mute.isChecked()


def test_recordings_in_a_prompt_and_a_chat_are_played_and_marked(
    project, label, recordings, speaker, press, until
):
    def said(role, path):
        return {"role": role, "content": [{"type": "audio_file", "url": path}]}

    reply = [{"role": "assistant", "content": "Listen."}, said("assistant", recordings[1])]
    page = label(line([said("user", recordings[0])], "messages", [reply]))
    side = page.stage.side
    assert "Play the recording" in side.view.toPlainText() and not page.stage.problem
    press("A")
    dialog = shown(page, RecordingDialog)
    until(lambda: speaker[-8:] == [0.5] * 8)
    dialog.reject()
    until(lambda: not speaker[-1] and page.isActiveWindow())
    press("Space")
    until(lambda: speaker[-8:] == [-0.25] * 8)
    drag(side.viewer.timeline, *on_timeline(side.viewer.timeline, 1, 2))
    press("B", "Return")
    (region,) = [j["region"] for j in project.judgements() if "region" in j]
    assert region == {"step": 1, "time": [1, 2]}
    press("Left")
    side.view.anchorClicked.emit(QUrl("enlarge:1-0"))
    until(lambda: speaker[-1] and len(side.viewer.timeline.regions) == 1)


def test_a_lost_recording_can_only_be_skipped(project, label, recordings, press, until):
    project.add(line("Q", "audio", recordings))
    next((project.folder / "media").glob("*.wav")).write_bytes(b"RIFF")
    page = label()
    until(lambda: page.stage.problem)
    assert any("damaged" in side.viewer.track.status.text() for side in page.stage.sides)
    press("2", "S")
    assert project.stats()["judgements"] == {"skip": 1}


def test_a_rollout_that_is_a_recording_plays(qtbot, tmp_path, recordings, speaker, until):
    qtbot.addWidget(gallery := RolloutGallery(tmp_path))
    gallery.show()
    rollout = Rollout("task", "Say it", "", media={"audio": recordings[0]})
    gallery.show_rollouts(tmp_path, [rollout], by_step=False)
    until(lambda: gallery.recording.timeline.waveform)
    gallery.recording.track.play.click()
    until(lambda: speaker[-1] == 0.5)
    gallery.hide()
    until(lambda: not speaker[-1])


def test_browse_plays_a_recording_and_shows_its_marks(opened, recordings, speaker, press, until):
    page, _, clock = opened(line("Q", "audio", recordings[:1]))
    press(*"..I..O", "B", "Space")
    until(lambda: clock.time > 0.2)
    press("Return", "Ctrl+2")
    until(lambda: not speaker[-1])
    browse = page.window().findChild(BrowsePage)
    until(browse.model.rowCount)
    browse.table.selectRow(0)
    browse.open_row.click()
    viewer = browse.reader.stage.side.viewer
    until(lambda: viewer.timeline.waveform)
    assert [overlay.region.time for overlay in viewer.timeline.regions] == [(0.1, 0.2)]
    press("Space")
    until(lambda: speaker[-1] == 0.5)


def test_a_heatmap_leaves_the_caption_readable(opened, recordings, until):
    _, (viewer,), _ = opened(line("Q", "audio", recordings[:1]))
    until(lambda: viewer.timeline.waveform and viewer.timeline.waveform.is_complete)
    before = viewer.timeline.grab().toImage()
    viewer.show_heatmap([(Region(time=(0, 4)), -1.0)])
    after = viewer.timeline.grab().toImage()
    assert after.copy(8, 21, 60, 9) == before.copy(8, 21, 60, 9)
    assert after.copy(8, 61, 60, 9) != before.copy(8, 61, 60, 9)


def test_one_bad_unit_among_thousands_shows_in_the_heatmap(opened, recordings):
    _, (viewer,), _ = opened(line("Q", "audio", recordings[:1]))
    units = [(Region(time=(n / 2000, (n + 1) / 2000)), -float(n == 6000)) for n in range(8000)]
    x = round(on_timeline(viewer.timeline, 3)[0].x())
    before = viewer.timeline.grab().toImage()
    viewer.show_heatmap(units)
    after = viewer.timeline.grab().toImage()
    assert [n for n in range(after.width()) if after.pixel(n, 26) != before.pixel(n, 26)] == [x]
