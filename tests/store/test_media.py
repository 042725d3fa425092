import base64

import numpy
import pytest
from PIL import Image

from prefdesk.errors import PrefdeskError
from prefdesk.store import media
from prefdesk.store.media import load_image


def line(kind, address):
    return {"prompt": "P", "trajectories": [{"id": "x", kind: str(address)}]}


def test_an_image_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert load_image(tmp_path / "a.jpg").size == (20, 40)


def test_sixteen_bits_are_scaled_and_transparency_is_white(tmp_path):
    Image.fromarray(numpy.full((2, 2), 32768, numpy.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert load_image(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)
    assert load_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_equal_bytes_are_one_trajectory_whatever_they_are_called(project, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    (tmp_path / "b.dat").write_bytes(data)
    embedded = "data:image/png;base64," + base64.b64encode(data).decode()
    project.add(line("image", at) for at in (tmp_path / "a.png", tmp_path / "b.dat", embedded))
    assert project.stats()["trajectories"] == 1
    assert [path.read_bytes() for path in (project.folder / "media").iterdir()] == [data]


@pytest.mark.parametrize("kind", ["image", "video", "episode"])
def test_a_path_brings_in_only_real_media(project, tmp_path, kind):
    (tmp_path / "notes.png").write_text("not a picture")
    with pytest.raises(PrefdeskError, match=r"notes\.png': is not an? "):
        project.add(line(kind, tmp_path / "notes.png"))
    with pytest.raises(PrefdeskError, match="was not found"):
        project.add(line(kind, tmp_path / "absent"))


def test_pickles_cut_images_and_huge_images_are_refused(project, tmp_path, monkeypatch):
    numpy.savez(tmp_path / "e.npz", observations=numpy.array([{}]), actions=numpy.zeros(1))
    with pytest.raises(PrefdeskError, match="pickled objects"):
        project.add(line("episode", tmp_path / "e.npz"))
    Image.effect_noise((64, 64), 50).save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    with pytest.raises(PrefdeskError, match="damaged image"):
        project.add(line("image", tmp_path / "cut.png"))
    monkeypatch.setattr(media, "MAX_PIXELS", 4000)
    with pytest.raises(PrefdeskError, match="more than 4,000 pixels"):
        project.add(line("image", tmp_path / "a.png"))
