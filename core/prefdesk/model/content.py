"""JSON text and content hashes. Stored ids come from here, so its results must never change."""

import hashlib
import json
import re
import secrets
from typing import Any

Json = dict[str, Any]
ID_LENGTH = 32

_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def to_json(value: Any) -> str:
    """JSON that UTF-8 can hold: half an emoji, which real data has, is kept as an escape."""
    text = _encode(value)
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode("utf-8")


def content_id(*values: Any) -> str:
    return hashlib.sha256(_canonical(values).encode("ascii")).hexdigest()[:ID_LENGTH]


def random_id() -> str:
    return secrets.token_hex(16)


def printable(text: str) -> str:
    """Text for a screen or a tokenizer, neither of which takes half an emoji. Offsets hold."""
    return _SURROGATE.sub("\ufffd", text)
