"""Questions about a folder of documents. The reward is the answer's word F1 with the reference."""

import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

_ENDINGS = (".txt", ".md", ".rst")
_PASSAGE_WORDS = 60
_SHOWN = 3


class Search:
    def __init__(self, folder: str = "") -> None:
        if not folder or not Path(folder).is_dir():
            raise ValueError("set `environment_data` to a folder of documents")
        self._passages = [
            (f"[{path.relative_to(folder).as_posix()}] {text}", Counter(_words(text)))
            for path in sorted(Path(folder).rglob("*"))
            if path.suffix.lower() in _ENDINGS and path.is_file() and path.name[0] != "."
            for text in _passages(_read(path))
        ]
        if not self._passages:
            raise ValueError(f"{folder} has no text in {', '.join(_ENDINGS)} files")
        self._having = Counter(word for _, words in self._passages for word in words)
        self._usual = sum(words.total() for _, words in self._passages) / len(self._passages)

    def reset(self, task: dict[str, Any]) -> None:
        given = task["reference"]
        self._wanted = given if isinstance(given, list) else [] if given is None else [given]

    def search(self, query: str) -> str:
        """Finds the passages of the documents that best match some words."""
        asked = set(_words(query))
        scored = [(self._bm25(asked, words), text) for text, words in self._passages]
        best = sorted(scored, key=lambda each: -each[0])[:_SHOWN]
        return "\n\n".join(text for score, text in best if score) or "Nothing matches."

    def step(self, reply: str) -> tuple[None, float, bool]:
        if not self._wanted:
            raise ValueError("the task has no reference")
        answer = re.split(r"(?i)\banswer(?: is|:)|</think>", reply)[-1]
        return None, max(_f1(answer, str(wanted)) for wanted in self._wanted), True

    def _bm25(self, asked: set[str], words: Counter[str]) -> float:
        damping = 1.2 * (0.25 + 0.75 * words.total() / (self._usual or 1))
        return sum(
            math.log((len(self._passages) + 1) / (self._having[word] + 0.5))
            * (words[word] / (words[word] + damping))
            for word in asked & words.keys()
        )


def _read(path: Path) -> str:
    data = path.read_bytes()
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _passages(text: str) -> list[str]:
    return [
        " ".join(words[start : start + _PASSAGE_WORDS])
        for words in map(str.split, re.split(r"\n\s*\n", text))
        for start in range(0, len(words), _PASSAGE_WORDS)
    ]


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in ("a", "an", "the")]


def _f1(answer: str, wanted: str) -> float:
    one, other = Counter(_words(answer)), Counter(_words(wanted))
    return 2 * (one & other).total() / (one.total() + other.total() or 1)
