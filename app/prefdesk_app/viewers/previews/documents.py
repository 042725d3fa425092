"""Which code has a preview, and the messages between the window and the process that draws it."""

import re
from dataclasses import dataclass
from typing import Literal

_LANGUAGES = {"", "html", "htm", "xhtml", "svg", "xml"}
_SVG_START = re.compile(
    r"\s*+(?:(?:<\?xml[^>]*+>|<!--.*?-->|<!doctype svg[^>\[]*+(?:\[[^\]]*+\]\s*)?>)"
    r"\s*+)*+<svg[\s>]",
    re.IGNORECASE | re.DOTALL,
)
_PAGE_START = re.compile(r"\s*<(?:!doctype html|html[\s>])", re.IGNORECASE)
_PAGE_TAG = re.compile(r"<(?:html|body)[\s>]", re.IGNORECASE)
_VISIBLE_TAG = re.compile(r"<(?!(?:script|link|meta|style|head|title)\b)[a-z]", re.IGNORECASE)

Kind = Literal["svg", "page", "fragment"]


@dataclass(frozen=True)
class MarkupDocument:
    """An SVG, an HTML page or a fragment of one, with the CSS that its text gives apart."""

    kind: Kind
    source: str
    css: str = ""

    @property
    def language(self) -> str:
        return "SVG" if self.kind == "svg" else "HTML"


@dataclass(frozen=True)
class GenericFonts:
    """The installed families that stand for CSS's generic ones."""

    sans_serif: str
    serif: str
    monospace: str


@dataclass(frozen=True)
class RenderRequest:
    """A document to draw within a size, in logical pixels. An enlarged page has its own size."""

    document: MarkupDocument
    size: tuple[int, int]
    pixel_ratio: float
    fonts: GenericFonts
    enlarged: bool = False


@dataclass(frozen=True)
class Rendering:
    """A preview's RGBA pixels and a few words on what they leave out, or else why there is none."""

    note: str
    size: tuple[int, int] = (0, 0)
    pixels: bytes = b""


def document_kind(language: str, code: str) -> Kind | None:
    """None for code that has no preview."""
    if language not in _LANGUAGES:
        return None
    if _SVG_START.match(code):
        # Several drawings, or a drawing and more, are laid out as a page would.
        before, closing, after = code.rpartition("</svg>")
        several = re.search(r"</svg>\s*<svg", before) and len(re.findall("xmlns=", before)) > 1
        return "fragment" if several or (closing and _VISIBLE_TAG.search(after)) else "svg"
    if _PAGE_START.match(code) or ("htm" in language and _VISIBLE_TAG.search(code)):
        return "page" if _PAGE_TAG.search(code) else "fragment"
    return None
