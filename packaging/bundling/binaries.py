"""Reading which libraries an ELF, PE or Mach-O file links."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_MACHO, _UNIVERSAL = b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"
_APPLE_CPUS = {"x86_64": 0x01000007, "arm64": 0x0100000C}


@dataclass
class Links:
    needed: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)


def read_links(path: Path, system: str) -> Links | None:
    """None for a file that is not one of that system's binaries."""
    if system == "Windows":
        return _pe(path.read_bytes()) if path.suffix.lower() in (".dll", ".exe", ".pyd") else None
    magic, reader = (b"\x7fELF", _elf) if system == "Linux" else (_MACHO, _macho)
    return reader(path.read_bytes()) if _magic(path) == magic else None


def _magic(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _text(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode()


def _offset(address: int, parts: list[tuple[int, int, int]]) -> int:
    """Each part is an address in memory, a size, and a place in the file."""
    return next(address - base + place for base, size, place in parts if 0 <= address - base < size)


def _elf(data: bytes) -> Links:
    table, width, count = struct.unpack_from("<Q14xHH", data, 32)
    loaded, tags = [], []
    for row in range(count):
        kind, place, address, size = struct.unpack_from("<I4xQQ8xQ", data, table + row * width)
        if kind == 1:  # PT_LOAD
            loaded.append((address, size, place))
        elif kind == 2:  # PT_DYNAMIC
            tags = list(struct.iter_unpack("<qQ", data[place : place + size]))
    links = Links()
    for tag, value in tags:
        if tag == 0:  # DT_NULL
            break
        if tag in (1, 15, 29):  # DT_NEEDED, DT_RPATH, DT_RUNPATH
            strings = next(address for other, address in tags if other == 5)  # DT_STRTAB
            words = _text(data, _offset(strings, loaded) + value).split(":")
            (links.needed if tag == 1 else links.search).extend(words)
    return links


def _pe(data: bytes) -> Links:
    (header,) = struct.unpack_from("<I", data, 60)
    count, optional, magic = struct.unpack_from("<H12xH2xH", data, header + 6)
    sections = []
    for row in range(count):
        start = header + 24 + optional + row * 40
        sections.append(struct.unpack_from("<III", data, start + 12))
    # pip brings 32-bit launchers, whose header is shorter.
    (imports,) = struct.unpack_from("<I", data, header + (144 if magic == 0x20B else 128))
    links = Links()
    while imports and (name := struct.unpack_from("<12xI", data, _offset(imports, sections))[0]):
        links.needed.append(_text(data, _offset(name, sections)).lower())
        imports += 20
    return links


def _commands(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each load command's kind, its start, and its first field."""
    start = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        kind, size, first = struct.unpack_from("<III", data, start)
        yield kind, start, first
        start += size


def _macho(data: bytes) -> Links:
    links = Links()
    for kind, start, name in _commands(data):
        if kind in (0xC, 0x80000018, 0x8000001F):  # LC_LOAD_DYLIB, and its weak and re-export kin
            links.needed.append(_text(data, start + name))
        elif kind == 0x8000001C:  # LC_RPATH
            links.search.append(_text(data, start + name))
    return links


def keep_one_cpu(path: Path, machine: str) -> None:
    """Each part of a universal file has its own signature, which stays valid."""
    if _magic(path) == _UNIVERSAL:
        data = path.read_bytes()
        for row in range(struct.unpack_from(">I", data, 4)[0]):
            cpu, place, size = struct.unpack_from(">I4xII", data, 8 + row * 20)
            if cpu == _APPLE_CPUS[machine]:
                path.write_bytes(data[place : place + size])


def why_macos_refuses(path: Path, machine: str) -> str | None:
    if _magic(path) not in (_MACHO, _UNIVERSAL):
        return None
    data = path.read_bytes()
    if data[:8] != _MACHO + struct.pack("<I", _APPLE_CPUS[machine]):
        return f"is not for {machine}"
    signature = next((place for kind, _, place in _commands(data) if kind == 0x1D), None)
    if signature is None:
        return "is not signed" if machine == "arm64" else None
    # The first entry is the code directory, which holds a hash of each page.
    directory = signature + struct.unpack_from(">I", data, signature + 16)[0]
    hashes, pages, end, width, kind, power = struct.unpack_from(">I8xIIBBxB", data, directory + 16)
    for page in range(pages):
        content = data[page << power : min((page + 1) << power, end)]
        digest = hashlib.new("sha1" if kind == 1 else "sha256", content).digest()
        if not data.startswith(digest[:width], directory + hashes + page * width):
            return "does not match its signature"
    return None
