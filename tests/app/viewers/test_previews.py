import base64
import gzip
import socket
from urllib.parse import quote

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from prefdesk_app.viewers.previews import renderer
from prefdesk_app.viewers.previews.dialog import PreviewDialog
from prefdesk_app.viewers.previews.documents import (
    MarkupDocument,
    RenderRequest,
    document_kind,
)
from prefdesk_app.viewers.previews.engine import render
from support.forms import shown

MAGENTA, RED, BLUE = (255, 0, 255, 255), (255, 0, 0, 255), (0, 0, 255, 255)
XMLNS = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
RED_SVG = f'<svg {XMLNS} viewBox="0 0 9 9"><rect width="9" height="9" fill="red"/></svg>'
BLUE_BOX = '<div style="width:90px;height:90px;background:blue"></div>'


@pytest.fixture
def request_for(prepared):
    def make(source, css="", enlarged=False):
        document = MarkupDocument(document_kind("html", source), source, css)
        return RenderRequest(document, (640, 260), 1, renderer.generic_fonts(), enlarged)

    return make


@pytest.fixture
def draw(request_for):
    def drawn(source, **options):
        rendering = render(request_for(source, **options))
        assert rendering.pixels, rendering.note
        return Image.frombytes("RGBA", rendering.size, rendering.pixels), rendering.note

    return drawn


def where(image, colour):
    """The box around the pixels of a colour, or None."""
    bands = [
        band.point(lambda v, c=c: 255 * (v == c))
        for band, c in zip(image.split(), colour, strict=True)
    ]
    mask = bands[0]
    for band in bands[1:]:
        mask = Image.composite(mask, band, band)
    return mask.getbbox()


def svg(content):
    return f'<svg {XMLNS} width="60" height="60">{content}</svg>'


def inline(data, media_type="image/svg+xml"):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def ways_to_load_a_picture(address):
    image = svg(f'<image href="{address}" width="60" height="60"/>')
    box = "width:60px;height:60px"
    in_filter = f'<filter id="f"><feImage href="{address}"/></filter>'
    drawings = [
        image,
        image.replace(" href", " xlink:href"),
        image.replace(" href", ' xmlns:o="http://www.w3.org/1999/xlink" o:href'),
        svg(f'{in_filter}<rect width="60" height="60" filter="url(#f)"/>'),
        svg(f'<image href="{inline(image.encode())}" width="60" height="60"/>'),
    ]
    page = [
        *drawings,
        f'<img src="{address}" srcset="{address} 1x"><object data="{address}"></object>',
        f'<iframe src="{address}"></iframe><video poster="{address}"></video>',
        f'<img src="{inline(image.encode())}"><img src="{inline(image.encode(), "image/png")}">',
        f'<img src="{inline(gzip.compress(image.encode()))}">',
        f'<img src=" DA\tTA:image/svg+xml,{quote(image)}">',
        f'<div style="{box};background:url({address})"></div>',
        f'<div style="{box};background:u\\72l(d\\61ta:image/svg+xml,{quote(image)})"></div>',
        f"<style>p{{{box};background:image-set('{inline(image.encode())}' 1x)}}</style><p></p>",
        f"<style>h1{{{box};background:&#117;rl({inline(image.encode())})}}</style><h1></h1>",
    ]
    return [*drawings, "<body>" + "".join(page)]


@pytest.fixture
def files(tmp_path, monkeypatch):
    Image.new("RGB", (60, 60), "magenta").save(tmp_path / "secret.png")
    (tmp_path / "secret.css").write_text("* { background: magenta; fill: magenta }")
    (tmp_path / "secret.xml").write_text('<rect id="r" width="60" height="60" fill="magenta"/>')
    monkeypatch.chdir(tmp_path)
    return tmp_path


def ways_to_load(folder):
    css, xml = f"{folder}secret.css", f"{folder}secret.xml"
    return [
        *ways_to_load_a_picture(f"{folder}secret.png"),
        f'<base href="{folder}"><link rel="stylesheet" href="{css}"><p>Text<img src="secret.png">',
        f'<style>@import "{css}"; @import url({css});'
        f"@font-face {{font-family: F; src: url({folder}f.ttf) format(truetype)}}</style>"
        f'<p style="font-family:F">Text</p><script src="{folder}s.js"></script>',
        f'<!DOCTYPE svg [<!ENTITY x SYSTEM "{xml}">]>' + svg(f'&x;<use href="{xml}#r"/>'),
    ]


def test_a_preview_loads_nothing_from_the_disk(draw, files):
    for folder in (f"{files.as_posix()}/", f"{files.as_uri()}/", ""):
        for source in ways_to_load(folder):
            image, note = draw(source, enlarged=True)
            assert where(image, MAGENTA) is None, source
            assert "outside" in note or "o:href" in source, source


def test_the_same_pictures_show_when_they_are_inline(draw, files):
    address = inline((files / "secret.png").read_bytes(), "image/png")
    first, second, *_ = ways_to_load_a_picture(address)
    styled = f'<div style="height:60px;background:url({address})"></div>'
    for source in (first, second, f"<p>{first}", f'<img src="{address}">', styled):
        image, note = draw(source)
        assert where(image, MAGENTA) and not note, source


def test_a_preview_asks_no_server(draw):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for source in ways_to_load(f"http://127.0.0.1:{server.getsockname()[1]}/"):
            draw(source)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_no_script_runs_and_the_note_says_what_is_left_out(draw):
    image, note = draw(
        '<script src="https://cdn.example/tailwind.js"></script>'
        f"<body onload=\"document.body.style.background='red'\">{BLUE_BOX}"
        "<script>document.body.style.background = 'red'</script>"
        '<img src="cat.png" style="float: left">'
    )
    assert where(image, BLUE) and not where(image, RED)
    assert note == "Left out: Tailwind's styles, scripts, floats, 1 outside file."
    assert "would not open: " in draw(RED_SVG.removesuffix("</svg>"))[1]
    assert "Nothing in it is visible" in draw('<div id="app"></div>')[1]


def test_a_page_has_its_layout_its_separate_css_and_its_end_state(draw):
    css = """:root { --second: blue }
        main { display: grid; grid-template-columns: 100px 100px; gap: 50px; height: 40px }
        .a { background: red } @keyframes in { to { opacity: 1 } }
        .b { background: var(--second); opacity: 0; animation: in 2s 1s forwards }"""
    page = '<body><link rel="stylesheet" href="style.css"><main><b class="a"></b><b class="b"></b>'
    image, note = draw(page, css=css, enlarged=True)
    assert (where(image, RED), where(image, BLUE)) == ((8, 8, 108, 48), (158, 8, 258, 48))
    assert "CSS given beside it" in note and "outside" not in note


def test_a_long_page_shows_whole_when_enlarged(draw):
    page = (
        f'<style>html, body {{ height: 100% }}</style><body><p style="height:1500px"></p>{BLUE_BOX}'
    )
    assert draw(page)[1] == "It goes on below."
    image, note = draw(page, enlarged=True)
    assert where(image, BLUE)[1] > 1500 and not note
    image, note = draw('<body><p style="height:9000000px">x', enlarged=True)
    assert image.height <= 4000 and note == "Cut short here."


def test_drawings_have_text_and_variables_alone_and_in_a_page(draw):
    text = '<text y="50" font-size="60" font-family="No Such Font" class="t">H</text>'
    style = "<style>:root { --ink: red } .t { fill: var(--ink) }</style>"
    assert where(draw(svg(style + text))[0], RED)
    assert where(draw(f"{style}<p>{svg(text)}")[0], RED)


def test_italics_lean_forwards_and_fields_show_their_words(draw):
    image, _ = draw('<i style="font-size:150px;color:red">l</i>')
    left, top, right, bottom = where(image, RED)
    head, foot = (where(image.crop((left, y, right, y + 4)), RED) for y in (top, bottom - 4))
    assert head[0] > foot[0]
    for field in ('<input placeholder="{}">', "<textarea>{}</textarea>", "<select><option>{}"):
        assert draw(field.format("One"))[0] != draw(field.format("Two"))[0], field


@pytest.mark.parametrize(
    ("language", "code", "kind"),
    [
        ("xml", '<?xml version="1.0"?>\n<!-- a logo -->\n<svg>', "svg"),
        ("html", RED_SVG, "svg"),
        ("svg", RED_SVG * 2, "fragment"),
        ("", "<!DOCTYPE html><html>", "page"),
        ("html", "<p>Hello", "fragment"),
        ("html", '<script src="a.js"></script>', None),
        ("xml", "<project><svg/></project>", None),
        ("mermaid", "graph TD; A-->B;", None),
        ("jsx", "<svg></svg>", None),
    ],
)
def test_which_code_has_a_preview(language, code, kind):
    assert document_kind(language, code) == kind


def test_documents_that_cannot_be_drawn_spoil_no_other(request_for, until, monkeypatch):
    monkeypatch.setattr(renderer, "MAX_CPU_SECONDS", 1.5)
    doubling = "".join(
        f'<g id="g{n + 1}"><use href="#g{n}"/><use href="#g{n}"/></g>' for n in range(40)
    )
    slow = '<filter id="f"><feTurbulence baseFrequency=".1" numOctaves="9999999"/></filter>'
    sources = [
        svg("<g>" * 3000),
        svg(f'<rect id="g0" width="1" height="1"/>{doubling}'),
        svg(f'{slow}<rect width="60" height="60" filter="url(#f)"/>'),
        svg('<g id="a"><use href="#a"/></g>'),
        RED_SVG,
    ]
    drawn = []
    own = renderer.PreviewRenderer()
    own.rendered.connect(lambda _, preview: drawn.append(preview))
    own.want(drawn, [request_for(source) for source in sources])
    until(lambda: len(drawn) == len(sources))
    assert all(p.image is None and p.note.startswith("No preview: ") for p in drawn[:3])
    assert "too deeply" in drawn[0].note and "too long" in drawn[2].note
    assert drawn[-1].image.pixelColor(5, 5).getRgb() == RED


def colours_in(widget):
    image = widget.grab().toImage()
    steps = range(0, image.width(), 9), range(0, image.height(), 9)
    return {image.pixelColor(x, y).getRgb() for x in steps[0] for y in steps[1]}


def test_a_reply_shows_its_preview_in_place_and_enlarges_it(label, until, press):
    replies = [{"text": f"A logo:\n\n{RED_SVG}\n\nDone."}, {"text": f"```html\n{BLUE_BOX}\n```"}]
    page = label({"prompt": "Draw.", "trajectories": replies})
    views = [side.view for side in page.stage.sides]
    heights = [view.document().size().height() for view in views]
    until(lambda: all(view.previews.drawn for view in views))
    assert heights == [view.document().size().height() for view in views]
    assert {RED, BLUE} <= colours_in(page.stage)
    drawing = next(view for view in views if RED_SVG in view.toPlainText())

    [(_, area)] = drawing.previews.cards_in_sight()
    QTest.mouseClick(drawing.viewport(), Qt.MouseButton.LeftButton, pos=area.center().toPoint())
    dialog = shown(page.window(), PreviewDialog)
    until(lambda: dialog.picture.image and dialog.isActiveWindow())
    assert RED in colours_in(dialog) and dialog.source.toPlainText() == RED_SVG
    press("Right")
    until(lambda: dialog.picture.image)
    assert BLUE in colours_in(dialog) and dialog.source.toPlainText() == BLUE_BOX
    press("Esc")

    until(page.window().isActiveWindow)
    press("Ctrl+Shift+V")
    assert shown(page.window(), PreviewDialog).heading.text().startswith("Side A")
    until(lambda: not page.window().isActiveWindow())
    press("Esc")
    until(page.window().isActiveWindow)
    press("R")
    assert not {RED, BLUE} & colours_in(page.stage)


def test_a_page_whose_source_is_folded_is_previewed_whole(label):
    source = "<html><body>\n" + "<p>A line of a very long page.</p>\n" * 1500 + "</body></html>"
    page = label({"prompt": "Write it.", "trajectories": [{"text": f"```html\n{source}\n```"}]})
    view = page.stage.side.view
    assert len(view.toPlainText()) < len(source)
    assert [document.source for document in view.previews.documents] == [source]
