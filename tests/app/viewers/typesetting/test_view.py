"""Formulas, tables and code in a real view."""

import random

import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QTextCursor, QWheelEvent
from PySide6.QtWidgets import QApplication, QScrollBar

from prefdesk.domain.region import Region
from prefdesk.domain.steps import steps_of
from prefdesk_app.theme import colours
from prefdesk_app.viewers.base import TextOptions
from prefdesk_app.viewers.diff import TextSpan
from prefdesk_app.viewers.text import RegionTextView

OBJECT = "\ufffc"
PROSE = "Prose that is long enough to wrap at the edge of a narrow view, more than once over."
TABLE = (
    "| Replication | Throughput | Compatibility | Documentation | Licensing | Note |\n"
    "|---|--:|:-:|---|---|---|\n"
    "| asynchronous | 65,535 | `everything` | **thorough**, mostly | one<br>two | last |"
)
_BITS = [
    *["$x^2$", "$$", "$", r"\(", r"\)", r"\[a+b\]", r"\frac{1}{2}", r"$\bad$", r"\boxed{7}", "**"],
    *["\n", "\n\n", "\r\n", " ", "word", "🙂", "字", "`", "```\n", "- ", "> ", "# ", "|", "<br>"],
    *["| a | b |\n|---|--:|\n", "\n@@ -1 +1 @@\n", "\n+", "\n-", "\n--- a\n+++ b\n", "\t", "_"],
]


@pytest.fixture
def show(prepared, qtbot, tmp_path):
    view = RegionTextView("Reply", tmp_path)
    qtbot.addWidget(view)
    view.resize(400, 500)
    view.show()

    def show_text(text):
        view.show_steps(steps_of(text, "assistant"))
        view.grab()
        return view

    return show_text


def select(view, first, last):
    cursor = QTextCursor(view.document())
    cursor.setPosition(first)
    cursor.setPosition(last, QTextCursor.MoveMode.KeepAnchor)
    view.setTextCursor(cursor)


def span_of(text, words):
    return TextSpan(0, 0, text.index(words), text.index(words) + len(words))


def bars(view):
    return [bar for bar in view.viewport().findChildren(QScrollBar) if bar.isVisible()]


def ink(view, first, last):
    """The rows of pixels that have something drawn between two positions."""
    image = view.viewport().grab().toImage()
    start, end = view.caret(first), view.caret(last)
    ground = image.pixel(image.width() - 1, image.height() - 1)
    columns = range(int(start.left()) + 1, int(end.left()))
    return [y for y in range(80) if any(image.pixel(x, y) != ground for x in columns)]


def test_every_letter_is_shown_or_lies_in_a_formula_and_maps_back(show):
    chance = random.Random(0)
    with_formulas = 0
    for _ in range(200):
        text = "".join(chance.choices(_BITS, k=chance.randint(1, 20)))
        typesetter = show(text).typesetter
        with_formulas += bool(typesetter.offsets.atoms)
        for n in (
            n for n, character in enumerate(text) if character.isalnum() or character == "🙂"
        ):
            letter = TextSpan(0, 0, n, n + 1)
            (cursor,) = typesetter.selections(letter)
            whole = typesetter.whole(letter)
            wanted = (
                text[n] if whole == letter else "\u2028" if text[whole.start] == "<" else OBJECT
            )
            assert cursor.selectedText() == wanted, text
            ends = cursor.anchor(), cursor.position()
            assert typesetter.positions(letter) == ends, text
            assert typesetter.text_span(*ends) == whole, text
    assert with_formulas > 50


def test_a_formula_is_selected_copied_and_found_whole(show):
    text = r"🙂 so $\frac{a}{b}$ holds"
    view = show(text)
    assert view.document().toRawText() == f"🙂 so {OBJECT} holds"
    select(view, 3, 7)
    assert view.selection().span == (2, text.index(" holds"))
    assert view.createMimeDataFromSelection().text() == r"so $\frac{a}{b}$"
    view.search("frac")
    assert [found.cursor.selectedText() for found in view.extraSelections()] == [OBJECT]
    view.set_text_options(TextOptions(raw=True))
    assert view.document().toRawText() == text


def test_a_formula_that_cannot_be_typeset_shows_all_its_source(show):
    source = "$$\n\\unknown *a* \n- b_{1} + c_{2}\n$$"
    assert show(source).document().toRawText() == source.replace("\n", "\u2028")


def test_a_formula_sits_on_the_baseline_and_follows_the_zoom(show):
    view = show(r"H $\mathrm{H}$ $\dfrac{a}{b}$")
    assert abs(ink(view, 0, 1)[-1] - ink(view, 2, 3)[-1]) <= 1
    assert ink(view, 4, 5)[-1] > ink(view, 0, 1)[-1] + 5
    width = view.caret(3).left() - view.caret(2).left()
    view.set_text_options(TextOptions(zoom=2))
    assert view.caret(3).left() - view.caret(2).left() == pytest.approx(2 * width, abs=2)


def test_a_formulas_heat_is_as_strong_as_its_strongest_token(show):
    view = show("i     i $a + b + c$")
    spans = [(0, 7), *((n, n + 1) for n in range(8, 19))]
    view.heatmap = [(Region(step=0, span=span), 0.3) for span in spans]
    view.update_highlights()
    image = view.viewport().grab().toImage()
    with QPainter(image) as painter:  # the view is transparent, and lies on a card
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_DestinationOver)
        painter.fillRect(image.rect(), QColor(colours().card))
    on_text, on_formula = (
        image.pixelColor(int(view.caret(at).left()) + 3, int(view.caret(at).top()) + 2)
        for at in (3, 8)
    )
    assert abs(on_text.lightness() - on_formula.lightness()) <= 2
    assert on_formula != QColor(colours().card)


def test_a_wide_formula_scrolls_by_itself(show):
    view = show("$$" + " + ".join(f"x_{{{n}}}" for n in range(30)) + "$$")
    (bar,) = bars(view)
    before = view.viewport().grab().toImage().copy(0, 0, 300, 25)
    bar.setValue(bar.maximum())
    assert view.viewport().grab().toImage().copy(0, 0, 300, 25) != before
    assert view.horizontalScrollBar().maximum() == 0
    assert bars(show("$$x$$")) == []


def test_a_wide_table_keeps_its_words_whole_and_scrolls_without_the_prose(show):
    text = f"{PROSE}\n\n{TABLE}"
    view = show(text)

    def edges(words):
        return [view.caret(at) for at in view.typesetter.positions(span_of(text, words))]

    for word in ("Replication", "asynchronous", "65,535", "everything", "thorough**,"):
        assert len({edge.top() for edge in edges(word)}) == 1
    assert edges("one")[0].top() < edges("two")[0].top()
    assert edges("65,535")[1].left() == pytest.approx(edges("Throughput")[1].left(), abs=1)
    prose = edges(PROSE)
    assert prose[0].top() < prose[1].top()
    assert edges("last")[0].left() > view.width()
    view.ensure_visible(span_of(text, "last"))
    view.grab()
    assert 0 < edges("last")[0].left() < edges("last")[1].left() < view.width()
    assert edges(PROSE) == prose
    assert view.horizontalScrollBar().maximum() == 0
    middle = edges("last")[0].center().toPoint()
    assert (
        view.cursorForPosition(middle).position()
        == view.typesetter.positions(span_of(text, "last"))[0]
    )
    (bar,) = bars(view)
    offset = bar.value()
    keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.ShiftModifier, Qt.ScrollPhase.NoScrollPhase
    at = QPointF(middle)
    QApplication.sendEvent(
        view.viewport(), QWheelEvent(at, at, QPoint(), QPoint(0, 120), *keys, False)
    )
    assert 0 < bar.value() < offset
    view.resize(1400, 500)
    view.grab()
    assert bars(view) == []
    assert edges("Replication")[0].left() > 0


def test_wrapped_code_keeps_its_indentation_and_gets_its_colours(show, until):
    text = f"```lua\n        if {' or '.join(['condition'] * 9)} then\n```"
    view = show(text)
    first, _ = view.typesetter.positions(span_of(text, "if"))
    layout = view.document().findBlock(first).layout()
    assert layout.lineCount() > 1
    assert layout.lineAt(1).x() > view.caret(first).left()
    (keyword,) = view.typesetter.selections(span_of(text, "if"))
    until(lambda: keyword.charFormat().foreground().color() == QColor(colours().accent))


def test_a_patch_shows_its_file_signs_and_colours(show):
    view = show("--- a/f.py\n+++ b/f.py\n@@ -1 +1,2 @@\n- old\n+ new\n+ **more**")
    blocks = [view.document().findBlockByNumber(n) for n in (0, 4, 6)]
    assert [(b.text(), b.blockFormat().background().color().name()) for b in blocks] == [
        ("f.py  +2  \N{MINUS SIGN}1", colours().tint),
        ("- old", colours().bad_tint),
        ("+ **more**", colours().good_tint),
    ]


def test_code_stands_apart_from_what_follows_it(show):
    view = show("```\none\n```\n```\ntwo\n```\nthree")
    blocks = [view.document().findBlockByNumber(n) for n in range(3)]
    assert [block.text() for block in blocks] == ["one", "two", "three"]
    assert all(block.blockFormat().topMargin() > 0 for block in blocks[1:])
