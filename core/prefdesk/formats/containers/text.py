"""A file's bytes as text: gzipped or not, in whatever encoding it was saved."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO

from prefdesk.errors import BadInput
from prefdesk.formats import limits

_CHUNK = 1 << 20
_SAMPLE_BYTES = 100_000
_UNDECODED = re.compile("[\udc80-\udcff]")
_AROUND_HIGH_BYTES = re.compile(rb"[\x80-\xff][^\n]{0,200}")
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = (*(f"cp{n}" for n in (*range(1250, 1258), 874, 932, 949)), "gb18030", "big5")
# Below this the detector has seen too little, and the commonest code page is the better bet.
_LEAST_CONFIDENCE = 0.1


def undecoded(text: str) -> BadInput | None:
    """Bytes that do not decode are let through, to be reported with their line."""
    if text.isascii() or not (bad := _UNDECODED.search(text)):
        return None
    byte = ord(bad.group()) - 0xDC00
    return BadInput(
        f"not UTF-8 (byte 0x{byte:X}); save the file as UTF-8, or name its encoding with --encoding"
    )


class TextFile:
    def __init__(self, path: Path, encoding: str | None, pulse: Callable[[], object]) -> None:
        """`pulse` is called now and then during a long look at the file, and may raise."""
        self.path, self._given, self._pulse = path, encoding, pulse

    @property
    def guessed(self) -> str | None:
        """The code page, if it had to be guessed."""
        return None if self._given or self.encoding.startswith("utf") else self.encoding

    @cached_property
    def encoding(self) -> str:
        """From all of the file, since its first accent may be on its last line."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        valid = invalid = unpacked = 0
        start = sample = b""
        with self._bytes() as (data, _):
            while chunk := data.read(_CHUNK):
                self._pulse()
                start = start or chunk[:64]
                limits.check_growth(self.path.stat().st_size, unpacked := unpacked + len(chunk))
                if (text := decoder.decode(chunk)).isascii():
                    continue
                broken = text.count("\ufffd") - chunk.count("\ufffd".encode())
                invalid += broken
                valid += len(text) - len(text.encode("ascii", "ignore")) - broken
                if broken > 0 and len(sample) < _SAMPLE_BYTES:
                    found = _AROUND_HIGH_BYTES.finditer(chunk)
                    sample += b"\n".join(chunk[max(m.start() - 20, 0) : m.end()] for m in found)
        if known := self._given or _marked(start):
            return known
        # Code pages make valid UTF-8 only by chance. With much of it, the file is damaged UTF-8.
        return _code_page(sample) if invalid > valid else "utf-8"

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[tuple[TextIO, Callable[[], float]]]:
        """The text, and a function that says what share of it has been read."""
        encoding = self.encoding
        with self._bytes() as (data, done):
            try:
                with io.TextIOWrapper(data, encoding, "surrogateescape", newline) as stream:
                    yield stream, done
            except UnicodeError as error:
                raise BadInput(f"the text is damaged or cut short: {error}") from None

    @contextmanager
    def _bytes(self) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
        with self.path.open("rb") as raw:
            size = self.path.stat().st_size or 1
            data = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
            try:
                yield data, lambda: raw.tell() / size  # type: ignore[misc]
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise BadInput("the gzip data is damaged or cut short") from None


def _marked(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the empty halves of the ASCII that every format starts with.
    even, odd = start[:8:2], start[1:8:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if odd and all(odd) and not any(even) else None


def _code_page(sample: bytes) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_CODE_PAGES)
    is_sure = found["encoding"] and found["confidence"] >= _LEAST_CONFIDENCE
    return codecs.lookup(str(found["encoding"])).name if is_sure else "cp1252"
