import sys

import pytest
from PySide6.QtGui import QFontDatabase

from prefdesk.domain.steps import Part, Step
from prefdesk_app.viewers import fonts


def test_a_glyph_is_told_from_a_box(prepared):
    assert fonts.has_glyph("é")
    assert not fonts.has_glyph("\U0003fff0")  # not assigned, so no font has it
    systems = QFontDatabase.WritingSystem
    for system, letter in ((systems.Devanagari, "क"), (systems.Korean, "한"), (systems.Thai, "ก")):
        assert fonts.has_glyph(letter) == bool(QFontDatabase.families(system)), system


def test_text_in_common_scripts_asks_no_font(monkeypatch):
    monkeypatch.setattr(fonts, "has_glyph", lambda character: pytest.fail(character))
    assert fonts.scripts_without_font(["plain", "naïve — “quoted”, Ελλάδα, Россия → ∑"]) == []


def test_scripts_without_a_font_are_named_until_dismissed(label, monkeypatch):
    monkeypatch.setattr(fonts, "has_glyph", lambda character: character in "שלום")
    page = label({"prompt": "안녕하세요", "trajectories": [{"text": "שלום नमस्ते 🦩"}]})
    notice = page.stage.font_notice
    assert notice.isVisible()
    assert "no font for Korean, Hindi (Devanagari) or emoji," in notice.title.text()
    if sys.platform == "linux":
        assert "fonts-noto-cjk fonts-noto-color-emoji fonts-noto-core" in notice.text.text()

    def title_for(text):
        notice.check([Step("assistant", (Part("text", text),))])
        return notice.title.text() if notice.isVisible() else ""

    assert title_for("plain") == ""
    assert "no font for emoji," in title_for("✅ done")
    assert "no font for Korean," in title_for("안녕")
    notice.remedy.click()
    assert title_for("감사") == ""
    assert "no font for Thai," in title_for("สวัสดี")
