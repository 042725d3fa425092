"""TeX as a drawing, by mathra. A formula that would not be drawn faithfully is refused."""

import re
from dataclasses import dataclass
from functools import lru_cache
from html import escape

from prefdesk_app.viewers.typesetting.parsing.inline import is_cjk

_LONGEST = 4_000  # characters
_LARGEST = 400  # ems, either way
# Even in its strict mode, mathra draws these with a part missing, hidden or changed.
_UNFAITHFUL = re.compile(
    r"""
    \\(?:[egx]?def|let|(?:re)?new(?:command|environment)|providecommand|DeclareMathOperator|require
        |(?:eq)?ref|sout|f?colorbox|(?:math)?[lrc]lap|smash|raise(?:box)?|lower|rule)(?![a-zA-Z])
    | \\(?:[hm]space\*?|m?kern|[hm]skip)\s*\{?\s*-
    | \\begin\s*\{tabular | \\begin\s*\{array\}\s*\{[^}]*[@!<>*:]
    | \\operatorname\*?\s*\{[^}]*\\[a-zA-Z]
    | \\sqrt\s*\[[^\]]*$
    | (?<!\\)\\\\(?:[dt]?frac|sqrt|text|times|cdot|left|right|boxed|sum|int|pi)\b  # escaped twice
    | (?<!\\)\# | &[a-z]{2,6}; | <math
    """,
    re.VERBOSE,
)
_ESCAPED = re.compile(r"\\[\\$&]")
_TEXT = re.compile(r"\\(text(?:rm|bf|it)?|mbox)\s*\{([^{}]*)\}")
_FONTS = {"textbf": r"\mathbf", "textit": r"\mathit"}
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9 ().,]*")
_BRACKET_AFTER_BREAK = re.compile(
    r"(\\(?:\\|cr)\s*)(?=\[)(?!\[\s*-?[\d.]+\s*(?:pt|em|ex|mm|cm|in)\s*\])"
)
_POSITION = re.compile(r"(\\begin\{(?:aligned|gathered|array)\})\[[tcb]\]")
_RULED_ARRAY = re.compile(
    r"\\begin\s*\{array\}\s*\{([^}]*\|[^}]*)\}(.*?)\\end\s*\{array\}", re.DOTALL
)
_ROW_END = re.compile(r"(\\\\(?:\[[^\]]*\])?)")
_ROW_START = re.compile(r"(?:\s|\\hline)*")
_COLUMN_RULE = r"\hspace{-0.3em}\smash{\rule[-0.38em]{0.04em}{1.24em}}\hspace{-0.3em}"
_VIEW_BOX = re.compile(r'viewBox="(\S+) (\S+) (\S+) (\S+)"')
_STAND_IN = re.compile(r'<use href="[^"]*" ([^>]*?) fill="#fe(\w{4})"/>')
_AT = re.compile(r'x="(\S+)" y="(\S+)"')
_MARGIN = 60  # for strokes that pass the edge, in thousandths of an em


@dataclass(frozen=True, slots=True)
class Drawing:
    """A typeset formula. Its sizes are in ems, and its colour is `currentColor`."""

    svg: str
    width: float
    ascent: float
    descent: float


@lru_cache(maxsize=2_000)
def draw(tex: str, display: bool) -> Drawing | None:
    """None if it cannot be typeset."""
    if len(tex) > _LONGEST or not _is_supported(tex):
        return None
    import mathra  # here, because most replies have no formulas

    try:
        svg = mathra.tex_to_svg(_rewritten(tex), display=display, strict=True)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # a ValueError, or a panic in Rust, which is no Exception
        return None
    box = _VIEW_BOX.search(svg)
    # Without the title and metadata before the shapes, and the invisible text after them.
    shapes = svg.partition("</style>")[2]
    body = shapes[: shapes.rfind("</g>")] + "</g></svg>"
    if box is None or "<use" not in body:
        return None
    left, top, width, height = map(float, box.groups())
    if not (0 < width < _LARGEST * 1000 and 0 < height < _LARGEST * 1000):
        return None
    left, top, width, height = (
        left - _MARGIN,
        top - _MARGIN,
        width + 2 * _MARGIN,
        height + 2 * _MARGIN,
    )
    root = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {width} {height}">'
    if 'fill="#fe' in body:
        body = _STAND_IN.sub(_cjk_character, body)
    return Drawing(root + body, width / 1000, -top / 1000, (top + height) / 1000)


def _is_supported(tex: str) -> bool:
    # mathra drops a dollar sign that delimits nothing, and an ampersand that aligns nothing.
    maths = _ESCAPED.sub("", _TEXT.sub("", tex))
    aligns = r"\begin" in tex or "\\\\" in tex
    return not (_UNFAITHFUL.search(tex) or "$" in maths or ("&" in maths and not aligns))


def _rewritten(tex: str) -> str:
    """The same formula, in terms that mathra draws correctly."""
    tex = _BRACKET_AFTER_BREAK.sub(r"\1{}", tex)  # or the interval is taken for the row's spacing
    tex = _POSITION.sub(r"\1", tex)
    tex = tex.replace(r"\circledcirc", "\N{CIRCLED RING OPERATOR}")  # or it encircles what follows
    return _TEXT.sub(_text, _RULED_ARRAY.sub(_ruled_array, tex))


def _text(found: re.Match[str]) -> str:
    """mathra has no bold or italic text, and its font has no CJK.

    Each CJK character is set as a square whose colour is its code point, and is put back later.
    """
    command, words = found.groups()
    if command in _FONTS and _PLAIN_WORDS.fullmatch(words):
        spaced = words.replace(" ", r"\ ")
        return f"{{{_FONTS[command]}{{{spaced}}}}}"
    if "$" in words or not any(map(is_cjk, words)):
        return found.group()
    pieces = (
        rf"}}\textcolor{{#fe{ord(each):04x}}}{{\text{{■}}}}\text{{"
        if is_cjk(each) and ord(each) <= 0xFFFF
        else each
        for each in words
    )
    return rf"{{\text{{{''.join(pieces)}}}}}"


def _cjk_character(stand_in: re.Match[str]) -> str:
    place = _AT.sub(r'transform="translate(\1 \2)"', stand_in.group(1))
    character = escape(chr(int(stand_in.group(2), 16)))
    return f'<g {place}><text transform="scale(9,-9)" font-size="100">{character}</text></g>'


def _ruled_array(found: re.Match[str]) -> str:
    """mathra misplaces an array's vertical rules, so each becomes a column of its own."""
    columns, body = "".join(found.group(1).split()), found.group(2)
    if r"\begin" in body or r"\multicolumn" in body or r"\cline" in body or columns.strip("lcr|"):
        raise ValueError("the array's columns cannot be counted")
    rows = _ROW_END.split(body)
    for number in range(0, len(rows), 2):
        content = _ROW_START.sub("", rows[number], count=1)
        if not content and number == len(rows) - 1:
            break
        cells = re.split(r"(?<!\\)&", content)
        ruled = [_COLUMN_RULE if c == "|" else cells.pop(0) if cells else "" for c in columns]
        rows[number] = rows[number].removesuffix(content) + " " + "&".join([*ruled, *cells])
    return rf"\begin{{array}}{{{columns.replace('|', 'c')}}}{''.join(rows)}\end{{array}}"
