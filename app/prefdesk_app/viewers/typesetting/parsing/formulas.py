"""Finds the formulas in prose, and tells their delimiters from prices and shell variables."""

import re
from collections.abc import Iterator
from functools import cache

from prefdesk_app.viewers.typesetting.blocks import Formula, Span

_LONGEST = 20_000  # a closing delimiter is not looked for further away
_DISPLAYED = "equation|align|alignat|flalign|gather|multline|eqnarray|displaymath"
_NESTED = "aligned|gathered|split|array|d?cases|[pbBvV]?matrix"
_OPENING = re.compile(
    rf"`+|\$+|\\[(\[]|\\boxed(?=\{{)|\\begin\{{(?:({_DISPLAYED})|{_NESTED})\*?\}}|\\[\\$`]"
)
# A dollar sign within \text{...} opens a formula of its own.
_UP_TO_DOLLAR = re.compile(r"(?:\\text\w*\{[^{}\n]*\}|\\.|[^$\\])*+(?=\$)", re.DOTALL)
_CLOSING = {"(": re.compile(r"\\[\\()]"), "[": re.compile(r"\\[\\\[\]]")}
_LINE_END = re.compile(r"[\r\n]")
_BLANK_LINE = re.compile(r"\n[ \t\r]*\n")
_COMMAND = re.compile(r"\\(?:[a-zA-Z]{2}|[{|,;%$])")
_FUNCTION = "(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|exp|max|min|mod|gcd|lcm|det|lim"
_WORD = rf"\b(?!(?:{_FUNCTION})\b)(?:[^\W\d_A-Z]{{3,}}|[A-Z][a-z]{{2,}}|or|to|is|in|of|at|on|vs)\b"
_PROSE = re.compile(rf"{_WORD}[.,:;!?]?\s+[\w(]|[\w)%][.,:;!?]?\s+{_WORD}|[\u3000-\u9fff]|\*\*|<<")
# What is left between two prices or two variables, as in $3-$x and $HOME/$USER.
_UNFINISHED = re.compile(r"""(?<![\^_])[-+*/=:;("\u2013\u2014]$|^[)/,;:"'?@#]|^\{\w+\}\W*$""")
_CONNECTIVES = ("or", "to", "and", "vs")  # between two price bands, as in $$ or $$$
# Signs that brackets are a group of sed's or grep's: before them, inside them and after them.
_BEFORE_GROUP = ("s/", "^")
_IN_GROUP = re.compile(r"\.\*|\[\^|\](?:\*$|\\\+)")
_AFTER_GROUP = re.compile(r"\\[|1-9+?]")
_SIGNS = re.compile(r"[\\^_=<>+]")
_WORD_GOES_ON = re.compile(r"(?!(?:th|st|nd|rd|s)\b)[A-Za-z_{]")


def find_formulas(text: str, span: Span) -> Iterator[Formula]:
    """Those in a stretch that has no code block. Code between backticks is passed over."""
    at, end = span
    while opening := _OPENING.search(text, at, end):
        mark, at = opening.group(), opening.end()
        limit = min(end, at + _LONGEST)
        found = None
        if mark[0] == "`":
            at = _after_code(text, opening, limit)
        elif mark == "$":
            found = _in_dollars(text, opening.start(), limit)
        elif mark == "$$":
            found = _in_double_dollars(text, opening.start(), limit)
        elif mark in (r"\(", r"\["):
            found = _in_brackets(text, opening.start(), limit)
        elif len(mark) > 2 and mark[0] == "\\":
            found = _bare(text, opening, limit)
        if found and "`" not in found.tex and not _runs_on(found.tex):
            yield found
            at = found.end


def _after_code(text: str, opening: re.Match[str], limit: int) -> int:
    closing = re.compile(rf"(?<!`){opening.group()}(?!`)|[\r\n]").search(text, opening.end(), limit)
    return closing.end() if closing and closing.group()[0] == "`" else opening.end()


def _in_dollars(text: str, start: int, limit: int) -> Formula | None:
    inside = _UP_TO_DOLLAR.match(text, start + 1, limit)
    if inside is None or not (tex := inside.group().strip()):
        return None
    source, end = inside.group(), inside.end() + 1
    is_tex = bool(_COMMAND.search(tex)) or tex[0] in "^_"
    before = text[start - 1 : start] if start else ""
    if text[end : end + 1].isdigit() or (
        source[0].isspace() != source[-1].isspace() and not is_tex
    ):
        return None
    if source[-1].isspace() and tex[0].isdigit() and not source[0].isspace():
        return None  # a price, and then the opening of a real formula
    if _LINE_END.search(source) and not (is_tex and (r"\begin" in tex or source[0] in "\r\n")):
        return None
    if before.isascii() and before.isalnum() and tex[0] not in "\\^_":
        return None
    if not is_tex and (_reads_as_prose(tex) or _WORD_GOES_ON.match(text, end)):
        return None
    return Formula(start, end, tex, display=False)


def _in_double_dollars(text: str, start: int, limit: int) -> Formula | None:
    closing = text.find("$$", start + 2, limit)
    tex = text[start + 2 : closing].strip()
    if closing < 0 or _reads_as_prose(tex):
        return None
    return Formula(start, closing + 2, tex, display=True)


def _in_brackets(text: str, start: int, limit: int) -> Formula | None:
    marks = _CLOSING[text[start + 1]].finditer(text, start + 2, limit)
    closing = next((mark for mark in marks if mark.group() != "\\\\"), None)
    if closing is None or closing.group()[1] in "([":
        return None
    source = text[start + 2 : closing.start()]
    display = text[start + 1] == "["
    # Markdown escapes a citation's brackets in the same way.
    escaped = display and not (_SIGNS.search(source) or source[:1].isspace())
    tex = source.strip()
    in_pattern = not display and (
        text.endswith(_BEFORE_GROUP, 0, start)
        or _AFTER_GROUP.match(text, closing.end())
        or (_IN_GROUP.search(tex) and not _COMMAND.search(tex))
    )
    if not tex or escaped or in_pattern or (_PROSE.search(tex) and not _SIGNS.search(tex)):
        return None
    return Formula(start, closing.end(), tex, display)


def _bare(text: str, opening: re.Match[str], limit: int) -> Formula | None:
    """An environment or a boxed answer that has no delimiters."""
    if opening.group() == r"\boxed":
        group = _braces().match(text, opening.end(), limit)
        end = group.end() if group else -1
    else:
        closing = opening.group().replace("begin", "end", 1)
        end = text.find(closing, opening.end(), limit)
        if end >= 0 and text.find(opening.group(), opening.end(), end) < 0:
            end += len(closing)
        else:
            end = -1
    if end < 0:
        return None
    return Formula(opening.start(), end, text[opening.start() : end], bool(opening.group(1)))


@cache
def _braces() -> re.Pattern[str]:
    """A group in braces, with up to eight levels of groups."""
    group = "(?!)"
    for _ in range(8):
        group = rf"\{{(?:[^{{}}\\]|\\.|{group})*+\}}"
    return re.compile(group, re.DOTALL)


def _reads_as_prose(tex: str) -> bool:
    if _COMMAND.search(tex):
        return False
    if tex in _CONNECTIVES:
        return True
    if len(tex) == 1:
        return not (tex.isalnum() or tex in "+=<>") or bool(_PROSE.search(tex))
    return not any(map(str.isalnum, tex)) or bool(_PROSE.search(tex) or _UNFINISHED.search(tex))


def _runs_on(tex: str) -> bool:
    """Whether it crosses paragraphs, as when a delimiter was never closed."""
    return r"\begin" not in tex and bool(_BLANK_LINE.search(tex))
