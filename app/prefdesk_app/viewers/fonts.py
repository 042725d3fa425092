"""Which scripts in a text this machine has no font for, and what to install."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from PySide6.QtGui import QFont, QTextLayout

# The older emoji lie among the symbols: clocks, ticks, crosses, warning signs and stars.
_EMOJI = (
    "\u231a\u231b\u23e9-\u23f3\u26a0\u26a1\u26aa\u26ab\u26bd\u26be\u26c4\u26c5\u26d4\u26f0-\u26f5"
    "\u2705\u270a\u270b\u2728\u274c\u274e\u2753-\u2755\u2757\u2795-\u2797\u2b1b\u2b1c\u2b50\u2b55"
    "\U0001f191-\U0001f19a\U0001f300-\U0001faff"
)
# Past Latin, Greek and Cyrillic, and without the punctuation and symbols that follow Tibetan.
# It is slow to compile, so that waits for its first use.
_UNCOMMON = f"[{_EMOJI}\u0530-\u1cff\u2d00-\ud7ff\uf900-\U0003ffff]"
_SAMPLED = 50_000  # characters at each end of a text
_TRIED = 12  # of each script
# By the first word of a character's Unicode name. Any other script goes by that word.
_NAMES = {
    "CJK": "Chinese characters",
    "HANGUL": "Korean",
    "HIRAGANA": "Japanese",
    "KATAKANA": "Japanese",
    "KATAKANA-HIRAGANA": "Japanese",
    "DEVANAGARI": "Hindi (Devanagari)",
    "GURMUKHI": "Punjabi (Gurmukhi)",
    "ETHIOPIC": "Amharic (Ethiopic)",
    "MYANMAR": "Burmese",
    "MATHEMATICAL": "mathematical letters",
}
_NOT_SCRIPTS = {"", "FULLWIDTH", "HALFWIDTH", "IDEOGRAPHIC", "LATIN", "MODIFIER", "VERTICAL"}
_PACKAGES = {
    **dict.fromkeys(("Chinese characters", "Japanese", "Korean"), "fonts-noto-cjk"),
    "emoji": "fonts-noto-color-emoji",
}


def scripts_without_font(texts: Iterable[str]) -> list[str]:
    """Their names, in the order in which they first come."""
    samples: dict[str, list[str]] = {}
    for text in texts:
        if text.isascii():
            continue
        ends = text[:_SAMPLED] + text[_SAMPLED:][-_SAMPLED:]
        for character in dict.fromkeys(re.findall(_UNCOMMON, ends)):
            if script := _script(character):
                samples.setdefault(script, []).append(character)
    return [script for script, sample in samples.items() if _lacks_font(script, sample[:_TRIED])]


def what_to_install(scripts: Iterable[str]) -> str:
    if sys.platform == "win32":
        return (
            "Add the supplemental fonts under Optional features in Settings, and restart Prefdesk."
        )
    if sys.platform == "darwin":
        return "Download a font in Font Book, and restart Prefdesk."
    packages = sorted({_PACKAGES.get(script, "fonts-noto-core") for script in scripts})
    return (
        f"Install the Noto fonts (on Debian or Ubuntu: {' '.join(packages)}), and restart Prefdesk."
    )


def _script(character: str) -> str:
    if re.match(f"[{_EMOJI}]", character):
        return "emoji"
    word = unicodedata.name(character, "").partition(" ")[0] if character.isalpha() else ""
    return "" if word in _NOT_SCRIPTS else _NAMES.get(word, word.title())


def _lacks_font(script: str, sample: list[str]) -> bool:
    """One rare letter is no sign of a missing font. But text fonts have a few emoji too."""
    missing = (character for character in sample if not has_glyph(character))
    tolerated = 0 if script == "emoji" else len(sample) // 4
    return any(islice(missing, tolerated, None))


@lru_cache(maxsize=4096)
def has_glyph(character: str) -> bool:
    """In any font that Qt would fall back on. A box is glyph 0, or comes from a nameless font."""
    layout = QTextLayout(character, QFont())
    layout.beginLayout()
    layout.createLine()
    layout.endLayout()
    return all(run.rawFont().familyName() and all(run.glyphIndexes()) for run in layout.glyphRuns())
