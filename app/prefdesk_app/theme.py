"""Colours and type. Light or dark follows the system."""

from dataclasses import asdict, dataclass
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

import prefdesk_resources

ICONS = prefdesk_resources.FOLDER / "icons"


@dataclass(frozen=True)
class Colours:
    """A theme's colours, by the names that the style sheet uses."""

    page: str
    card: str
    chip: str
    line: str
    edge: str
    text: str
    muted: str
    faint: str
    accent: str
    tint: str
    button: str
    button_hover: str
    second: str  # a plot's other curve
    third: str
    good: str
    bad: str
    good_tint: str
    bad_tint: str
    warning: str
    warning_edge: str
    failure: str
    failure_edge: str


LIGHT = Colours(
    page="#f4f5f8", card="#ffffff", chip="#eef0f5", line="#e0e3ea", edge="#c6ccd8",
    text="#1b2130", muted="#5c677d", faint="#a3abba", accent="#2b59cf", tint="#e7ecfb",
    button="#2f5fd6", button_hover="#2750ba", second="#b85c00", good="#15803d", bad="#c0322b",
    third="#8b3fc7", good_tint="#d6f2df", bad_tint="#fddedb",
    warning="#fff4de", warning_edge="#efcf8e", failure="#fdeceb", failure_edge="#efb4b0",
)  # fmt: skip
DARK = Colours(
    page="#14171d", card="#1d212a", chip="#2a303c", line="#2d333f", edge="#454d5e",
    text="#e7eaf0", muted="#9da7b9", faint="#616a7b", accent="#88a9ff", tint="#26324f",
    button="#3866da", button_hover="#4673e6", second="#f0a24f", good="#58c983", bad="#ff8d86",
    third="#cfa3f7", good_tint="#1f4630", bad_tint="#55292a",
    warning="#392f19", warning_edge="#6b5623", failure="#3d2223", failure_edge="#7a3a39",
)  # fmt: skip


def colours() -> Colours:
    return DARK if QGuiApplication.palette().window().color() == QColor(DARK.page) else LIGHT


def code_font() -> QFont:
    return QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)


def follow_system(app: QApplication) -> None:
    app.setStyle("Fusion")
    app.setWindowIcon(QIcon(str(ICONS / "prefdesk.svg")))
    font = app.font()
    font.setFamilies(["Inter", *font.families()])
    font.setPointSizeF(max(font.pointSizeF(), 10))
    app.setFont(font)

    def changed(scheme: Qt.ColorScheme) -> None:
        apply(app, DARK if scheme == Qt.ColorScheme.Dark else LIGHT)

    changed(app.styleHints().colorScheme())
    app.styleHints().colorSchemeChanged.connect(changed)


def apply(app: QApplication, theme: Colours) -> None:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.card), QColor(theme.page))
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.ToolTipText), theme.text),
        ((role.Base, role.ToolTipBase), theme.card),
        ((role.AlternateBase,), theme.chip),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight,), theme.button),
        ((role.HighlightedText,), "white"),
        ((role.Link, role.Accent), theme.accent),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    app.setPalette(palette)
    style_sheet = Template((prefdesk_resources.FOLDER / "style.qss").read_text(encoding="utf-8"))
    app.setStyleSheet(style_sheet.substitute(asdict(theme), icons=ICONS.as_posix()))
