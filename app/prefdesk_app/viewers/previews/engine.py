"""The process that draws previews: SVG with resvg, and HTML with Blitz.

It is apart from the window because a document can make either engine crash, or work for ever.
"""

import copy
import faulthandler
import io
import re
from xml.etree.ElementTree import Element
from xml.parsers import expat

import blitz_py
import resvg_py
from PIL import Image, ImageChops

from prefdesk.system.channel import PICKLE, parent_channel
from prefdesk_app.viewers.previews import substitutes
from prefdesk_app.viewers.previews.documents import GenericFonts, Rendering, RenderRequest
from prefdesk_app.viewers.previews.sanitiser import Sanitiser, data_address, parse, serialise

_ORPHAN_SECONDS = 120  # the window stops a drawing far sooner, if it is still there
_WIDTHS = {"page": 1280, "fragment": 800}
_MAX_HEIGHT = 4000
_MAX_PAGE_PIXELS = 12_000_000
_MARGIN = 12
_INLINE_SVG_SIZE = 1280, 1280
_BEYOND_BLITZ = {"text", "filter", "pattern", "mask"}
# Content that fades in is shown as it ends up.
_NO_REPEATS = "*, ::before, ::after { animation-iteration-count: 1 !important }"
_AFTER_ANIMATIONS = 3600  # seconds


def render(request: RenderRequest) -> Rendering:
    sanitiser = Sanitiser()
    remarks: list[str] = []
    draw = _drawing if request.document.kind == "svg" else _page
    try:
        image = draw(request, sanitiser, remarks)
    except RecursionError:
        return Rendering("No preview: it is nested too deeply.")
    except ValueError as error:
        return Rendering(f"No preview: {str(error)[:150].rstrip('.')}.")
    if sanitiser.left_out:
        remarks.insert(0, f"Left out: {', '.join(sanitiser.left_out)}.")
    return Rendering(" ".join(remarks), image.size, image.convert("RGBA").tobytes())


def _drawing(request: RenderRequest, sanitiser: Sanitiser, remarks: list[str]) -> Image.Image:
    source = request.document.source
    svg = parse(source).find(".//svg")
    if svg is None:
        raise ValueError("it has no whole svg tag")
    try:
        expat.ParserCreate().Parse(source.strip(), True)
    except expat.ExpatError as error:
        remarks.append(f"As a file it would not open: {error}.")
    if "<!ENTITY" in source:
        sanitiser.leave_out("entities")
    substitutes.adapt_drawing(svg, substitutes.style_sheets(svg), sanitiser.leave_out)
    sanitiser.clean(svg)
    png = _svg_as_png(svg, _device_size(request), request.fonts)
    return Image.open(io.BytesIO(png))


def _svg_as_png(svg: Element, within: tuple[int, int], fonts: GenericFonts) -> bytes:
    return resvg_py.svg_to_bytes(
        svg_string=serialise(svg),
        width=within[0],
        height=within[1],
        dpi=96,
        skip_system_fonts=svg.find(".//text") is None,
        font_family=fonts.serif,
        serif_family=fonts.serif,
        sans_serif_family=fonts.sans_serif,
        monospace_family=fonts.monospace,
    )


def _page(request: RenderRequest, sanitiser: Sanitiser, remarks: list[str]) -> Image.Image:
    document = request.document
    root = parse(document.source)
    if document.css and _take_separate_css(root, document.css):
        remarks.append("Styled with the CSS given beside it.")
    css = substitutes.style_sheets(root)
    root[0].insert(0, _style(substitutes.DEFAULT_STYLES))
    for svg in list(root.iter("svg")):
        _draw_inline_svg(svg, css, request.fonts, sanitiser)
    substitutes.adapt_page(root, request.fonts, sanitiser.leave_out)
    sanitiser.clean(root)
    substitutes.mark_missing_pictures(root)
    for number, element in enumerate(root.iterfind("body/*")):
        element.attrib.setdefault("id", f"preview-{number}")  # Blitz measures only what has one
    image, is_cut = _paint(f"<!doctype html>{serialise(root)}", request)
    if is_cut:
        remarks.append("Cut short here." if request.enlarged else "It goes on below.")
    content = ImageChops.difference(image, Image.new("RGB", image.size, image.getpixel((0, 0))))
    box = content.getbbox()
    if box is None and not is_cut:
        remarks.append("Nothing in it is visible.")
    if box and document.kind == "fragment":
        margin = round(_MARGIN * request.pixel_ratio)
        right, lower = min(box[2] + margin, image.width), min(box[3] + margin, image.height)
        image = image.crop((max(box[0] - margin, 0), max(box[1] - margin, 0), right, lower))
    if not request.enlarged:
        image.thumbnail(_device_size(request), Image.Resampling.LANCZOS)
    return image


def _paint(html: str, request: RenderRequest) -> tuple[Image.Image, bool]:
    """The first screen, or the whole page if it is enlarged, and whether there is more of it."""
    width = _WIDTHS[request.document.kind]

    def laid_out(height: int) -> blitz_py.Template:
        scale = min(request.pixel_ratio, (_MAX_PAGE_PIXELS / (width * height)) ** 0.5)
        # Without a base, Blitz panics at a relative address such as "#".
        base = "https://preview.invalid/"
        return blitz_py.Template(
            html, width=width, height=height, scale=scale, base_url=base, css=_NO_REPEATS
        )

    height = substitutes.SCREEN_HEIGHT
    page = laid_out(height)
    bottom = max((top + extent for _, top, _, extent in page.boxes().values()), default=0)
    if request.enlarged and bottom > height:
        height = min(round(bottom) + _MARGIN, _MAX_HEIGHT)
        page = laid_out(height)
    across, down, pixels = page.render_rgba(time=_AFTER_ANIMATIONS)
    image = Image.frombytes("RGBA", (across, down), pixels).convert("RGB")
    return image, bottom > height + 4 * _MARGIN


def _take_separate_css(root: Element, css: str) -> bool:
    """In place of the style sheets that it links by a relative name, or if it has no styles."""
    links = [
        link
        for link in root.iter("link")
        if re.fullmatch(r"(?!//)[^:]+\.css", link.get("href", ""))
    ]
    if not links and root.find(".//style") is not None:
        return False
    for link in links:
        link.attrib.clear()
    root[0].append(_style(css))
    return True


def _draw_inline_svg(svg: Element, css: str, fonts: GenericFonts, sanitiser: Sanitiser) -> None:
    """Blitz draws only plain shapes, without the page's styles. Others become resvg's picture."""
    if not any(
        part.tag in _BEYOND_BLITZ or "class" in part.attrib for part in svg.iterfind(".//*")
    ):
        return
    alone = copy.deepcopy(svg)
    alone.insert(0, _style(css))
    view_box = svg.get("viewBox", "").replace(",", " ").split()
    if len(view_box) == 4:
        alone.attrib |= {"width": view_box[2], "height": view_box[3]}
    else:
        view_box = ["0", "0", "100%", "100%"]
    substitutes.adapt_drawing(alone, css, sanitiser.leave_out)
    sanitiser.clean(alone)
    try:
        png = _svg_as_png(alone, _INLINE_SVG_SIZE, fonts)
    except ValueError:  # it has no size, as a sheet of symbols has none
        return
    place = dict(zip(("x", "y", "width", "height"), view_box, strict=True))
    svg[:] = [Element("image", place, href=data_address(png, "image/png"))]


def _style(css: str) -> Element:
    style = Element("style")
    style.text = css
    return style


def _device_size(request: RenderRequest) -> tuple[int, int]:
    width, height = request.size
    return round(width * request.pixel_ratio), round(height * request.pixel_ratio)


def main() -> None:
    channel = parent_channel(PICKLE, show_prints=False)
    for request in channel:
        faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
        channel.send(render(request))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
