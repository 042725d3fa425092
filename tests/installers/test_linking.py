"""Reading binaries, on real ones and on the least that the Mach-O format allows."""

import hashlib
import shutil
import struct
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from bundling.basics import BuildError, write
from bundling.binaries import keep_one_cpu, read_links, why_macos_refuses
from bundling.linking import Binaries
from bundling.targets import LINUX, MAC_ARM
from bundling.trimming import trim

ARM, INTEL = 0x0100000C, 0x01000007


def home_of(package):
    return Path(find_spec(package).origin).parent


def macho(needs=(), search=(), cpu=ARM, signed=True):
    named = [(0xC, name) for name in needs] + [(0x8000001C, name) for name in search]
    commands = [struct.pack("<III12x104s", kind, 128, 24, name.encode()) for kind, name in named]
    if signed:
        commands.append(struct.pack("<IIII", 0x1D, 16, 6000, 0))
    header = struct.pack("<IIIII12x", 0xFEEDFACF, cpu, 0, 6, len(commands))
    code = (header + b"".join(commands)).ljust(6000, b"\0")
    index = struct.pack(">IIIII", 0xFADE0CC0, 0, 1, 0, 20)
    directory = struct.pack(">I12xI8xIIBBxB", 0xFADE0C02, 40, 2, 6000, 32, 2, 12)
    hashes = hashlib.sha256(code[:4096]).digest() + hashlib.sha256(code[4096:]).digest()
    return code + index + directory + hashes


@pytest.mark.skipif(sys.platform != "linux", reason="needs Qt's ELF files")
def test_an_elf_library_is_found_beside_its_user_and_missed_when_gone(tmp_path):
    qt = home_of("PySide6") / "Qt" / "lib"
    write(tmp_path / LINUX.python, (qt / "libQt6Concurrent.so.6").read_bytes())
    for name in ("libQt6Core.so.6", "libQt6Xml.so.6"):
        shutil.copy(qt / name, tmp_path / "bin")
    binaries = Binaries(LINUX, tmp_path)
    assert "libQt6Core.so.6" not in binaries.outside() and "libc.so.6" in binaries.outside()
    assert [p.name for p in binaries.unused(list(tmp_path.glob("bin/lib*")))] == ["libQt6Xml.so.6"]
    with pytest.raises(BuildError, match=r"libQt6Core\.so\.6 needs libicu"):
        binaries.check()


@pytest.mark.parametrize("name", ["w32.exe", "w64.exe"])
def test_a_windows_programs_libraries_are_read(name):
    links = read_links(home_of("pip") / "_vendor" / "distlib" / name, "Windows")
    assert sorted(links.needed) == ["kernel32.dll", "shlwapi.dll", "user32.dll"]


def test_trimming_keeps_the_libraries_that_what_stays_leads_to(tmp_path):
    qt = tmp_path / MAC_ARM.site / "PySide6"

    def framework(name):
        return f"{name}.framework/Versions/A/{name}"

    write(tmp_path / MAC_ARM.python, macho(["/usr/lib/libSystem.B.dylib"], ["@loader_path/../lib"]))
    for name in ("QtGui", "QtQml"):
        write(qt / f"{name}.abi3.so", macho([f"@rpath/{framework(name)}"], ["@loader_path/Qt/lib"]))
        library = macho([f"@rpath/{framework('QtCore')}"], ["@loader_path/../../.."])
        write(qt / "Qt/lib" / framework(name), library)
    write(qt / "Qt/lib" / framework("QtCore"), macho(["@rpath/libz.1.dylib"]))
    write(tmp_path / "lib/libz.1.3.dylib", macho())
    (tmp_path / "lib/libz.1.dylib").symlink_to("libz.1.3.dylib")
    trim(MAC_ARM, tmp_path)
    assert sorted(p.stem for p in qt.glob("Qt/lib/*")) == ["QtCore", "QtGui"]
    Binaries(MAC_ARM, tmp_path).check()
    (tmp_path / "lib/libz.1.3.dylib").unlink()
    with pytest.raises(BuildError, match=r"QtCore needs @rpath/libz\.1\.dylib"):
        Binaries(MAC_ARM, tmp_path).check()


def test_a_universal_file_is_cut_to_one_part_that_is_still_signed(tmp_path):
    intel, arm = macho(cpu=INTEL), macho()
    parts = (INTEL, 0, 48, len(intel), 0, ARM, 0, 48 + len(intel), len(arm), 0)
    write(tmp_path / "both", struct.pack(">12I", 0xCAFEBABE, 2, *parts) + intel + arm)
    keep_one_cpu(tmp_path / "both", "arm64")
    assert (tmp_path / "both").read_bytes() == arm
    assert why_macos_refuses(tmp_path / "both", "arm64") is None


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (macho(cpu=INTEL), "is not for arm64"),
        (macho(signed=False), "is not signed"),
        (macho()[:5000] + b"x" + macho()[5001:], "does not match its signature"),
    ],
    ids=["other CPU", "unsigned", "altered"],
)
def test_what_apple_silicon_would_refuse_is_named(tmp_path, content, reason):
    write(tmp_path / "library", content)
    assert why_macos_refuses(tmp_path / "library", "arm64") == reason
