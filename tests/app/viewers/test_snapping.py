"""Words, sentences and lines: in stored text, and under the pointer."""

import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QApplication

from prefdesk.domain.region import Region
from prefdesk.domain.steps import steps_of
from prefdesk.rewards.lexical_features import _SENTENCE_END
from prefdesk_app.viewers.base import RegionOverlay
from prefdesk_app.viewers.selecting.boxes import nudged
from prefdesk_app.viewers.selecting.units import snapped, units_from
from prefdesk_app.viewers.text import RegionTextView
from support.mouse import LEFT, NONE, carets, drag
from support.texts import tricky

KEYS = Qt.KeyboardModifier
UNITS = st.sampled_from(["character", "word", "sentence", "line"])
REPLY = "First line.\nThe **quick** fox jumps. Lazy dogs sleep, mostly. The end."


def split(text, unit):
    return [text[slice(*span)] for span in units_from(text, unit, 0, forward=True)]


@pytest.mark.parametrize(
    "text",
    [
        "It |«isn't»| so",
        "a|  «b»  |c",
        "«qu|ick fo|x» jumps",
        "costs $«1,2|9|9.50».",
        "if «snake_|ca|se».name == 2:",
        "x «=|=|» y",
        "这是|«重点»|内容",
        "これは«コン|ピュ|ーター»です",
        "用«Py|th|on»写",
        "ภาษา«น|้|ำ»ใจ",
        "«हि|न्|दी» भाषा",
        "«안|녕|하세요» 세계",
        "قال «مَر|حَ|بًا» لك",
        "«ש|לו|ם» עולם",
        "«می|\u200cخو|اهم» بروم",
        "ok«👨|\u200d👩|\u200d👧»🙂",
        "🇫🇷«🇩|🇪|»🇮🇹",
        "a«| |»b",
    ],
)
def test_what_is_between_the_bars_snaps_to_what_is_quoted(text):
    def between(marks, others):
        start, end = (found.start() for found in re.finditer(marks, re.sub(others, "", text)))
        return start, end - 1

    plain = re.sub("[|«»]", "", text)
    assert snapped(plain, between("[|]", "[«»]"), "word") == between("[«»]", "[|]")


@pytest.mark.parametrize(
    "text",
    [
        "«Dr. Who paid 3.50, e.g. Tuesday.» «Really?!» «“Yes.”» «**No.**»",
        "«It is B.» «Wait... what»",
        "1. «One thing.» «Another»\r\n- «A point»\n\n## «A heading»\n> «Quoted.»",
        "«你好。»«他说：“好！”»«再见»",
        "«مرحبا.» «كيف حالك؟» «بخير»",
        "«यह ठीक है।» «वह नहीं।»",
        "«วันนี้อากาศดี» «เด็กๆ ไปเที่ยว»",
        "| «Name» | «It is fast.» «It is small.» |",
        "    «x = a.b(c) if d else e»\n    «return x»",
    ],
)
def test_sentences(text):
    assert split(re.sub("[«»]", "", text), "sentence") == re.findall("«(.*?)»", text)


def test_sentences_of_prose_are_those_of_the_reward_models_features():
    text = 'It rose by 2.5 points in 1990. Why? Nobody said "stop." The U.S. did not!\n好。是'
    ends = [0, *(found.end() for found in _SENTENCE_END.finditer(text)), len(text)]
    assert split(text, "sentence") == [text[a:b].strip() for a, b in pairwise(ends)]


@given(text=tricky, unit=UNITS, data=st.data())
def test_units_are_the_same_from_any_place_and_snapping_settles(text, unit, data):
    units = list(units_from(text, unit, 0, forward=True))
    assert all(a < b for a, b in units) and all(a[1] <= b[0] for a, b in pairwise(units))
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, len(text)))
    assert list(units_from(text, unit, start, forward=True)) == [u for u in units if u[1] > start]
    before = [u for u in reversed(units) if u[0] < start]
    assert list(units_from(text, unit, start, forward=False)) == before
    once = snapped(text, (start, end), unit)
    assert snapped(text, once, unit) == once


def test_the_words_of_a_very_long_line_are_whole():
    text = " ".join(f"word{n}" for n in range(2000)) + "\nend"
    assert split(text, "word") == text.split()
    backwards = units_from(text, "word", len(text), forward=False)
    assert [text[slice(*span)] for span in backwards] == text.split()[::-1]


@given(st.data(), st.sampled_from([(1, 1, 1, 1), (1, 1, 0, 0), (0, 0, 1, 1)]))
def test_a_nudged_box_stays_on_its_picture(data, edges):
    size = data.draw(st.tuples(st.integers(1, 50), st.integers(1, 50)))
    ends = st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted)
    (x0, x1), (y0, y1) = data.draw(ends), data.draw(ends)
    by = data.draw(st.tuples(st.integers(-60, 60), st.integers(-60, 60)))
    x0, y0, x1, y1 = nudged((x0, y0, x1, y1), size, by, edges)
    assert 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1


@pytest.fixture
def view(prepared, qtbot, tmp_path):
    made = RegionTextView("Reply", tmp_path)
    qtbot.addWidget(made)
    made.show_steps(steps_of(REPLY, "assistant"))
    made.resize(700, 200)
    made.show()
    return made


def selected(view):
    return REPLY[slice(*view.selection().span)] if view.selection() else None


def ends_of(view, words):
    return [caret.center() for caret in carets(view, words)]


def test_a_drag_takes_whole_words_unless_alt_is_held(view):
    for words, wanted in (("ox ju", "fox jumps"), (" fox ", "fox"), ("ick** f", "quick** fox")):
        drag(view.viewport(), *ends_of(view, words))
        assert selected(view) == wanted
        drag(view.viewport(), *reversed(ends_of(view, words)))
        assert selected(view) == wanted
    drag(view.viewport(), *ends_of(view, "ox ju"), keys=KEYS.AltModifier)
    assert selected(view) == "ox ju"
    drag(view.viewport(), ends_of(view, "Laz")[1], keys=KEYS.ShiftModifier)
    assert selected(view) == "fox jumps. Lazy"


def test_clicks_take_a_word_a_line_and_a_sentence(view):
    at = ends_of(view, "sleep")[1] - QPointF(2, 0)  # nearer to the comma's start than to the p's
    drag(view.viewport(), at, at + QPointF(1, 0))
    assert selected(view) is None
    for kind, held in (
        (QEvent.Type.MouseButtonDblClick, LEFT),
        (QEvent.Type.MouseButtonRelease, NONE),
    ):
        event = QMouseEvent(kind, at, view.mapToGlobal(at), LEFT, held, KEYS.NoModifier)
        QApplication.sendEvent(view.viewport(), event)
    assert selected(view) == "sleep"
    drag(view.viewport(), at)
    assert selected(view) == REPLY.splitlines()[1]
    drag(view.viewport(), at, keys=KEYS.ControlModifier)
    assert selected(view) == "Lazy dogs sleep, mostly."
    drag(view.viewport(), at, ends_of(view, "The e")[1], keys=KEYS.ControlModifier)
    assert selected(view) == "Lazy dogs sleep, mostly. The end."


def test_a_handle_snaps_and_the_other_end_stays(view):
    start = REPLY.index("azy")
    view.show_regions([RegionOverlay(Region(step=0, span=(start, start + 3)), 1, "bad", True)])
    moves = []
    view.moved.connect(lambda _, new: moves.append(REPLY[slice(*new.span)]))
    handle = carets(view, "azy")[1].bottomLeft()
    for keys in (KEYS.NoModifier, KEYS.AltModifier):
        drag(view.viewport(), handle, ends_of(view, "sle")[1], keys=keys)
    assert moves == ["azy dogs sleep", "azy dogs sle"]
