"""Rewrites HTML, SVG and CSS so that they refer to nothing outside themselves.

Neither engine has a script interpreter or a network client, but both read any file that an SVG's
`image` names, even in an SVG inside a `data:` address. So the engines never see a model's own
markup. They get a parsed tree written out again, in which every address is a fragment or a
`data:` address that was made here.
"""

import base64
import binascii
import re
from collections.abc import Iterator
from html import escape
from typing import Any
from urllib.parse import unquote_to_bytes
from xml.etree.ElementTree import Element

import tinycss2
import tinyhtml5
from tinycss2.ast import URLToken

from prefdesk.system.wording import count

_SVG_NAMESPACE = "http://www.w3.org/2000/svg"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_FRAGMENT = re.compile(r"#[\w.:-]+")
# How PNG, JPEG, GIF, WebP and four kinds of font begin. None of them can also be read as an SVG.
_SIGNATURES = (
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"GIF8",
    b"RIFF",
    b"wOFF",
    b"wOF2",
    b"OTTO",
    b"\0\1\0\0",
)
_ADDRESSES = {"href", "src", "srcset", "srcdoc", "poster", "data", "background"}
_DROPPED = {"script", "noscript", "link", "base", "meta", "template", "title", "foreignobject"}
_ANIMATIONS = {"animate", "animatemotion", "animatetransform", "set"}
_VOID = {"area", "br", "col", "embed", "hr", "img", "input", "source", "track", "wbr"}
# An escape, or what an HTML parser could take for the start of a tag or an entity.
_MARKUP_IN_CSS = re.compile(r"\\.|<(?=[/!?A-Za-z])|&(?=[#\w])", re.DOTALL)


def parse(source: str) -> Element:
    """As a browser reads a page, so no entity is defined or fetched. Namespaces are dropped."""
    root: Element = tinyhtml5.parse(source)
    for element in root.iter():
        name = element.tag.rpartition("}")[2] if isinstance(element.tag, str) else "!comment"
        element.tag = "feDropShadow" if name == "fedropshadow" else name  # newer than the parser
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
    return root


def serialise(element: Element, *, in_svg: bool = False) -> str:
    """A cleaned tree as HTML. That of an `svg` element is also XML."""
    attributes = dict(element.attrib)
    if element.tag == "svg":
        in_svg = True
        attributes["xmlns"] = _SVG_NAMESPACE
    written = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    if element.tag in _VOID:
        return f"<{element.tag}{written}/>"
    text = element.text or ""
    if element.tag == "style":
        text = _MARKUP_IN_CSS.sub(_css_escape, text)
    content = [text if element.tag == "style" and not in_svg else escape(text)]
    for child in element:
        content += [serialise(child, in_svg=in_svg), escape(child.tail or "")]
    return f"<{element.tag}{written}>{''.join(content)}</{element.tag}>"


def data_address(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def css_lists(tokens: list[Any]) -> Iterator[list[Any]]:
    """A list of CSS tokens, and then each list inside it. Each may be changed as it comes."""
    yield tokens
    for token in tokens:
        if inner := getattr(token, "arguments", None) or getattr(token, "content", None):
            yield from css_lists(inner)


class Sanitiser:
    """Cleans the parts of one document, and keeps a list of what its preview leaves out."""

    def __init__(self) -> None:
        self._features: dict[str, None] = {}
        self._outside_files: set[str] = set()

    @property
    def left_out(self) -> list[str]:
        """What changes the look most comes first."""
        features = sorted(
            self._features, key=lambda words: ("style" not in words, words != "scripts")
        )
        files = [count(len(self._outside_files), "outside file")] if self._outside_files else []
        return [*features, *files]

    def leave_out(self, feature: str) -> None:
        self._features[feature] = None

    def clean(self, element: Element) -> None:
        """In place, with all that it holds."""
        element.attrib = dict(self._attributes(element))
        kept: list[Element] = []
        for child in element:
            if self._keeps(child):
                self.clean(child)
                kept.append(child)
            elif kept:
                kept[-1].tail = (kept[-1].tail or "") + (child.tail or "")
            else:
                element.text = (element.text or "") + (child.tail or "")
        element[:] = kept
        if element.tag == "style":
            element.text = self._css("".join(element.itertext()))
            element[:] = []

    def _keeps(self, element: Element) -> bool:
        tag = element.tag.lower()
        address = element.get("src") or element.get("href") or ""
        if tag in ("script", "link") and "tailwind" in address:
            self.leave_out("Tailwind's styles")
        elif tag == "script":
            self.leave_out("scripts")
        elif tag == "link" and "stylesheet" in element.get("rel", "").lower():
            self._leave_out_style_sheet(address)
        elif tag == "foreignobject":
            self.leave_out("HTML inside SVG")
        elif tag in _ANIMATIONS:
            self.leave_out("animation")
        return bool(_NAME.fullmatch(tag)) and tag not in _DROPPED | _ANIMATIONS

    def _leave_out_style_sheet(self, address: str) -> None:
        self.leave_out("web fonts" if "font" in address else "an outside style sheet")

    def _attributes(self, element: Element) -> Iterator[tuple[str, str]]:
        tag = element.tag.lower()
        for name, value in element.items():
            if name.startswith("on"):
                self.leave_out("scripts")
            elif name == "style":
                yield name, self._css(value)
            elif name == "href" and tag == "a":
                yield name, "#"
            elif name in _ADDRESSES:
                # To an SVG's image, even a fragment is a file's name.
                if address := self._address(value, fragments=tag not in ("image", "feimage")):
                    yield name, address
            elif _NAME.fullmatch(name) and name != "xmlns":
                yield name, value

    def _address(self, address: str, *, fragments: bool = True) -> str:
        """Empty if it leads outside the document."""
        address = address.strip()
        if fragments and _FRAGMENT.fullmatch(address):
            return address
        if _is_data(address):
            return self._data(address)
        if address:
            self._outside_files.add(address)
        return ""

    def _data(self, address: str) -> str:
        """Judged by its content, as the engines do, whatever type it claims."""
        header, _, payload = address.partition(",")
        data = unquote_to_bytes(payload)
        if header.lower().endswith("base64"):
            try:
                data = base64.b64decode(data + b"==")
            except binascii.Error:
                data = b""
        if data.startswith(_SIGNATURES):
            claimed = re.search(r"(image|font)/(?!svg)\w+", header)
            return data_address(data, claimed.group() if claimed else "image/png")
        svg = parse(data.decode(errors="replace")).find(".//svg")
        if svg is None:
            self.leave_out("unreadable inline data")
            return ""
        self.clean(svg)
        return data_address(serialise(svg).encode(), "image/svg+xml")

    def _css(self, css: str) -> str:
        parsed = tinycss2.parse_component_value_list(css, skip_comments=True)
        for tokens in css_lists(parsed):
            importing = False
            for index, token in enumerate(tokens):
                address = _address_in(token, importing)
                if address is not None:
                    if importing:
                        self._leave_out_style_sheet(address)
                    safe = ("" if importing else self._address(address)) or "about:blank"
                    tokens[index] = URLToken(0, 0, safe, f"url({safe})")
                if token.type != "whitespace":
                    importing = token.type == "at-keyword" and token.lower_value == "import"
        return str(tinycss2.serialize(parsed))


def _address_in(token: Any, importing: bool) -> str | None:
    """None if a CSS token cannot be an address. A string can be one, as in `image-set`."""
    if token.type == "url" or (token.type == "string" and (importing or _is_data(token.value))):
        return str(token.value)
    if token.type == "function" and token.lower_name == "url":
        return next((str(part.value) for part in token.arguments if part.type == "string"), "")
    return None


def _is_data(address: str) -> bool:
    """Parsers of addresses skip white space and control characters."""
    return bool(re.match(r"(?i)data:.*,", re.sub(r"[\x00-\x20]", "", address)))


def _css_escape(found: re.Match[str]) -> str:
    character = found.group()[-1]
    return f"\\{ord(character):x} " if character in "<&" else found.group()
