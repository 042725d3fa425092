"""The build's steps that need no download."""

import os
import re
import stat
import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution

import pytest
from bundling import basics, bundle, conda, deb, macos, notices, unix, wheels, windows
from bundling.basics import SHIPPED, BuildError, write
from bundling.shipped.path_entry import changed
from bundling.targets import LINUX, TARGETS
from PIL import Image, ImageChops, ImageStat

unix_only = pytest.mark.skipif(os.name == "nt", reason="needs a shell, modes and links")


def wheel(site, name, version, files=()):
    folder = site / f"{name}-{version}.dist-info"
    write(folder / "METADATA", f"Name: {name}\nVersion: {version}\n")
    write(folder / "RECORD", "".join(f"{file},,\n" for file in files))
    return folder


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.conda)
def test_each_lock_pins_python_by_hash_and_names_no_address(target):
    packages = {package.name: package for package in conda.read_lock(target)}
    assert packages["python"].version.startswith("3.11.")
    assert all(re.fullmatch("[0-9a-f]{64}", package.sha256) for package in packages.values())
    assert "//" not in (conda.LOCKS / f"{target.conda}.txt").read_text()


def test_a_package_with_another_hash_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(conda, "CACHE", tmp_path)
    package = conda.read_lock(LINUX)[0]
    write(tmp_path / f"conda/linux-64/{package.name}-{package.version}-{package.build}.conda", "?")
    with pytest.raises(BuildError, match="another SHA-256"):
        conda.unpack(LINUX, package, tmp_path / "out")


def test_a_missing_program_is_named_with_how_to_get_it(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BuildError, match=r"makensis is missing.*apt-get install nsis"):
        basics.program("makensis")


def test_a_wheel_that_is_not_pinned_stops_the_build(tmp_path):
    wheel(tmp_path, "prefdesk", "1")
    wheel(tmp_path, "PySide6_Essentials", "6.1")
    wheels.check_pinned(tmp_path, "pyside6-essentials==6.1 ; os_name == 'posix'\n")
    with pytest.raises(BuildError, match=r"lacks pyside6-essentials==6\.1"):
        wheels.check_pinned(tmp_path, "pyside6-essentials==6.10\n")


def test_a_wheel_gives_its_licence_text_or_stops_the_build(tmp_path):
    write(tmp_path / "a/COPYING", "Do as you like.")
    first, second = wheel(tmp_path, "a", "1", ["a/COPYING"]), wheel(tmp_path, "b", "1")
    assert "Do as you like." in notices.of_wheel(first, PathDistribution(first))[1]
    with pytest.raises(BuildError, match="b brings no licence text"):
        notices.of_wheel(second, PathDistribution(second))


def test_prefdesks_own_licence_is_shipped_and_comes_first(tmp_path):
    notices.put_in(tmp_path, "Those of others.")
    own = (basics.ROOT / "LICENSE").read_bytes()
    assert (tmp_path / "LICENSE.txt").read_bytes() == own
    assert notices.in_one_file(tmp_path) == own + b"\n\nThose of others."


def test_a_file_that_names_the_builds_folder_stops_the_build(tmp_path):
    write(tmp_path / "bin/tool", "#!/somewhere/work-x1y2/python")
    with pytest.raises(BuildError, match="tool names the folder"):
        bundle.check_no_trace(tmp_path, "work-x1y2")


def test_the_deb_depends_on_what_is_linked_and_on_a_font():
    control = deb.control({"libm.so.6", "libc.so.6", "libxcb-cursor.so.0"}, 2048)
    assert "\nDepends: fonts-dejavu-core, libc6 (>= 2.34), libxcb-cursor0\n" in control


def test_the_windows_uninstaller_empties_only_folders_of_bytecode(tmp_path):
    write(tmp_path / "python/a$b.py", "")
    write(tmp_path / "python/__pycache__/a.pyc", "")
    assert windows.removals(tmp_path).splitlines() == [
        r'Delete "$INSTDIR\python\a$$b.py"',
        r'RMDir /r "$INSTDIR\python\__pycache__"',
        r'RMDir "$INSTDIR\python"',
    ]


def test_windows_path_gains_the_folder_once_and_is_then_as_it_was():
    before = "%SystemRoot%;;" + "C:\\long;" * 300
    after = changed(changed(before, "C:\\P\\bin\\", add=True), "c:\\p\\bin", add=True)
    assert after == before + ";c:\\p\\bin"
    assert changed(after, "C:\\P\\bin", add=False) == before


@unix_only
def test_the_launcher_works_through_links_from_an_odd_folder(tmp_path):
    home = tmp_path / "labo é $HOME"
    unix.write_launcher(home / "bin/prefdesk", "../python", "-c 'import sys; print(sys.argv[1:])'")
    (home / "python").symlink_to(sys.executable)
    (tmp_path / "one").symlink_to(home / "bin/prefdesk")
    (tmp_path / "two").symlink_to("one")
    assert subprocess.check_output(["./two", "a b", ""], cwd=tmp_path) == b"['a b', '']\n"


@unix_only
def test_the_zip_keeps_modes_and_links(tmp_path):
    write(tmp_path / "A.app/run", "", executable=True)
    (tmp_path / "A.app/link").symlink_to("run")
    macos.zip_folder(tmp_path / "A.app", tmp_path / "a.zip", 1)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        modes = {entry.filename: entry.external_attr >> 16 for entry in archive.infolist()}
        assert archive.read("A.app/link") == b"run"
    assert stat.S_ISLNK(modes["A.app/link"]) and stat.S_IMODE(modes["A.app/run"]) == 0o755


def test_the_installers_icon_matches_the_svg(qapp, tmp_path):
    """To renew icon.png, copy the file that this draws."""
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(unix.ICON))
    reader.setScaledSize(QSize(1024, 1024))
    reader.read().save(str(tmp_path / "icon.png"))
    with Image.open(tmp_path / "icon.png") as drawn, Image.open(SHIPPED / "icon.png") as shipped:
        assert max(ImageStat.Stat(ImageChops.difference(drawn, shipped)).mean) < 0.5
