"""Stand-ins for what the engines lack or draw wrongly, and the names of what has none."""

import re
from collections.abc import Callable
from xml.etree.ElementTree import Element

from prefdesk_app.viewers.previews.documents import GenericFonts
from prefdesk_app.viewers.previews.sanitiser import data_address

SCREEN_HEIGHT = 800
_MISSING_PICTURE = data_address(
    b'<svg xmlns="http://www.w3.org/2000/svg" width="120" height="80">'
    b'<path d="M0 0H120V80H0ZL120 80M120 0L0 80" fill="#e4e4e4" stroke="#bbb"/></svg>',
    "image/svg+xml",
)
# Blitz 0.5 leans a made-up italic the wrong way, so a negative angle leans it the right way.
_ITALIC = "font-style:oblique -14deg"
# What a browser's own style sheet has and Blitz's lacks. A page's rules win over it.
DEFAULT_STYLES = """@layer browser {
    i, em, cite, dfn, var, address { font-style: italic }
    pre, code, kbd, samp, textarea { font-family: monospace }
    thead > tr, tbody > tr, tfoot > tr { background-color: inherit }
    table[border] td, table[border] th { border: 1px solid gray }
    select { display: inline-block; border: 1px solid #999; padding: 1px 4px; background: white }
}"""
_UNSUPPORTED = {
    "floats": r"float\s*:\s*(left|right)",
    "text columns": r"(columns|column-count)\s*:",
    "filters": r"(backdrop-)?filter\s*:(?!\s*none)",
    "text shadows": r"text-shadow\s*:(?!\s*none)",
    "3D transforms": r"(perspective|backface-visibility)\s*:",
    "masks and blending": r"(mask|mask-image|mix-blend-mode)\s*:",
    "vertical text": r"writing-mode\s*:\s*vertical",
}
_UNDRAWN = {
    **dict.fromkeys(("video", "audio"), "media players"),
    **dict.fromkeys(("progress", "meter"), "progress bars"),
    "iframe": "frames",
    "math": "MathML's layout",
}
_DECLARATIONS = re.compile(r"[^{}]+")
_GRADIENT_TEXT = re.compile(r"background-clip\s*:\s*text")
_COLOUR = re.compile(r"gradient\([^;]*?(#[0-9a-fA-F]{3,8}|(?:rgb|hsl)a?\([^()]*\)|var\([^()]*\))")
_FAMILIES = re.compile(r"(font-family\s*:)([^;}!]+)")
_VH = re.compile(r"(?<=[\s:(,-])(\d*\.?\d+)[dsl]?vh(?=[\s;,)}!]|$)")
_VARIABLE = re.compile(r"var\(\s*(--[\w-]+)\s*(?:,([^()]*))?\)")
_DATE_HINTS = {"date": "yyyy-mm-dd", "time": "--:--", "datetime-local": "yyyy-mm-dd --:--"}


def style_sheets(root: Element) -> str:
    return "\n".join(style.text or "" for style in root.iter("style"))


def adapt_page(root: Element, fonts: GenericFonts, leave_out: Callable[[str], None]) -> None:
    """For Blitz. It comes before the sanitiser, which has the last word."""
    for element in list(root.iter()):
        if element.tag == "style":
            element.text = _page_css(element.text or "", fonts, leave_out)
        if "style" in element.attrib:
            element.set("style", _page_css(element.attrib["style"], fonts, leave_out))
        if element.tag in _UNDRAWN:
            leave_out(_UNDRAWN[element.tag])
        elif element.tag in ("input", "textarea"):
            _fill_field(element, leave_out)
        elif element.tag == "details" and "open" not in element.attrib:
            element[:] = element.findall("summary")
            element.text = None
            for summary in element:
                summary.tail = None
        elif element.tag == "select":
            options = list(element.iter("option"))
            chosen = [option for option in options if "selected" in option.attrib] or options
            element.text = f"{''.join(chosen[0].itertext()) if chosen else ''} ▾"
            element[:] = []


def mark_missing_pictures(root: Element) -> None:
    """A crossed box takes the place of each picture whose address the sanitiser took away."""
    for picture in root.iter("img"):
        picture.attrib.setdefault("src", _MISSING_PICTURE)


def adapt_drawing(svg: Element, css: str, leave_out: Callable[[str], None]) -> None:
    """For resvg, which has no CSS variables, and takes any font that it lacks for a serif."""
    variables = dict(re.findall(r"(--[\w-]+)\s*:([^;}]+)", f"{css};{svg.get('style', '')}"))

    def adapted(text: str) -> str:
        text = _VARIABLE.sub(
            lambda found: (variables.get(found[1]) or found[2] or "").strip(), text
        )
        return _FAMILIES.sub(lambda found: found[1] + _with_generic(found[2]), text)

    if "@keyframes" in css:
        leave_out("animation")
    for element in svg.iter():
        element.attrib = {name: adapted(value) for name, value in element.items()}
        if element.tag == "style":
            element.text = adapted(element.text or "")
        if "font-family" in element.attrib:
            element.set("font-family", _with_generic(element.attrib["font-family"]))


def _with_generic(families: str) -> str:
    if re.search("(?i)courier|consolas|menlo|monaco", families):
        return f"{families}, monospace"
    return f"{families}, {'serif' if re.search('(?i)times|georgia', families) else 'sans-serif'}"


def _page_css(css: str, fonts: GenericFonts, leave_out: Callable[[str], None]) -> str:
    def plain_for_gradient_text(found: re.Match[str]) -> str:
        if not _GRADIENT_TEXT.search(found.group()):
            return found.group()
        leave_out("gradients in text")
        colour = _COLOUR.search(found.group())
        return f"{found.group()};background:none;color:{colour[1] if colour else 'inherit'}"

    def installed_for_generic(found: re.Match[str]) -> str:
        """Blitz draws every generic family in its own sans serif."""
        named = {"serif": fonts.serif, "monospace": fonts.monospace}
        families = (family.strip() for family in found[2].split(","))
        return found[1] + ",".join(f'"{named[f]}"' if f in named else f for f in families)

    for feature, pattern in _UNSUPPORTED.items():
        if re.search(rf"(?<![\w-]){pattern}", css):
            leave_out(feature)
    if "@keyframes" in css:
        leave_out("animation")
    css = _DECLARATIONS.sub(plain_for_gradient_text, css)
    css = _FAMILIES.sub(installed_for_generic, css)
    css = re.sub(r"font-style\s*:\s*italic", _ITALIC, css)
    # A long page is drawn in one tall viewport, where a screen must keep its height.
    css = _VH.sub(lambda found: f"{float(found[1]) * SCREEN_HEIGHT / 100:g}px", css)
    # Blitz gives a collapsed table thick black lines, whatever its own are.
    return re.sub(r"border-collapse\s*:\s*collapse", "border-spacing:0", css)


def _fill_field(field: Element, leave_out: Callable[[str], None]) -> None:
    """Blitz draws only a text field's `value`."""
    kind = field.get("type", "text").lower()
    if kind in ("range", "color", "file"):
        leave_out("sliders and pickers")
    if kind in _DATE_HINTS:
        field.set("type", "text")
    value = field.get("value") or (field.text or "").strip()
    hint = field.get("placeholder") or _DATE_HINTS.get(kind)
    field.text = None
    if value:
        field.set("value", "•" * len(value) if kind == "password" else value)
    elif hint:
        field.set("value", hint)
        field.set("style", f"{field.get('style', '')};color:#757575")
